//! Bitwise operators, shifts and division, from int32 sums, products and shifts.

use emit::{Operand, Val};
use itertools::Itertools;
use tosa::{DType, Op};

use super::arithmetic::{magnitude, narrow, uniform, widen};
use crate::analysis::range::Range;
use crate::rewrite::Match;

const SIGN_BIT: u32 = i32::BITS - 1;

/// The only right shift that the NPU has.
fn rounding_shift<'e>(x: Val<'e>, amount: impl Operand<'e>) -> Val<'e> {
    x.binary(Op::ArithmeticRightShift { round: true }, amount)
}

/// A right shift that rounds down: the half that rounding adds is taken off first.
fn flooring_shift<'e>(x: Val<'e>, amount: Val<'e>) -> Val<'e> {
    let half = amount.min(1.0).binary(Op::LogicalLeftShift, amount.max(1.0) - 1.0);
    let may_overflow = x.inspect(Range::of).low - magnitude(half) < f64::from(i32::MIN);
    // All that lies within a half of the least int32 has the same quotient.
    let x = if may_overflow { x.max(half + f64::from(i32::MIN)) } else { x };
    rounding_shift(x - half, amount)
}

fn shift_right(x: Val<'_>, amount: u32) -> Val<'_> {
    if amount == 0 { x } else { flooring_shift(x, x.like(amount.into())) }
}

fn shift_left(x: Val<'_>, amount: u32) -> Val<'_> {
    if amount == 0 { x } else { x.binary(Op::LogicalLeftShift, f64::from(amount)) }
}

/// -1 where `x` is negative, and 0 elsewhere.
fn sign_mask(x: Val<'_>) -> Val<'_> {
    x.clamp(-1.0, 0.0)
}

/// How many bits `x` needs beside its sign.
fn width(x: Val<'_>) -> u32 {
    let of_type = x.dtype().range().map_or(SIGN_BIT, |range| range.end().count_ones());
    (magnitude(x) as u64).checked_ilog2().map_or(0, |highest| highest + 1).min(of_type)
}

pub(super) fn bitwise<'e>(matched: &Match<'e>) -> Val<'e> {
    let x = matched.inputs[0];
    if matched.op == Op::BitwiseNot && matched.dtype == DType::Int8 {
        // One operation, where the zero point does the subtraction.
        return matched.emitter.add(
            Op::Negate,
            &[x, x.zero_point(-1), x.zero_point(0)],
            matched.dtype,
            &matched.shape,
        );
    }
    let a = widen(x);
    let Some(b) = matched.inputs.get(1).map(|&b| widen(b)) else { return narrow(-1.0 - a, matched.dtype) };
    let both = match (uniform(a), uniform(b)) {
        (_, Some(mask)) => and_constant(a, mask as i32).broadcast_to(&matched.shape),
        (Some(mask), _) => and_constant(b, mask as i32).broadcast_to(&matched.shape),
        _ => and(a, b, width(matched.inputs[0]).max(width(matched.inputs[1]))),
    };
    // Numbers with no bit in common add without a carry, so nothing overflows.
    let result = match matched.op {
        Op::BitwiseOr => a + (b - both),
        Op::BitwiseXor => (a - both) + (b - both),
        _ => both,
    };
    narrow(result, matched.dtype)
}

/// Bit by bit, from the sign down.
fn and<'e>(a: Val<'e>, b: Val<'e>, width: u32) -> Val<'e> {
    let bits = |x: Val<'e>| {
        let highs = (0..=width).rev().map(move |place| shift_right(x, place));
        highs.tuple_windows().map(|(higher, high)| high - shift_left(higher, 1))
    };
    let sign = sign_mask(a).max(sign_mask(b));
    bits(a).zip(bits(b)).fold(sign, |high, (a, b)| shift_left(high, 1) + a * b)
}

/// One run of ones at a time.
fn and_constant(x: Val<'_>, mask: i32) -> Val<'_> {
    let from = |place: u32| shift_left(shift_right(x, place), place);
    let (mut runs, mut rest) = (Vec::new(), mask as u32);
    while rest != 0 {
        let low = rest.trailing_zeros();
        let high = low + (rest >> low).trailing_ones();
        runs.push(if high > SIGN_BIT { from(low) } else { from(low) - from(high) });
        rest &= u32::MAX.unbounded_shl(high);
    }
    runs.into_iter().reduce(|sum, run| sum + run).unwrap_or_else(|| x * 0.0)
}

pub(super) fn shift<'e>(matched: &Match<'e>) -> Val<'e> {
    let (x, amount) = (widen(matched.inputs[0]), widen(matched.inputs[1]));
    let arithmetic = |x: Val<'e>| flooring_shift(x, amount);
    let shifted = match (&matched.op, matched.dtype) {
        (Op::LogicalRightShift, DType::Int32) => {
            // Half of what the copies of the sign add; the whole may not fit.
            let half = sign_mask(x).binary(Op::LogicalLeftShift, f64::from(SIGN_BIT) - amount);
            let half = half * amount.min(1.0);
            arithmetic(x) - half - half
        }
        (Op::LogicalRightShift, dtype) => arithmetic(x - shift_left(sign_mask(x), 8 * dtype.bytes(1) as u32)),
        (Op::ArithmeticRightShift { round: false }, _) => arithmetic(x),
        (op, _) => x.binary(op.clone(), amount),
    };
    shifted.cast(matched.dtype)
}

/// The low bits of `x`, as a CAST to a narrower type keeps them.
pub(super) fn wrap(x: Val<'_>, dtype: DType) -> Val<'_> {
    if x.inspect(Range::of).fits(dtype) {
        return narrow(x, dtype);
    }
    // The nearest multiple of the type's period, in halves, since the whole may not fit.
    let bits = 8 * dtype.bytes(1) as u32;
    let half = shift_left(rounding_shift(widen(x), f64::from(bits)), bits - 1);
    narrow(widen(x) - half - half, dtype)
}

/// The quotient, rounded towards zero. Neither operand may be the least int32, which has no magnitude.
pub(super) fn divide<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let (dividend, divisor) = (a.abs(), b.abs());
    let quotient = match uniform(divisor).filter(|_| b.size() == 1) {
        Some(divisor @ 1..) => divide_by_constant(dividend, divisor as u64),
        _ => long_division(dividend, divisor, width(a).max(1)),
    };
    quotient * a.clamp(-1.0, 1.0) * b.clamp(-1.0, 1.0)
}

fn divide_by_constant(dividend: Val<'_>, divisor: u64) -> Val<'_> {
    if divisor.is_power_of_two() {
        return shift_right(dividend, divisor.ilog2());
    }
    // The rounded product is the quotient or one more.
    let shift = SIGN_BIT + divisor.ilog2();
    let estimate = dividend.mul_shifted(((1 << shift) / divisor) as f64, shift);
    let least = estimate.max(1.0) - 1.0;
    least + 1.0 + sign_mask(dividend - least * divisor as f64 - divisor as f64)
}

fn long_division<'e>(dividend: Val<'e>, divisor: Val<'e>, width: u32) -> Val<'e> {
    let (mut rest, mut quotient) = (dividend, None);
    let below = divisor - 1.0;
    for place in (0..width).rev() {
        // The rest is never negative, so this shift needs no guard against overflow.
        let high = rounding_shift(rest - f64::from((1 << place) >> 1), f64::from(place));
        let digit = (high - below).clamp(0.0, 1.0);
        rest = rest - shift_left(digit * divisor, place);
        quotient = Some(quotient.map_or(digit, |high| shift_left(high, 1) + digit));
    }
    quotient.unwrap_or(dividend)
}
