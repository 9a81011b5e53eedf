//! Fitting the 513 knots of an int16 table.

use fixed::types::I25F7;

use crate::Table;

/// Input codes from one knot to the next.
pub(crate) const SPAN: usize = 1 << I25F7::FRAC_NBITS;
pub(crate) const SEGMENTS: usize = (1 << i16::BITS) / SPAN;
/// Neighbouring knots must differ by what fits int16.
const MAX_RISE: i32 = i16::MAX as i32;
const POLISHING_SWEEPS: usize = 4;
/// A knot that would be this many steps from the function has a jump or a pole beside it.
const FAR: f64 = 16.0;

/// What TABLE and a rounding shift by 7 give, `offset` codes past the knot `left`.
#[inline]
fn between(left: i32, right: i32, offset: usize) -> i32 {
    const HALF: I25F7 = I25F7::lit("0.5");
    let rise = I25F7::from_bits(offset as i32) * (right - left);
    left + ((rise + HALF).to_bits() >> I25F7::FRAC_NBITS)
}

/// What TABLE and a rounding shift by 7 give for a code, which is first saturated.
pub(crate) fn look_up(knots: &[i16], code: i64) -> i64 {
    let place = (saturated(code) - i64::from(i16::MIN)) as usize;
    between(knots[place / SPAN].into(), knots[place / SPAN + 1].into(), place % SPAN).into()
}

pub(crate) fn saturated(code: i64) -> i64 {
    code.clamp(i16::MIN.into(), i16::MAX.into())
}

/// The knots nearest to `values` that TABLE allows.
pub(crate) fn nearest(values: impl Iterator<Item = f64>) -> Vec<i16> {
    let follow = |last: &mut Option<i32>, value: f64| {
        let knot = i32::from(value.round() as i16);
        Some(*last.insert(last.map_or(knot, |last| knot.clamp(last - MAX_RISE, last + MAX_RISE))) as i16)
    };
    values.scan(None, follow).collect()
}

/// The function at each knot. No code reaches the last one, so it is where the last chord leads.
pub(crate) fn samples(exact: &[f64]) -> Vec<f64> {
    let (start, end) = (exact[exact.len() - SPAN], exact[exact.len() - 1]);
    exact.iter().copied().step_by(SPAN).chain([end + (end - start) / (SPAN - 1) as f64]).collect()
}

/// Knots within `min..=max` for the `exact` output code of each input code.
///
/// The input at the place `zero` in `exact` is far more common than any other, as after a ReLU or in padding. If
/// it has a knot, that does not give way to a jump or a pole.
pub(crate) fn fit(exact: &[f64], zero: usize, min: i32, max: i32) -> Table<i16> {
    let mut knots: Vec<_> = balanced_knots(exact).collect();
    let held = Some(zero / SPAN).filter(|&knot| {
        zero.is_multiple_of(SPAN) && exact.get(zero).is_some_and(|value| (knots[knot] - value).abs() > FAR)
    });
    if let Some(knot) = held {
        knots[knot] = exact[zero];
    }
    let knots = knots.into_iter().map(|knot| (knot.round() as i32).clamp(min, max)).collect();
    let mut fit = Fit { exact, knots, min, max };
    fit.limit_rises();
    let mut unsettled = vec![true; SEGMENTS + 1];
    for _ in 0..POLISHING_SWEEPS {
        for knot in (0..=SEGMENTS).filter(|&knot| Some(knot) != held) {
            if std::mem::take(&mut unsettled[knot]) && fit.polish(knot) {
                neighbours(knot).for_each(|neighbour| unsettled[neighbour] = true);
            }
        }
    }
    Table {
        worst_error: (0..SEGMENTS).map(|segment| fit.error(segment)).fold(0.0, f64::max),
        entries: fit.knots.iter().map(|&knot| knot as i16).collect(),
    }
}

/// The best line for a convex or concave segment is its chord, moved halfway to the furthest point. Each knot
/// follows the more curved of its two segments, whose error then bounds that of the other.
fn balanced_knots(exact: &[f64]) -> impl Iterator<Item = f64> {
    let samples = samples(exact);
    let deviation = |(values, ends): (&[f64], &[f64])| {
        let slope = (ends[1] - ends[0]) / SPAN as f64;
        let gaps = values.iter().enumerate().map(|(offset, value)| value - ends[0] - slope * offset as f64);
        gaps.fold((0.0, 0.0), |(low, high), gap| (gap.min(low), gap.max(high)))
    };
    let deviations: Vec<(f64, f64)> = exact.chunks(SPAN).zip(samples.windows(2)).map(deviation).collect();
    samples.into_iter().enumerate().map(move |(knot, sample)| {
        let [left, right] = segments_at(knot).map(|segment| deviations[segment]);
        let (low, high) = if left.1 - left.0 > right.1 - right.0 { left } else { right };
        sample + low.midpoint(high)
    })
}

/// The segments on each side of a knot. An outer knot's one segment counts twice.
fn segments_at(knot: usize) -> [usize; 2] {
    [knot.saturating_sub(1), knot.min(SEGMENTS - 1)]
}

fn neighbours(knot: usize) -> impl Iterator<Item = usize> {
    knot.checked_sub(1).into_iter().chain((knot < SEGMENTS).then_some(knot + 1))
}

struct Fit<'a> {
    exact: &'a [f64],
    knots: Vec<i32>,
    min: i32,
    max: i32,
}

impl Fit<'_> {
    fn error(&self, segment: usize) -> f64 {
        let (left, right) = (self.knots[segment], self.knots[segment + 1]);
        let exact = self.exact[segment * SPAN..][..SPAN].iter().enumerate();
        exact
            .map(|(offset, value)| (f64::from(between(left, right, offset)) - value).abs())
            .fold(0.0, f64::max)
    }

    /// Shares the excess of a jump between the knots on its two sides.
    fn limit_rises(&mut self) {
        for knot in 0..=SEGMENTS {
            if let Some(&next) = self.knots.get(knot + 1) {
                let rise = next - self.knots[knot];
                self.knots[knot] += (rise - rise.clamp(-MAX_RISE, MAX_RISE)) / 2;
            }
            if let Some(previous) = knot.checked_sub(1).map(|previous| self.knots[previous]) {
                self.knots[knot] = self.knots[knot].clamp(previous - MAX_RISE, previous + MAX_RISE);
            }
        }
    }

    /// Moves one knot while that lowers the worse error of its two segments, and tells whether it moved.
    fn polish(&mut self, knot: usize) -> bool {
        let cost = |fit: &Self| segments_at(knot).map(|at| fit.error(at)).into_iter().fold(0.0, f64::max);
        let reach = |(low, high): (i32, i32), neighbour: usize| {
            (low.max(self.knots[neighbour] - MAX_RISE), high.min(self.knots[neighbour] + MAX_RISE))
        };
        let (low, high) = neighbours(knot).fold((self.min, self.max), reach);
        let start = self.knots[knot];
        let (mut best, mut least) = (start, cost(self));
        let mut step = least as i32 / 2 + 1;
        while step > 0 && least > 0.5 {
            let from = best;
            for candidate in [from - step, from + step] {
                self.knots[knot] = candidate.clamp(low, high);
                let error = cost(self);
                if error < least {
                    (best, least) = (self.knots[knot], error);
                }
            }
            if best == from {
                step /= 2;
            }
        }
        self.knots[knot] = best;
        best != start
    }
}
