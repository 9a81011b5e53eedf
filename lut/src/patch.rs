//! A finer table over a stretch of the codes, which holds the error that is left there.

use std::ops::RangeInclusive;

use crate::goal::{Goal, code_at};
use crate::knots::{self, SEGMENTS, SPAN, saturated};

/// Adds `TABLE((x - centre) * zoom)`. The argument saturates, and the outer knots are zero, so nothing is added
/// outside the stretch.
#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    pub centre: i16,
    /// A power of two. At 128, each code has a knot of its own.
    pub zoom: u8,
    pub knots: Vec<i16>,
}

impl Patch {
    /// The patch that puts the first miss furthest off, or `None` if `results` have none.
    pub(crate) fn next(goal: &Goal, results: &[i64]) -> Option<Self> {
        let miss = goal.first_miss(|place| results[place])?;
        let reach = |patch: &Self| {
            goal.first_miss(|place| patch.added(code_at(place), results[place])).unwrap_or(usize::MAX)
        };
        (1..=SPAN.ilog2()).map(|bits| Self::fit(goal, results, miss, 1 << bits)).max_by_key(reach)
    }

    fn fit(goal: &Goal, results: &[i64], miss: usize, zoom: u8) -> Self {
        let spacing = (SPAN / usize::from(zoom)) as i64;
        let (half, last) = (spacing * SEGMENTS as i64 / 2, results.len() as i64 - 1);
        let before_miss = (miss as i64 - 1).div_euclid(spacing) * spacing;
        let start = before_miss.min(last + 1 - spacing - half);
        let knot = |index: usize| {
            let place = start + index as i64 * spacing;
            // A saturated argument reads the last two knots.
            let is_inside = place >= before_miss && (1..SEGMENTS - 1).contains(&index);
            let place = place.clamp(0, last) as usize;
            if is_inside { goal.exact[place] - results[place] as f64 } else { 0.0 }
        };
        // From each end in turn, since a rise that is too steep must not carry over into the outer knots.
        let backwards = knots::nearest((0..=SEGMENTS).rev().map(knot));
        let knots =
            knots::nearest(backwards.into_iter().rev().enumerate().map(|(index, knot)| match index {
                0 => 0.0,
                _ => knot.into(),
            }));
        Self { centre: code_at((start + half) as usize) as i16, zoom, knots }
    }

    /// `result`, with this patch's share for `code`.
    pub(crate) fn added(&self, code: i64, result: i64) -> i64 {
        saturated(
            result + knots::look_up(&self.knots, (code - i64::from(self.centre)) * i64::from(self.zoom)),
        )
    }

    /// The codes that it covers.
    pub fn codes(&self) -> RangeInclusive<i16> {
        let half = i16::MAX / i16::from(self.zoom);
        self.centre.saturating_sub(half)..=self.centre.saturating_add(half)
    }
}
