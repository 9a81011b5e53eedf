//! Reductions that the NPU's pooling unit cannot do as they are.

use tosa::{DType, NanMode, Op, Tensor};

use super::arithmetic::{masked, widen};
use super::limits::AXIS;
use super::masks;
use super::site::Site;
use crate::emit::Val;

/// A maximum by halves, which overlap where the length is odd.
pub(super) fn pairwise(mut x: Val<'_>, axis: usize) -> Val<'_> {
    while let length @ 2.. = x.shape()[axis] {
        let half = length.div_ceil(2);
        x = x.slice(axis, 0, half).max(x.slice(axis, length - half, half));
    }
    x
}

pub(super) fn maximum(x: Val<'_>, axis: usize) -> Val<'_> {
    x.reduce(Op::ReduceMax { axis, nan_mode: NanMode::Propagate }, axis)
}

/// Flipping every bit reverses the order.
pub(super) fn minimum(x: Val<'_>, axis: usize) -> Val<'_> {
    !maximum(!x, axis)
}

pub(super) fn sum_in_parts<'e>(site: &Site<'e>) -> Option<Val<'e>> {
    let Op::ReduceSum { axis } = site.op else { return None };
    let (x, length) = (site.inputs[0], site.inputs[0].shape()[axis]);
    let part = |start: usize| x.slice(axis, start, AXIS.min(length - start)).reduce(site.op.clone(), axis);
    (0..length).step_by(AXIS).map(part).reduce(|sum, part| sum + part)
}

/// A sum whose TRANSPOSE is spelt out, so that it can be split.
pub(super) fn sum_along_rows(x: Val<'_>, axis: usize) -> Val<'_> {
    x.around(axis).transpose(&[0, 2, 1]).reduce(Op::ReduceSum { axis: 2 }, 2)
}

/// The first maximum is the one furthest from the end.
pub(super) fn argmax<'e>(site: &Site<'e>) -> Option<Val<'e>> {
    let Op::ArgMax { axis, .. } = site.op else { return None };
    let x = site.inputs[0].around(axis);
    let last = x.shape()[1] as i64 - 1;
    let is_greatest = masks::test(widen(x) - widen(maximum(x, 1)), |gap| gap == 0);
    let holds_distances = |dtype: &DType| dtype.range().is_some_and(|range| range.contains(&last));
    let dtype = [DType::Int8, DType::Int16, DType::Int32].into_iter().find(holds_distances)?;
    let distances = site.emitter.constant(Tensor::from_ints(dtype, &[1, x.shape()[1], 1], (0..=last).rev()));
    Some((last as f64 - widen(maximum(masked(distances, is_greatest), 1))).reshape(&site.shape))
}
