//! Functions of the normal distribution. Their tails magnify any rounding of an exponent, so each splits its
//! argument into a coarse part, whose exponent is exact, and a small rest.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use emit::Val;
use tosa::Op;

use super::rounding::to_multiple;
use super::steps::Steps;

/// Every tail here is zero from this far out.
const FAR: f64 = 15.0;

/// `erfc(x) exp(x²) / t` in `t = 1 / (x + 2)`, for `x` from 0.4 to 10.2.
const ERFC_TAIL: [f64; 9] =
    [0.56415063, 1.1304075, 1.9295748, 3.3815987, -1.5971692, 20.230284, -67.09306, 77.869095, -32.470905];

/// `Φ(-x) exp(x² / 2) / t` in `t = 1 / (x + 3)`, for `x` from 0 to 14.5.
#[rustfmt::skip]
const NORMAL_TAIL: [f64; 10] = [
    0.3989044, 1.1995364, 3.1095326, 8.551337, -1.806179, 91.1825, -324.88815, 199.07973, 441.3986, -522.5819,
];

/// `erfinv(x) / x` in `sqrt(2 - log(1 - x²)) - 2.5`, for every float32 between -1 and 1.
#[rustfmt::skip]
const ERFINV: [f64; 16] = [
    1.9154137, 1.1235657, 0.041418534, -0.08515644, 0.048067834, 0.003110293, -0.018993497, 0.0063600056,
    0.004661942, -0.0037056955, -0.00034017194, 0.0011147844, -0.00023754702, -0.00013397276, 6.9812566e-05,
    -9.270862e-06,
];

/// `exp(-rate x²) t fit(t)` for `t = 1 / (|x| + shift)`, where `rate` is a power of two.
fn tail<'e>(x: Val<'e>, rate: f64, shift: f64, fit: &[f64]) -> Val<'e> {
    let magnitude = x.abs().min(FAR);
    let t = (magnitude + shift).recip();
    let coarse = to_multiple(magnitude, 1.0 / 256.0);
    let rest = ((coarse - magnitude) * (coarse + magnitude)).times(rate).exp();
    t * t.polynomial(fit) * rest * (coarse * coarse * -rate).exp()
}

pub(super) fn erfc(x: Val<'_>) -> Val<'_> {
    x.greater(0.4).select(tail(x, 1.0, 2.0, &ERFC_TAIL), 1.0 - x.unary(Op::Erf))
}

pub(super) fn erfinv(x: Val<'_>) -> Val<'_> {
    let gap = (1.0 - x) * (1.0 + x);
    x * gap.equal(0.0).select(x.like(f64::INFINITY), ((2.0 - gap.ln()).sqrt() - 2.5).polynomial(&ERFINV))
}

/// `x` times a symmetric distribution function, whose value at `-|x|` is `tail`.
fn gate<'e>(x: Val<'e>, tail: Val<'e>) -> Val<'e> {
    x * x.less(0.0).select(tail, 1.0 - tail)
}

pub(super) fn gelu(x: Val<'_>) -> Val<'_> {
    gate(x, tail(x, 0.5, 3.0, &NORMAL_TAIL))
}

/// `x sigmoid(LINEAR x + CUBIC x³)`.
pub(super) fn gelu_tanh(x: Val<'_>) -> Val<'_> {
    const LINEAR: f64 = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    const CUBIC: f64 = LINEAR * 0.044715;
    // With so few bits in these and in `coarse`, the leading part of the exponent is exact.
    let [linear, cubic] = [LINEAR, CUBIC].map(|factor| (factor * 1024.0).round() / 1024.0);
    let magnitude = x.abs().min(FAR);
    let coarse = to_multiple(magnitude, 0.25);
    let square = coarse * coarse;
    let leading = coarse * square.polynomial(&[-linear, -cubic]);
    let trailing = coarse * square.polynomial(&[linear - LINEAR, cubic - CUBIC]);
    let slope = (magnitude * (magnitude + coarse) + square).polynomial(&[LINEAR, CUBIC]);
    let odds = leading.exp() * (trailing + (coarse - magnitude) * slope).exp();
    gate(x, odds * (odds + 1.0).recip())
}
