//! Activation functions.

use emit::Val;
use graph::Comparison;

use super::exponential::{expm1, log_of_one_plus};
use super::steps::Steps;

pub(super) fn hardsigmoid(x: Val<'_>) -> Val<'_> {
    (x + 3.0).clamp(0.0, 6.0) * (1.0 / 6.0)
}

pub(super) fn hardshrink(x: Val<'_>, lambda: f64) -> Val<'_> {
    x.abs().compare(Comparison::Le, lambda).select(x.like(0.0), x)
}

/// By how much softplus exceeds ReLU.
fn softplus_excess(x: Val<'_>) -> Val<'_> {
    log_of_one_plus((-x.abs()).exp())
}

pub(super) fn softplus(x: Val<'_>, beta: f64, threshold: f64) -> Val<'_> {
    let scaled = x.times(beta);
    scaled.greater(threshold).select(x, (scaled.max(0.0) + softplus_excess(scaled)).times(beta.recip()))
}

pub(super) fn log_sigmoid(x: Val<'_>) -> Val<'_> {
    x.min(0.0) - softplus_excess(x)
}

/// `tanh(log(1 + e))` is `n / (n + 2)`, where `n` is `e (e + 2)`.
pub(super) fn mish(x: Val<'_>) -> Val<'_> {
    // From here on the quotient is 1.
    let e = x.min(20.0).exp();
    let n = e * (e + 2.0);
    x * (n * (n + 2.0).recip())
}

pub(super) fn elu(x: Val<'_>, alpha: f64, input_scale: f64) -> Val<'_> {
    x.greater(0.0).select(x, expm1(x.times(input_scale)).times(alpha))
}
