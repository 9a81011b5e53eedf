//! Reductions that the NPU's pooling unit cannot do as they are.

use tosa::{DType, NanMode, Op, Tensor};

use super::arithmetic::{masked, widen};
use super::masks;
use super::site::Site;
use crate::emit::Val;

/// Reduces `axis` by halves. They overlap where the length is odd, which a maximum or minimum allows.
pub(super) fn pairwise<'e>(mut x: Val<'e>, axis: usize, combine: fn(Val<'e>, Val<'e>) -> Val<'e>) -> Val<'e> {
    while let length @ 2.. = x.shape()[axis] {
        let half = length.div_ceil(2);
        x = combine(x.slice(axis, 0, half), x.slice(axis, length - half, half));
    }
    x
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
    let greatest = |x: Val<'e>| x.reduce(Op::ReduceMax { axis: 1, nan_mode: NanMode::Propagate }, 1);
    let is_greatest = masks::test(widen(x) - widen(greatest(x)), |gap| gap == 0);
    let holds_distances = |dtype: &DType| dtype.range().is_some_and(|range| range.contains(&last));
    let dtype = [DType::Int8, DType::Int16, DType::Int32].into_iter().find(holds_distances)?;
    let distances = site.emitter.constant(Tensor::from_ints(dtype, &[1, x.shape()[1], 1], (0..=last).rev()));
    Some((last as f64 - widen(greatest(masked(distances, is_greatest)))).reshape(&site.shape))
}
