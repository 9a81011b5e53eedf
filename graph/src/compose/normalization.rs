//! Norms, and sums of exponentials.

use super::limits::{Result, malformed};
use super::pointwise::square;
use super::shapes::along;
use crate::Reduction::{Max, Mean, Sum};
use crate::{Function, Op, Val, product};

pub fn normalize<'b>(x: Val<'b>, axes: &[usize], centered: bool, epsilon: f64) -> Val<'b> {
    x.apply(Op::Normalize { axes: axes.to_vec(), centered, epsilon })
}

/// `values` laid out to broadcast over `x`, whose second axis holds its channels.
pub fn by_channel<'b>(x: Val<'b>, values: Val<'b>) -> Val<'b> {
    values.reshape(&along(1, values.size(), x.rank()))
}

/// `x` as `[batch, groups, channels of a group, positions]`.
pub fn grouped(x: Val<'_>, groups: usize) -> Result<Val<'_>> {
    let [batch, channels, ref spatial @ ..] = x.shape()[..] else { return Err(malformed(x.builder())) };
    Ok(x.reshape(&[batch, groups, channels / groups.max(1), product(spatial)]))
}

/// The mean of `x` over `axes`, and the reciprocal of its deviation.
pub fn statistics<'b>(x: Val<'b>, axes: &[usize], epsilon: f64) -> [Val<'b>; 2] {
    let mean = x.reduce(Mean, axes);
    [mean, (square(x - mean).reduce(Mean, axes) + epsilon).map(Function::Rsqrt)]
}

/// What is taken off before exponentials. It is finite, so that an infinity less it stays one.
pub fn finite_peak(peak: Val<'_>) -> Val<'_> {
    peak.map(Function::Clamp { min: f32::MIN.into(), max: f32::MAX.into() })
}

pub fn log_sum_exp<'b>(x: Val<'b>, axes: &[usize]) -> Val<'b> {
    let peak = finite_peak(x.reduce(Max, axes));
    (x - peak).map(Function::Exp).reduce(Sum, axes).map(Function::Log) + peak
}
