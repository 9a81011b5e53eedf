//! The operators that work on whole rows: reductions, scans, softmax and normalisation.

use itertools::Itertools;

use super::element::Element;
use super::movement::permute;
use super::pointwise::select;
use crate::{BinaryOp, EmptyRow, Reduction, Tensor, Type};

/// A tensor with some axes moved last, so that each row along them is contiguous.
struct Rows<T> {
    data: Vec<T>,
    length: usize,
    count: usize,
    order: Vec<usize>,
}

impl<T: Element> Rows<T> {
    fn new(x: &Tensor, axes: &[usize]) -> Self {
        let shape = x.shape();
        let mut order: Vec<_> = (0..shape.len()).filter(|axis| !axes.contains(axis)).collect();
        let size = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product();
        let count = size(&order);
        order.extend(axes);
        Self { data: permute(T::data(x), shape, &order), length: size(axes), count, order }
    }

    fn summarize<R>(&self, summary: impl Fn(&[T]) -> R) -> Vec<R> {
        (0..self.count).map(|row| summary(&self.data[row * self.length..][..self.length])).collect()
    }

    /// Changes each row, and puts the axes back.
    fn transform(mut self, ty: &Type, change: impl FnMut(&mut [T])) -> Tensor {
        self.data.chunks_mut(self.length).for_each(change);
        let shape: Vec<_> = self.order.iter().map(|&axis| ty.shape[axis]).collect();
        let back: Vec<_> = (0..ty.rank()).sorted_by_key(|&position| self.order[position]).collect();
        T::tensor(ty, permute(&self.data, &shape, &back))
    }
}

/// The operator that a reduction repeats, and its identity.
fn fold(reduction: Reduction) -> (BinaryOp, f64) {
    match reduction {
        Reduction::Sum | Reduction::Mean => (BinaryOp::Add, 0.0),
        Reduction::Product => (BinaryOp::Mul, 1.0),
        Reduction::Max => (BinaryOp::Max, f64::NEG_INFINITY),
        Reduction::Min => (BinaryOp::Min, f64::INFINITY),
    }
}

fn integer_step(op: BinaryOp, total: i64, x: i64) -> i64 {
    op.integer_value(total, x).expect("a reduction does not divide")
}

pub(super) fn reduce(reduction: Reduction, axes: &[usize], x: &Tensor, ty: &Type) -> Tensor {
    let (op, identity) = fold(reduction);
    if let Some(range) = ty.dtype.range() {
        let identity = (identity as i64).clamp(*range.start(), *range.end());
        let total = |row: &[i64]| row.iter().fold(identity, |total, &x| integer_step(op, total, x));
        return i64::tensor(ty, Rows::new(x, axes).summarize(total));
    }
    let total = |row: &[f32]| match reduction {
        Reduction::Mean => mean(row, |x| x) as f32,
        _ => row.iter().fold(identity, |total, &x| op.value(total, x.into())) as f32,
    };
    f32::tensor(ty, Rows::new(x, axes).summarize(total))
}

pub(super) fn scan(reduction: Reduction, axis: usize, x: &Tensor) -> Tensor {
    let (op, identity) = fold(reduction);
    if !x.dtype().is_float() {
        return Rows::new(x, &[axis]).transform(&x.ty(), |row| {
            (1..row.len()).for_each(|at| row[at] = integer_step(op, row[at - 1], row[at]));
        });
    }
    Rows::new(x, &[axis]).transform(&x.ty(), |row: &mut [f32]| {
        let mut total = identity;
        for x in row {
            total = op.value(total, f64::from(*x));
            *x = total as f32;
        }
    })
}

pub(super) fn arg_max(axis: usize, x: &Tensor) -> Vec<i64> {
    /// NaN counts as the largest, as in PyTorch.
    fn first_largest<T: Element>(row: &[T]) -> i64 {
        let nan = row.iter().position(|x| x.partial_cmp(x).is_none());
        nan.unwrap_or_else(|| (1..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best }))
            as i64
    }
    if x.dtype().is_float() {
        Rows::<f32>::new(x, &[axis]).summarize(first_largest)
    } else {
        Rows::<i64>::new(x, &[axis]).summarize(first_largest)
    }
}

pub(super) fn softmax(axis: usize, log: bool, empty: EmptyRow, x: &Tensor, mask: Option<&Tensor>) -> Tensor {
    let ty = x.ty();
    let masked = mask.map(|mask| {
        let hidden = (&[f32::NEG_INFINITY][..], &vec![1; ty.rank()][..]);
        f32::tensor(&ty, select(mask, (f32::data(x), &ty.shape), hidden, &ty.shape))
    });
    Rows::new(masked.as_ref().unwrap_or(x), &[axis]).transform(&ty, |row: &mut [f32]| {
        if row.iter().all(|&x| x == f32::NEG_INFINITY) {
            let share = match empty {
                EmptyRow::Nan => f32::NAN,
                EmptyRow::Zeros => 0.0,
                EmptyRow::Uniform => (row.len() as f32).recip(),
            };
            return row.fill(if log { share.ln() } else { share });
        }
        let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        if log {
            let total = row.iter().map(|&x| f64::from((x - top).exp())).sum::<f64>().ln();
            row.iter_mut().for_each(|x| *x = (f64::from(*x - top) - total) as f32);
        } else {
            row.iter_mut().for_each(|x| *x = (*x - top).exp());
            let total = row.iter().copied().map(f64::from).sum::<f64>() as f32;
            row.iter_mut().for_each(|x| *x /= total);
        }
    })
}

pub(super) fn normalize(axes: &[usize], centered: bool, epsilon: f64, x: &Tensor) -> Tensor {
    Rows::new(x, axes).transform(&x.ty(), |row: &mut [f32]| {
        let center = if centered { mean(row, |x| x) } else { 0.0 };
        let factor = (mean(row, |x| (x - center).powi(2)) + epsilon).sqrt().recip();
        row.iter_mut().for_each(|x| *x = ((f64::from(*x) - center) * factor) as f32);
    })
}

fn mean(row: &[f32], term: impl Fn(f64) -> f64) -> f64 {
    row.iter().fold(0.0, |total, &x| total + term(x.into())) / row.len() as f64
}
