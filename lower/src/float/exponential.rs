//! Exponentials and logarithms that would cancel near zero, and the hyperbolic functions.

use std::f64::consts::LN_2;

use emit::Val;
use tosa::Op;

use super::steps::Steps;

/// As far as six terms of log1p's series stay accurate.
pub(super) const LOG1P_THRESHOLD: f64 = 0.0646;
/// Above this, `sqrt(x² ± 1)` is `x`.
const LARGE: f64 = 4096.0;

/// A Taylor polynomial up to `threshold` on each side of zero, where LOG may be poor, and LOG elsewhere.
pub(super) fn log1p(x: Val<'_>, threshold: f64) -> Val<'_> {
    let near = x * x.polynomial(&[1.0, -1.0 / 2.0, 1.0 / 3.0, -1.0 / 4.0, 1.0 / 5.0, -1.0 / 6.0]);
    x.abs().greater(threshold).select(log_of_one_plus(x), near)
}

/// `log(1 + x)`, with what the sum rounded away put back.
pub(super) fn log_of_one_plus(x: Val<'_>) -> Val<'_> {
    const HALF_ULP: f64 = f32::EPSILON as f64 / 2.0;
    let sum = x + 1.0;
    sum.ln() + (x - (sum - 1.0)).confine(-HALF_ULP, HALF_ULP)
}

/// `1 / n!` for each order `n`.
fn inverse_factorials<const N: usize>(orders: [u32; N]) -> [f64; N] {
    orders.map(|order| (1..=order).map(f64::from).product::<f64>().recip())
}

pub(super) fn expm1(x: Val<'_>) -> Val<'_> {
    let near = x * x.polynomial(&inverse_factorials([1, 2, 3, 4, 5, 6, 7, 8]));
    x.abs().greater(0.5).select(x.exp() - 1.0, near)
}

/// `exp(|x|) / 2` and `exp(-|x|) / 2`. The first stays finite a little longer than `exp(|x|)` does.
fn half_exponentials(magnitude: Val<'_>) -> (Val<'_>, Val<'_>) {
    let root = (magnitude * 0.5).exp();
    let rising = root * 0.5 * root;
    (rising, rising.recip() * 0.25)
}

pub(super) fn sinh(x: Val<'_>) -> Val<'_> {
    let magnitude = x.abs();
    let (rising, falling) = half_exponentials(magnitude);
    let near = x * (x * x).polynomial(&inverse_factorials([1, 3, 5, 7, 9]));
    magnitude.greater(1.0).select((rising - falling).odd_in(x), near)
}

pub(super) fn cosh(x: Val<'_>) -> Val<'_> {
    let (rising, falling) = half_exponentials(x.abs());
    rising + falling
}

/// TOSA bounds only the absolute error of TANH near zero, and the reference model has no digits left there.
pub(super) fn tanh(x: Val<'_>) -> Val<'_> {
    let near = x * (x * x).polynomial(&[1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0]);
    x.abs().greater(0.3).select(x.unary(Op::Tanh), near)
}

/// `log1p(excess)`, or `log(2 x)` where `x` is so large that computing `excess` may have overflowed.
fn area<'e>(x: Val<'e>, excess: Val<'e>) -> Val<'e> {
    x.greater(LARGE).select(x.ln() + LN_2, log1p(excess, LOG1P_THRESHOLD))
}

pub(super) fn asinh(x: Val<'_>) -> Val<'_> {
    let (magnitude, square) = (x.abs(), x * x);
    area(magnitude, magnitude + square * ((square + 1.0).sqrt() + 1.0).recip()).odd_in(x)
}

pub(super) fn acosh(x: Val<'_>) -> Val<'_> {
    // Below -1 a product under one root would be positive, and the result not NaN.
    let above = x - 1.0;
    area(x, above + above.sqrt() * (x + 1.0).sqrt())
}

pub(super) fn atanh(x: Val<'_>) -> Val<'_> {
    let magnitude = x.abs();
    (log1p(magnitude * 2.0 * (1.0 - magnitude).recip(), LOG1P_THRESHOLD) * 0.5).odd_in(x)
}
