//! Matrix products in types that the NPU multiplies only element by element.

use emit::{Val, accumulator};
use tosa::{Op, Tensor};

use super::arithmetic::widen;
use crate::limits::{AXIS, MOST_SLICES};
use crate::rewrite::Match;

/// The most products of one operator. Each costs a few cycles, so this many take about a second.
const MOST_PRODUCTS: usize = 1 << 27;

/// `finish` of each row or column of `a[N,H,K]` times `b[N,K,W]`, in int32, joined. Each product is shifted right
/// by `shift`, with rounding. `None` if there are too many.
pub(super) fn by_elements<'e>(
    a: Val<'e>,
    b: Val<'e>,
    shift: u32,
    finish: impl Fn(Val<'e>) -> Option<Val<'e>>,
) -> Option<Val<'e>> {
    let ([batch, height, depth], width) = (a.around_shape(1), b.shape()[2]);
    if batch * height * width * depth > MOST_PRODUCTS || height.min(width) > MOST_SLICES {
        return None;
    }
    // Only one operand of a MUL broadcasts for free.
    let columns = b.transpose(&[0, 2, 1]);
    let (whole, lines, axis) = if height < width { (columns, a, 1) } else { (a, columns, 2) };
    let mut shape = [batch, height, width];
    let count = std::mem::replace(&mut shape[axis], 1);
    let line = |at: usize| {
        let products = widen(whole).mul_shifted(widen(lines.slice(1, at, 1)), shift);
        finish(products.reduce(Op::ReduceSum { axis: 2 }, 2).reshape(&shape))
    };
    Some(Val::concat(&(0..count).map(line).collect::<Option<Vec<_>>>()?, axis))
}

/// An int16 MATMUL. Its sums are cut from 48 bits to 32, which the RESCALE after it hardly notices.
pub(super) fn wide<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let (a, b) = (matched.inputs[0], matched.inputs[1]);
    let shift = a.shape()[2].ilog2();
    by_elements(a, b, shift, |sums| matched.finish_scaled(sums, f64::from(shift).exp2()))
}

/// A MATMUL, for [`AXIS`] rows at a time.
pub(super) fn by_rows<'e>(matched: &Match<'e>) -> Val<'e> {
    let (a, b, rows) = (matched.inputs[0], matched.inputs[1], matched.shape[1]);
    let zero_points = [matched.zero_point(2), matched.zero_point(3)];
    let part =
        |start: usize| matched.finish(a.slice(1, start, AXIS.min(rows - start)).matmul(b, zero_points));
    Val::concat(&(0..rows).step_by(AXIS).map(part).collect::<Vec<_>>(), 1)
}

/// `x[.., H, W, K]` times constant int8 `weights[M, K]` less their zero point, as a convolution of rank 4.
pub(super) fn by_convolution<'e>(x: Val<'e>, weights: Val<'e>, zero_point: i32) -> Val<'e> {
    let ([outputs, depth, _], shape) = (weights.around_shape(1), x.shape());
    let width = shape[shape.len() - 2];
    let height = x.size() / (width * depth);
    let no_bias = x.emitter().constant(Tensor::filled(accumulator(x.dtype()), &[outputs], 0.0));
    x.reshape(&[1, height, width, depth]).conv2d(
        weights.reshape(&[outputs, 1, 1, depth]),
        zero_point,
        no_bias,
    )
}
