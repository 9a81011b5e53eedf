//! A line for each knot, with the border between two neighbours at any code. So a jump or a kink lies where it should,
//! as long as no two share a segment.

use crate::goal::code_at;
use crate::knots::{self, SEGMENTS, SPAN, look_up, saturated};

/// With `floor` rounding down to a knot's code, `x` belongs to the knot `k = floor(x + TABLE(borders, floor(x)))`, and
/// gives `TABLE(values, k) + TABLE(slopes, k) * (x - k) / 128`.
#[derive(Clone, Debug, PartialEq)]
pub struct Lines {
    /// How many codes at the end of each segment belong to the next knot.
    pub borders: Vec<i16>,
    pub values: Vec<i16>,
    /// `None` for a staircase.
    pub slopes: Option<Vec<i16>>,
}

impl Lines {
    pub(crate) fn fit(exact: &[f64]) -> Self {
        let borders: Vec<_> = (0..=SEGMENTS).map(|segment| border(exact, segment)).collect();
        let line = |knot: usize| {
            let first = knot * SPAN - knot.checked_sub(1).map_or(0, |before| borders[before]);
            let own = &exact[first..(knot + 1) * SPAN - borders[knot]];
            let slope = (own[own.len() - 1] - own[0]) / (own.len() - 1).max(1) as f64;
            let distances = (0..).map(|at| f64::from(at) - (knot * SPAN - first) as f64);
            let at_knot = own.iter().zip(distances).map(|(value, distance)| value - slope * distance);
            let (low, high) = at_knot.fold((f64::MAX, f64::MIN), |(low, high), x| (x.min(low), x.max(high)));
            (low.midpoint(high), slope * SPAN as f64)
        };
        let lines: Vec<_> = (0..=SEGMENTS).map(|knot| line(knot.min(SEGMENTS - 1))).collect();
        let slopes = knots::nearest(lines.iter().map(|line| line.1));
        Self {
            borders: borders.iter().map(|&border| border as i16).collect(),
            values: knots::nearest(lines.iter().map(|line| line.0)),
            slopes: slopes.iter().any(|&slope| slope != 0).then_some(slopes),
        }
    }

    pub(crate) fn at(&self, code: i64) -> i64 {
        let span = SPAN as i64;
        let floor = |code: i64| code.div_euclid(span) * span;
        let knot = floor(code + look_up(&self.borders, floor(code)));
        let slope = self.slopes.as_ref().map_or(0, |slopes| look_up(slopes, knot));
        saturated(look_up(&self.values, knot) + (slope * (code - knot) + span / 2).div_euclid(span))
    }
}

/// The number of a segment's last codes for which the next knot's tangent, and the first's for the others, are best.
fn border(exact: &[f64], segment: usize) -> usize {
    if segment + 1 >= SEGMENTS {
        return 0;
    }
    let distance = |knot: usize, place: usize| {
        let at = knot * SPAN;
        // One side may be a jump.
        let (before, after) = (exact[at] - exact[at.saturating_sub(1)], exact[at + 1] - exact[at]);
        let slope = if at > 0 && before.abs() < after.abs() { before } else { after };
        (exact[at] + slope * (code_at(place) - code_at(at)) as f64 - exact[place]).abs()
    };
    let costs = (segment * SPAN + 1..(segment + 1) * SPAN).rev().scan(0.0, |cost, place| {
        *cost += distance(segment + 1, place) - distance(segment, place);
        Some(*cost)
    });
    let least = std::iter::once(0.0).chain(costs).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
    least.map_or(0, |(count, _)| count)
}
