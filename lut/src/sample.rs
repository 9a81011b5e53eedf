//! A function's exact value at every input code.

use std::ops::RangeInclusive;

use crate::Codes;

/// `f` at each code of `range`, in output steps from the zero point: saturated, not rounded, and never NaN.
pub(crate) fn steps(
    f: &dyn Fn(f64) -> f64,
    range: RangeInclusive<i32>,
    input: Codes,
    output: Codes,
) -> Vec<f64> {
    let (input, output) = (input.within(&range), output.within(&range));
    let from_zero = |code: i32, codes: Codes| f64::from(code) - f64::from(codes.zero_point);
    let reals: Vec<f64> = (input.min..=input.max).map(|code| from_zero(code, input) * input.scale).collect();
    let mut values: Vec<f64> = reals.iter().map(|&x| f(x)).collect();
    extend_domain(f, &reals, &mut values);
    let (low, high) = (from_zero(output.min, output), from_zero(output.max, output));
    let value = |code: i32| values[(code.clamp(input.min, input.max) - input.min) as usize];
    range.map(|code| (value(code) / output.scale).clamp(low, high)).collect()
}

/// Replaces each NaN by the value at the nearest edge of the domain, or by zero if there is no domain.
fn extend_domain(f: &dyn Fn(f64) -> f64, reals: &[f64], values: &mut [f64]) {
    let mut start = 0;
    for run in values.chunk_by_mut(|a, b| a.is_nan() == b.is_nan()) {
        let end = start + run.len();
        if run[0].is_nan() {
            let below = start.checked_sub(1).map(|inside| edge_value(f, reals[inside], reals[start]));
            let above = reals.get(end).map(|&inside| edge_value(f, inside, reals[end - 1]));
            let (lower_half, upper_half) = run.split_at_mut(run.len() / 2);
            lower_half.fill(below.or(above).unwrap_or(0.0));
            upper_half.fill(above.or(below).unwrap_or(0.0));
        }
        start = end;
    }
}

/// The last value of `f` on the way from a point inside its domain to one outside.
fn edge_value(f: &dyn Fn(f64) -> f64, mut inside: f64, mut outside: f64) -> f64 {
    for _ in 0..2 * f64::MANTISSA_DIGITS {
        let middle = inside.midpoint(outside);
        *(if f(middle).is_nan() { &mut outside } else { &mut inside }) = middle;
    }
    f(inside)
}
