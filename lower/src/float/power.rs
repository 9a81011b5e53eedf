//! Powers. POW is UNPREDICTABLE unless its base is positive and both operands are finite, even where SELECT
//! discards the result.

use std::f64::consts::LN_2;

use emit::Val;
use itertools::Itertools;
use tosa::Op;

use super::rounding::{leading_bits, to_multiple};
use super::steps::Steps;

const LARGEST: f64 = f32::MAX as f64;

/// Exact at the integers, which POW need not be.
pub(super) fn exp2(x: Val<'_>) -> Val<'_> {
    let x = x.clamp(-200.0, 200.0);
    let half = to_multiple(x * 0.5, 1.0);
    // A power of two has one bit, so the error of EXP is in the bits that this drops.
    let root = leading_bits((half * LN_2).exp());
    ((x - half - half) * LN_2).exp() * root * root
}

/// `base` to the power of `x`, for a finite, positive base other than 1.
fn of_base(base: f64, x: Val<'_>) -> Val<'_> {
    if base == 2.0 {
        return exp2(x);
    }
    x.equal(x).select(x.like(base).binary(Op::Pow, x.confine(-LARGEST, LARGEST)), x)
}

/// The factor goes in two parts, which makes the result exact at the powers of 2 and of 10 up to 10¹³.
pub(super) fn logarithm(base: f64, x: Val<'_>) -> Val<'_> {
    let (ln, factor) = (x.ln(), base.ln().recip());
    let leading = factor.log2().floor().exp2();
    ln.times(leading) + ln * (factor - leading)
}

pub(super) fn with_exponent(x: Val<'_>, exponent: f64) -> Val<'_> {
    match f64::from(exponent as f32) {
        -0.5 => x.unary(Op::Rsqrt),
        0.0 => x.confine(1.0, 1.0),
        0.5 => x.sqrt(),
        whole @ -4.0..0.0 if whole.fract() == 0.0 => product(x.recip(), -whole as u32),
        whole @ 1.0..=8.0 if whole.fract() == 0.0 => product(x, whole as u32),
        exponent if exponent.is_finite() => with_finite_exponent(x, exponent),
        exponent => general(x, x.like(exponent)),
    }
}

/// Of `count` copies of `x`, by squaring.
fn product(x: Val<'_>, count: u32) -> Val<'_> {
    match count {
        1 => x,
        _ if count.is_multiple_of(2) => product(x * x, count / 2),
        _ => x * product(x, count - 1),
    }
}

fn with_finite_exponent(x: Val<'_>, exponent: f64) -> Val<'_> {
    let magnitude = x.abs();
    let regular = magnitude.greater(0.0) & magnitude.less(f64::INFINITY);
    let limit = if exponent > 0.0 { magnitude } else { magnitude.recip() };
    let power = regular.select(regular.select(magnitude, 1.0).binary(Op::Pow, exponent), limit);
    match exponent.rem_euclid(2.0) {
        0.0 => power,
        1.0 => x.sign_bit().select(-power, power),
        _ => (regular & x.less(0.0)).select(x.like(f64::NAN), power),
    }
}

pub(super) fn pow<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let number =
        |x: Val<'_>| x.as_constant().filter(|_| x.size() == 1)?.to_floats().into_iter().exactly_one().ok();
    match (number(a), number(b)) {
        (_, Some(exponent)) => with_exponent(a, exponent),
        (Some(base), _) if base > 0.0 && base != 1.0 && base.is_finite() => of_base(base, b),
        _ => general(a, b),
    }
}

fn general<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let magnitude = a.abs();
    // This is finite only where POW is safe. Elsewhere its exponential is the limit: zero, infinity or NaN.
    let logarithm = b * magnitude.ln();
    let regular = logarithm.abs().less(f64::INFINITY);
    let power = regular.select(magnitude, 1.0).binary(Op::Pow, regular.select(b, 1.0));
    let power =
        (b.equal(0.0) | magnitude.equal(1.0)).select(a.like(1.0), regular.select(power, logarithm.exp()));
    let is_integer = |x: Val<'e>| x.unary(Op::Floor).equal(x);
    let whole = is_integer(b);
    let signed = (a.sign_bit() & whole & !is_integer(b * 0.5)).select(-power, power);
    (a.less(0.0) & a.greater(f64::NEG_INFINITY) & !whole).select(a.like(f64::NAN), signed)
}
