//! Resizes that read at known places.

use itertools::Itertools;

use super::known::Known;
use super::limits::{Result, table_size};
use super::matrix::linear;
use super::movement::take;
use super::shapes::length;
use crate::{Alignment, Diagnostic, Interpolation, Op, Sampling, Tensor, Val};

/// How far, in input positions, two ways of computing a place in float32 may differ.
const ROUNDING: f32 = 1e-3;

/// Where the outputs along one axis read. The places lie within the input, and are whole for a nearest resize.
pub struct Places {
    pub axis: usize,
    pub places: Vec<f32>,
    /// The distance between them, before they were rounded or clamped.
    pub step: f32,
}

impl Places {
    fn sampling(&self, interpolation: Interpolation, input: usize) -> Option<Sampling> {
        let agrees = |sampling: &Sampling| {
            let mut pairs = sampling.taps(interpolation, input).into_iter().zip(&self.places);
            pairs.all(|(tap, place)| (tap.low as f32 + tap.weight - place).abs() < ROUNDING)
        };
        let sampling = |alignment| Sampling { length: self.places.len(), step: self.step, alignment };
        [Alignment::Index, Alignment::Edge]
            .map(sampling)
            .into_iter()
            .filter(|it| it.step.is_finite())
            .find(agrees)
    }
}

/// The core's resize if that reads at these places, and else a gather or a matrix product for each axis.
pub fn resize_at<'b>(
    known: &Known,
    x: Val<'b>,
    interpolation: Interpolation,
    axes: &[Places],
) -> Result<Val<'b>> {
    if let Some(resized) = whole_resize(x, interpolation, axes) {
        return Ok(resized);
    }
    axes.iter().try_fold(x, |x, Places { axis, places, .. }| match interpolation {
        Interpolation::Nearest => Ok(take(x, *axis, &places.iter().map(|&at| at as usize).collect_vec())),
        Interpolation::Linear => interpolate(known, x, *axis, places.len(), |index| {
            let at = places[index];
            vec![(at as usize, 1.0 - at.fract()), (at.ceil() as usize, at.fract())]
        }),
    })
}

fn whole_resize<'b>(x: Val<'b>, interpolation: Interpolation, axes: &[Places]) -> Option<Val<'b>> {
    let find = |axis: usize| axes.iter().find(|places| places.axis == axis);
    if !x.dtype().is_float() || !(3..=5).contains(&x.rank()) || axes.is_empty() || find(0).is_some() {
        return None;
    }
    let last = x.rank() - 1;
    let channels = [1, last].into_iter().find(|&axis| find(axis).is_none())?;
    let sampling = |axis| match find(axis) {
        Some(places) => places.sampling(interpolation, length(x, axis)),
        None => Some(Sampling { length: length(x, axis), step: 1.0, alignment: Alignment::Index }),
    };
    let samplings = (1..=last).filter(|&axis| axis != channels).map(sampling).collect::<Option<_>>()?;
    Some(x.move_axis(channels, last).apply(Op::Resize { interpolation, samplings }).move_axis(last, channels))
}

/// Maps one axis through a constant matrix. `taps` gives an output's input positions with their weights.
pub fn interpolate<'b>(
    known: &Known,
    x: Val<'b>,
    axis: usize,
    outputs: usize,
    taps: impl Fn(usize) -> Vec<(usize, f32)>,
) -> Result<Val<'b>> {
    let (builder, inputs) = (x.builder(), length(x, axis));
    let mut matrix = vec![0.0; table_size(builder, &[outputs, inputs])?];
    for (index, row) in matrix.chunks_mut(inputs).enumerate() {
        taps(index).into_iter().for_each(|(at, weight)| row[at.min(inputs - 1)] += weight);
    }
    if !x.dtype().is_float() {
        let refusal = Diagnostic::new(&builder.origin(), "interpolates integers");
        return Err(refusal.help("convert the tensor to float first"));
    }
    let (matrix, last) =
        (builder.constant(Tensor::floats(&[outputs, inputs], matrix).cast(x.dtype())), x.rank() - 1);
    Ok(linear(known, x.move_axis(axis, last), matrix, None).move_axis(last, axis))
}

/// Keys's cubic kernel at a distance of at most 2, with the given slope at 1.
pub fn cubic(distance: f32, slope: f32) -> f32 {
    if distance <= 1.0 {
        ((slope + 2.0) * distance - (slope + 3.0)) * distance * distance + 1.0
    } else {
        (((distance - 5.0) * distance + 8.0) * distance - 4.0) * slope
    }
}
