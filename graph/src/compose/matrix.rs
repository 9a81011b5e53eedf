//! Matrix products and linear layers.

use itertools::Itertools;

use super::known::Known;
use super::limits::MAX_TABLE;
use super::movement::transposed;
use super::shapes::{length, replacing};
use crate::{Op, Reduction, Tensor, Val};

/// As NumPy's: vectors count as matrices, and batch axes broadcast.
pub fn matmul<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    let (left, right) = (x.with_rank(2), if y.rank() < 2 { y.reshape(&[y.size(), 1]) } else { y });
    let product = if x.dtype().is_float() {
        left.matmul(right)
    } else {
        let (rows, depth) = (right.rank() - 2, length(right, right.rank() - 2));
        let terms = left.reshape(&[left.shape(), vec![1]].concat())
            * right.reshape(&replacing(right, rows, &[1, depth]));
        let axis = terms.rank().saturating_sub(2);
        terms.reduce(Reduction::Sum, &[axis]).reshape(&replacing(terms, axis, &[]))
    };
    let is_kept = |from_end: usize| !(from_end == 0 && y.rank() < 2 || from_end == 1 && x.rank() < 2);
    let axes = (0..product.rank()).filter(|axis| is_kept(product.rank() - 1 - axis));
    product.reshape(&axes.map(|axis| length(product, axis)).collect_vec())
}

/// `x` times the transpose of `weight`, plus `bias`.
pub fn linear<'b>(known: &Known, x: Val<'b>, weight: Val<'b>, bias: Option<Val<'b>>) -> Val<'b> {
    let add_bias = |y: Val<'b>| bias.map_or(y, |bias| y + bias);
    let outputs = length(weight, 0);
    if weight.rank() != 2 || !x.dtype().is_float() || !known.contains(weight) || outputs > MAX_TABLE {
        return add_bias(matmul(x, transposed(weight)));
    }
    let layer =
        |bias| x.builder().add(Op::Convolution { windows: Vec::new(), groups: 1 }, &[x, weight, bias]);
    match bias {
        Some(bias) if bias.shape() == [outputs] && known.contains(bias) => layer(bias),
        _ => add_bias(layer(x.builder().constant(Tensor::full(x.dtype(), &[outputs], 0.0)))),
    }
}
