//! Reductions along one axis.

use std::convert::identity;

use itertools::izip;

use super::Outcome;
use super::elementwise::{maximum, minimum};
use crate::element::with_values;
use crate::tensor::element_count;
use crate::{DType, NanMode, Op, Tensor};

/// Folds each line along `axis`, from `start` of its first element, with each later one and its index.
fn fold<T: Copy, A: Copy>(
    values: &[T],
    shape: &[usize],
    axis: usize,
    start: impl Fn(T) -> A,
    step: impl Fn(A, T, usize) -> A,
) -> Vec<A> {
    let inner = element_count(&shape[axis + 1..]);
    let mut out = Vec::with_capacity(values.len() / shape[axis]);
    for block in values.chunks(shape[axis] * inner) {
        let done = out.len();
        out.extend(block[..inner].iter().map(|&value| start(value)));
        for (index, row) in block.chunks(inner).enumerate().skip(1) {
            izip!(&mut out[done..], row).for_each(|(state, &value)| *state = step(*state, value, index));
        }
    }
    out
}

pub(super) fn reduce(op: &Op, x: &Tensor, shape: &[usize], axis: usize) -> Outcome {
    let largest = |mode| {
        with_values!(x.data(), values => {
            Tensor::new(shape, fold(values, x.shape(), axis, identity, |a, b, _| maximum(a, b, mode)))
        })
    };
    let smallest = |mode| {
        with_values!(x.data(), values => {
            Tensor::new(shape, fold(values, x.shape(), axis, identity, |a, b, _| minimum(a, b, mode)))
        })
    };
    let in_f64 = |step: fn(f64, f64) -> f64| {
        let totals = fold::<f32, _>(x.cast(DType::Fp32).values(), x.shape(), axis, f64::from, |a, b, _| {
            step(a, b.into())
        });
        Tensor::from_floats(x.dtype(), shape, totals)
    };
    Ok(match *op {
        Op::ReduceAny { .. } => largest(NanMode::default()),
        Op::ReduceAll { .. } => smallest(NanMode::default()),
        Op::ReduceMax { nan_mode, .. } => largest(nan_mode),
        Op::ReduceMin { nan_mode, .. } => smallest(nan_mode),
        Op::ReduceProduct { .. } => in_f64(|a, b| a * b),
        _ if x.dtype().is_float() => in_f64(|a, b| a + b),
        _ => {
            let sums = fold(x.values::<i32>(), x.shape(), axis, Some, |a, b, _| a?.checked_add(b));
            Tensor::new(shape, sums.into_iter().collect::<Option<_>>().ok_or("a sum overflows int32")?)
        }
    })
}

/// The first of equal maxima wins, and so does the first NaN unless NaN is ignored.
pub(super) fn argmax(x: &Tensor, shape: &[usize], axis: usize, mode: NanMode) -> Tensor {
    // Every type that ARGMAX takes fits f32 exactly.
    let step = |(best, at): (f32, usize), value, index| match maximum(value, best, mode) {
        larger if larger == best || larger.is_nan() && best.is_nan() => (best, at),
        larger => (larger, index),
    };
    let winners = fold(x.cast(DType::Fp32).values(), x.shape(), axis, |first| (first, 0), step);
    Tensor::new(shape, winners.into_iter().map(|(_, index)| index as i32).collect())
}
