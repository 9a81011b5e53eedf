//! Powers. POW is UNPREDICTABLE unless its base is positive and both operands are finite, even where SELECT
//! discards the result.

use itertools::Itertools;
use tosa::Op;

use crate::emit::Val;

const LARGEST: f64 = f32::MAX as f64;

/// `base` to the power of `x`, for a finite, positive base other than 1.
pub(super) fn of_base(base: f64, x: Val<'_>) -> Val<'_> {
    x.equal(x).select(finite_power(base, x), x)
}

fn finite_power(base: f64, x: Val<'_>) -> Val<'_> {
    x.like(base).binary(Op::Pow, x.confine(-LARGEST, LARGEST))
}

/// Exact at the powers of `base`, since a floor or a ceiling often follows.
pub(super) fn logarithm(base: f64, x: Val<'_>) -> Val<'_> {
    let y = x.ln() * base.ln().recip();
    let nearest = (y + 0.5).unary(Op::Floor);
    (finite_power(base, nearest) - x).equal(0.0).select(nearest, y)
}

pub(super) fn with_exponent<'e>(x: Val<'e>, exponent: f64) -> Val<'e> {
    let square = |x: Val<'e>| x * x;
    match f64::from(exponent as f32) {
        -2.0 => square(x.recip()),
        -1.0 => x.recip(),
        -0.5 => x.unary(Op::Rsqrt),
        0.0 => x.confine(1.0, 1.0),
        0.5 => x.sqrt(),
        1.0 => x,
        2.0 => square(x),
        3.0 => square(x) * x,
        exponent if exponent.is_finite() => with_finite_exponent(x, exponent),
        exponent => general(x, x.like(exponent)),
    }
}

fn with_finite_exponent(x: Val<'_>, exponent: f64) -> Val<'_> {
    let magnitude = x.abs();
    let regular = magnitude.greater(0.0) & magnitude.less(f64::INFINITY);
    let limit = if exponent > 0.0 { magnitude } else { magnitude.recip() };
    let power = regular.select(regular.select(magnitude, 1.0).binary(Op::Pow, exponent), limit);
    match exponent.rem_euclid(2.0) {
        0.0 => power,
        1.0 => x.is_sign_negative().select(-power, power),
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
    let signed = (a.is_sign_negative() & whole & !is_integer(b * 0.5)).select(-power, power);
    (a.less(0.0) & a.greater(f64::NEG_INFINITY) & !whole).select(a.like(f64::NAN), signed)
}
