//! Sampling an image at computed places.

use itertools::Itertools;

use super::limits::{Result, malformed, require};
use super::movement::transposed;
use super::pointwise::{abs, filled, scaled};
use crate::Comparison::Eq;
use crate::{BinaryOp, DType, Function, Span, Val, product};

#[derive(Clone, Copy, PartialEq, Eq, strum::FromRepr)]
pub enum Filter {
    Linear,
    Nearest,
    Cubic,
}

/// What lies beyond the image.
#[derive(Clone, Copy, PartialEq, Eq, strum::FromRepr)]
pub enum Outside {
    Zeros,
    Border,
    Reflection,
}

/// How one spatial axis is sampled.
struct Sampler {
    length: f64,
    filter: Filter,
    outside: Outside,
    align_corners: bool,
}

impl Sampler {
    /// The positions that coordinates from -1 to 1 read, each with its weight.
    fn taps<'b>(&self, coordinates: Val<'b>) -> Vec<(Val<'b>, Val<'b>)> {
        let span = if self.align_corners { self.length - 1.0 } else { self.length };
        let at = coordinates * (span / 2.0) + (self.length - 1.0) / 2.0;
        // Cubic sampling brings each tap inside, and the others the point between their taps.
        let at = if self.filter == Filter::Cubic { at } else { self.bring_inside(at) };
        let low = at.map(Function::Floor);
        let taps = match (self.filter, at - low) {
            (Filter::Nearest, _) => vec![(at.map(Function::Round), filled(at, &[], 1.0))],
            (Filter::Linear, part) => vec![(low, 1.0 - part), (low + 1.0, part)],
            (Filter::Cubic, part) => {
                let near = |distance: Val<'b>| (distance * 1.25 - 2.25) * distance * distance + 1.0;
                let far = |distance: Val<'b>| (((distance - 5.0) * distance + 8.0) * distance - 4.0) * -0.75;
                let taps = [
                    (-1.0, far(part + 1.0)),
                    (0.0, near(part)),
                    (1.0, near(1.0 - part)),
                    (2.0, far(2.0 - part)),
                ];
                taps.map(|(offset, weight)| (self.bring_inside(low + offset), weight)).to_vec()
            }
        };
        let safe = |(tap, weight): (Val<'b>, Val<'b>)| {
            // Compared as integers, since two quantized floats are seldom equal.
            let place = tap.map(Function::Clamp { min: -1.0, max: self.length }).cast(DType::I32);
            let inside = place.max(0.0).min(self.length - 1.0);
            (
                inside,
                if self.outside == Outside::Zeros {
                    inside.compare(Eq, place).select(weight, 0.0)
                } else {
                    weight
                },
            )
        };
        taps.into_iter().map(safe).collect()
    }

    fn clamp<'b>(&self, at: Val<'b>) -> Val<'b> {
        at.map(Function::Clamp { min: 0.0, max: self.length - 1.0 })
    }

    fn bring_inside<'b>(&self, at: Val<'b>) -> Val<'b> {
        let (edge, span) = if self.align_corners { (0.0, self.length - 1.0) } else { (-0.5, self.length) };
        match self.outside {
            Outside::Zeros => at,
            Outside::Reflection if span > 0.0 => {
                let phase = (at - edge).binary(BinaryOp::Remainder, 2.0 * span);
                self.clamp((edge + span) - abs(phase - span))
            }
            Outside::Border | Outside::Reflection => self.clamp(at),
        }
    }
}

/// An image `[batch, channels, spatial..]` at the coordinates `[batch, points.., axes]`, which run from -1 to 1.
pub fn grid_sample<'b>(
    x: Val<'b>,
    grid: Val<'b>,
    filter: Filter,
    outside: Outside,
    align_corners: bool,
) -> Result<Val<'b>> {
    let [batch, channels, ref spatial @ ..] = x.shape()[..] else { return Err(malformed(x.builder())) };
    require(x.builder(), (2..=3).contains(&spatial.len()) && x.size() > 0)?;

    let shape = [&[batch, channels], grid.shape().get(1..=spatial.len()).unwrap_or_default()].concat();

    // The grid lists the coordinates from the last axis to the first.
    let points = grid.size() / (batch * spatial.len());
    let grid = grid.reshape(&[batch, points, spatial.len()]);
    let taps = (0..spatial.len()).map(|axis| {
        let sampler = Sampler { length: spatial[axis] as f64, filter, outside, align_corners };
        let taps = sampler.taps(grid.slice(2, Span::new(spatial.len() - 1 - axis, 1)));
        taps.into_iter()
            .map(|(at, weight)| (scaled(at, product(&spatial[axis + 1..]) as f64), weight))
            .collect_vec()
    });
    let pixels = transposed(x.reshape(&[batch, channels, product(spatial)]));
    let corners = taps
        .multi_cartesian_product()
        .filter_map(|taps| taps.into_iter().reduce(|a, b| (a.0 + b.0, a.1 * b.1)));
    let sum = corners.map(|(place, weight)| pixels.gather(1, place) * weight).tree_reduce(|a, b| a + b);
    Ok(transposed(sum.ok_or_else(|| malformed(x.builder()))?).reshape(&shape))
}
