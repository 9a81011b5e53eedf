//! The operators that work element by element.

use super::element::Element;
use super::error::EvalError;
use super::strides::{for_each_run, strides};
use crate::{BinaryOp, Comparison, Function, Grid, Tensor, Type};

pub(super) fn map(function: &Function, x: Tensor) -> Tensor {
    match *function {
        Function::Clamp { min, max } => x.map_floats(|values| kernels::clamp(values, min as f32, max as f32)),
        _ => x.map_floats(|values| values.iter_mut().for_each(|x| *x = function.value(f64::from(*x)) as f32)),
    }
}

pub(super) fn fake_quant(grid: &Grid, x: Tensor) -> Tensor {
    let inner = x.shape()[grid.axis.map_or(0, |axis| axis + 1)..].iter().product();
    x.map_floats(|values| {
        for (run, channel) in values.chunks_mut(inner).zip((0..grid.scales.len()).cycle()) {
            run.iter_mut().for_each(|x| *x = grid.round(*x, channel));
        }
    })
}

pub(super) fn binary(op: BinaryOp, a: &Tensor, b: &Tensor, ty: &Type) -> Result<Tensor, EvalError> {
    let shape = &ty.shape;
    if !ty.dtype.is_float() {
        let values: Option<_> = zip(a, b, shape, |a, b| op.integer_value(a, b)).into_iter().collect();
        return Ok(i64::tensor(ty, values.ok_or(EvalError::DivisionByZero)?));
    }
    let values = match op {
        BinaryOp::Add => zip(a, b, shape, |a: f32, b: f32| a + b),
        BinaryOp::Sub => zip(a, b, shape, |a: f32, b: f32| a - b),
        BinaryOp::Mul => zip(a, b, shape, |a: f32, b: f32| a * b),
        BinaryOp::Div => zip(a, b, shape, |a: f32, b: f32| a / b),
        // PyTorch rounds the quotient to float32 before it truncates.
        BinaryOp::TruncDiv => zip(a, b, shape, |a: f32, b: f32| (a / b).trunc()),
        _ => zip(a, b, shape, |a: f32, b: f32| op.value(a.into(), b.into()) as f32),
    };
    Ok(f32::tensor(ty, values))
}

pub(super) fn compare(comparison: Comparison, a: &Tensor, b: &Tensor, ty: &Type) -> Tensor {
    let values = if a.dtype().is_float() {
        zip(a, b, &ty.shape, |a: f32, b: f32| comparison.holds(a, b).into())
    } else {
        zip(a, b, &ty.shape, |a: i64, b: i64| comparison.holds(a, b).into())
    };
    i64::tensor(ty, values)
}

/// Each branch is its elements and its shape.
pub(super) fn select<T: Copy>(
    condition: &Tensor,
    (if_true, true_shape): (&[T], &[usize]),
    (if_false, false_shape): (&[T], &[usize]),
    shape: &[usize],
) -> Vec<T> {
    let holds = i64::data(condition);
    let mut chosen = Vec::with_capacity(shape.iter().product());
    for_each_run(shape, [&strides(condition.shape()), &strides(true_shape), &strides(false_shape)], |run| {
        chosen.extend(run.places().map(|[at, a, b]| if holds[at] == 0 { if_false[b] } else { if_true[a] }));
    });
    chosen
}

/// Combines two tensors that broadcast to `shape`.
fn zip<T: Element, R>(a: &Tensor, b: &Tensor, shape: &[usize], combine: impl Fn(T, T) -> R) -> Vec<R> {
    let mut result = Vec::with_capacity(shape.iter().product());
    for_each_run(shape, [&strides(a.shape()), &strides(b.shape())], |run| {
        let (a, b) = (&T::data(a)[run.starts[0]..], &T::data(b)[run.starts[1]..]);
        // Spelled out for each kind of run, so that each loop is vectorised.
        match run.steps {
            [0, _] => result.extend(b[..run.length].iter().map(|&b| combine(a[0], b))),
            [_, 0] => result.extend(a[..run.length].iter().map(|&a| combine(a, b[0]))),
            _ => result.extend(a[..run.length].iter().zip(b).map(|(&a, &b)| combine(a, b))),
        }
    });
    result
}
