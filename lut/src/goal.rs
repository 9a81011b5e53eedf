//! What an int16 function should give for each code, and how nearly.

use crate::knots::SPAN;

/// On a level stretch of a function that jumps, no code but the nearest will do, or either at a near tie.
const LEVEL_TOLERANCE: f64 = 0.75;
/// A table rounds off the corner at which an activation leaves the output's range. Such results are rare, and their
/// neighbours are clipped anyway, so the corner is worth no operator unless it is sharp.
const SATURATING_TOLERANCE: f64 = 48.0;
const NEAR_SATURATION: f64 = 0.98 * i16::MAX as f64;

/// Lists by code start at -32768.
pub(crate) struct Goal {
    pub exact: Vec<f64>,
    tolerances: Vec<f64>,
    limits: [i64; 2],
}

pub(crate) fn code_at(place: usize) -> i64 {
    place as i64 + i64::from(i16::MIN)
}

impl Goal {
    /// Results saturate at `limits`, and the `unlimited` values may lie beyond.
    pub(crate) fn new(unlimited: &[f64], [min, max]: [i32; 2], tolerance: f64, jumps: bool) -> Self {
        let exact: Vec<_> = unlimited.iter().map(|value| value.clamp(min.into(), max.into())).collect();
        let mut tolerances = vec![tolerance; exact.len()];
        let is_clipped = |place: usize| (unlimited[place] - exact[place]).abs() > 1.0;
        for place in (1..exact.len()).filter(|&place| is_clipped(place - 1) != is_clipped(place)) {
            let near = place.saturating_sub(2 * SPAN)..exact.len().min(place + 2 * SPAN);
            for place in near.filter(|&place| exact[place].abs() > NEAR_SATURATION) {
                tolerances[place] = tolerance.max(SATURATING_TOLERANCE);
            }
        }
        let is_level = |place: usize| exact.get(place + 1) == exact.get(place);
        for place in (0..exact.len()).filter(|&place| jumps && is_level(place)) {
            // A single code between two level stretches, as that of `x == c` is, is a level too.
            let last = if place + 3 < exact.len() && is_level(place + 3) { place + 2 } else { place + 1 };
            tolerances[place..=last].fill(LEVEL_TOLERANCE);
        }
        Self { exact, tolerances, limits: [min, max].map(i64::from) }
    }

    fn error(&self, place: usize, result: i64) -> f64 {
        (result.clamp(self.limits[0], self.limits[1]) as f64 - self.exact[place]).abs()
    }

    pub(crate) fn errors(&self, results: &[i64]) -> impl Iterator<Item = f64> {
        results.iter().enumerate().map(|(place, &result)| self.error(place, result))
    }

    /// The first place whose `result` is too far off.
    pub(crate) fn first_miss(&self, result: impl Fn(usize) -> i64) -> Option<usize> {
        (0..self.exact.len()).find(|&place| self.error(place, result(place)) > self.tolerances[place])
    }
}
