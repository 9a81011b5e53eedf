//! Norms, and sums of exponentials.

use super::limits::{Result, malformed, require, table_size};
use super::pointwise::{power, square};
use super::shapes::{along, length};
use crate::Reduction::{Max, Mean, Sum};
use crate::{Function, Op, PoolKind, Val, Window, product};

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

/// `x` over its length along `axis`. `floor` is added to the square of that, so that zeros stay zeros.
pub fn unit_length(x: Val<'_>, axis: usize, floor: f64) -> Val<'_> {
    let count = length(x, axis) as f64;
    normalize(x, &[axis], false, floor / count) * count.sqrt().recip()
}

/// `x / (bias + alpha * sum) ^ beta`, where the sum is of the squares that lie within `reach` along `axis`.
pub fn local_response(
    x: Val<'_>,
    axis: usize,
    reach: [usize; 2],
    [bias, alpha, beta]: [f64; 3],
) -> Result<Val<'_>> {
    let (shape, kernel) = (x.shape(), table_size(x.builder(), &[reach[0] + reach[1] + 1])?);
    require(x.builder(), axis < x.rank())?;
    let squares = square(x).reshape(&[product(&shape[..axis]), shape[axis], product(&shape[axis + 1..])]);
    let windows = vec![Window { kernel, ..Window::POINT }];
    let means = squares.pad(1, reach, 0.0).apply(Op::Pool { kind: PoolKind::Average, windows });
    Ok(x * power(means.reshape(&shape) * (alpha * kernel as f64) + bias, -beta))
}
