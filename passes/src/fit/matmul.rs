//! Matrix products in types that the NPU multiplies only element by element.

use tosa::{DType, Op};

use super::arithmetic::widen;
use super::site::Site;
use crate::emit::Val;

/// The most products that are held at once, unless one row alone has more: 256 KiB of int32.
const PRODUCTS_AT_ONCE: usize = 1 << 16;
/// The most products of one operator. Each costs a few cycles, so this many take about a second.
const MOST_PRODUCTS: usize = 1 << 27;

/// `finish` of each band of rows of `a[N,H,K]` times `b[N,K,W]`, in int32. Each product is shifted right by
/// `shift`, with rounding. `None` if there are too many.
pub(super) fn by_elements<'e>(
    a: Val<'e>,
    b: Val<'e>,
    shift: u32,
    finish: impl Fn(Val<'e>) -> Option<Val<'e>>,
) -> Option<Val<'e>> {
    let ([batch, height, depth], width) = (a.around_shape(1), b.shape()[2]);
    let per_row = batch * width * depth;
    if per_row * height > MOST_PRODUCTS {
        return None;
    }
    let columns = b.transpose(&[0, 2, 1]).reshape(&[batch, 1, width, depth]);
    let band = (PRODUCTS_AT_ONCE / per_row).max(1);
    let bands = (0..height).step_by(band).map(|first| {
        let count = band.min(height - first);
        let rows = a.slice(1, first, count).reshape(&[batch, count, 1, depth]);
        let sums = widen(rows).mul_shifted(widen(columns), shift).reduce(Op::ReduceSum { axis: 3 }, 3);
        finish(sums.reshape(&[batch, count, width]))
    });
    Some(Val::concat(&bands.collect::<Option<Vec<_>>>()?, 1))
}

/// An int16 MATMUL. Its sums are cut from 48 bits to 32, which the RESCALE after it hardly notices.
pub(super) fn wide<'e>(site: &Site<'e>) -> Option<Val<'e>> {
    let (a, b) = (site.inputs[0], site.inputs[1]);
    let shift = a.shape()[2].ilog2();
    by_elements(a, b, shift, |sums| site.finish_scaled(sums, f64::from(shift).exp2()))
}

/// A MATMUL, with the zero points of `a` and `b`.
pub(super) fn native<'e>(a: Val<'e>, b: Val<'e>, zero_points: [i32; 2]) -> Val<'e> {
    let dtype = if a.dtype() == DType::Int8 { DType::Int32 } else { DType::Int48 };
    let operands = [a, b, a.zero_point(zero_points[0]), b.zero_point(zero_points[1])];
    a.emitter().add(Op::MatMul, &operands, dtype, &[a.shape()[0], a.shape()[1], b.shape()[2]])
}

/// `x[.., H, W, K]` times constant int8 `weights[M, K]` less their zero point, as a convolution of rank 4.
pub(super) fn by_convolution<'e>(x: Val<'e>, weights: Val<'e>, zero_point: i32) -> Val<'e> {
    let ([outputs, depth, _], shape) = (weights.around_shape(1), x.shape());
    let width = shape[shape.len() - 2];
    let height = x.size() / (width * depth);
    let acc_type = if x.dtype() == DType::Int8 { DType::Int32 } else { DType::Int48 };
    let op = Op::Conv2d { pad: [0; 4], stride: [1; 2], dilation: [1; 2], acc_type, local_bound: false };
    let operands = [
        x.reshape(&[1, height, width, depth]),
        weights.reshape(&[outputs, 1, 1, depth]),
        x.emitter().constant(tosa::Tensor::filled(acc_type, &[outputs], 0.0)),
        x.zero_point(0),
        weights.zero_point(zero_point),
    ];
    x.emitter().add(op, &operands, acc_type, &[1, height, width, outputs])
}
