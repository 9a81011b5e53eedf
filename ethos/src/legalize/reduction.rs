//! Reductions that the NPU's pooling unit cannot do as they are.

use emit::Val;
use tosa::{DType, Op, Tensor};

use super::arithmetic::{masked, maximum, widen};
use super::masks;
use crate::limits::AXIS;
use crate::rewrite::Match;

/// A maximum by halves, which overlap where the length is odd.
pub(super) fn pairwise(mut x: Val<'_>, axis: usize) -> Val<'_> {
    while let length @ 2.. = x.shape()[axis] {
        let half = length.div_ceil(2);
        x = x.slice(axis, 0, half).max(x.slice(axis, length - half, half));
    }
    x
}

pub(super) fn sum_in_parts<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let Op::ReduceSum { axis } = matched.op else { return None };
    let (x, length) = (matched.inputs[0], matched.inputs[0].shape()[axis]);
    let part = |start: usize| x.slice(axis, start, AXIS.min(length - start)).reduce(matched.op.clone(), axis);
    (0..length).step_by(AXIS).map(part).reduce(|sum, part| sum + part)
}

/// A sum whose TRANSPOSE is spelt out, so that it can be split.
pub(super) fn sum_along_rows(x: Val<'_>, axis: usize) -> Val<'_> {
    x.around(axis).transpose(&[0, 2, 1]).reduce(Op::ReduceSum { axis: 2 }, 2)
}

/// The same reduction, along the second of three axes.
pub(super) fn along_width<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let mut op = matched.op.clone();
    let (Op::ReduceMax { axis, .. }
    | Op::ReduceMin { axis, .. }
    | Op::ReduceAny { axis }
    | Op::ReduceAll { axis }
    | Op::ArgMax { axis, .. }) = &mut op
    else {
        return None;
    };
    let x = matched.inputs[0].around(std::mem::replace(axis, 1));
    let [outer, _, inner] = x.around_shape(1);
    let shape = if matches!(op, Op::ArgMax { .. }) { vec![outer, inner] } else { vec![outer, 1, inner] };
    Some(matched.emitter.add(op, &[x], matched.dtype, &shape).reshape(&matched.shape))
}

/// The first maximum is the one furthest from the end.
pub(super) fn argmax<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let Op::ArgMax { axis, .. } = matched.op else { return None };
    let x = matched.inputs[0].around(axis);
    let last = x.shape()[1] as i64 - 1;
    let is_greatest = masks::test(widen(x) - widen(maximum(x, 1)), |gap| gap == 0);
    let holds_distances = |dtype: &DType| dtype.range().is_some_and(|range| range.contains(&last));
    let dtype = [DType::Int8, DType::Int16, DType::Int32].into_iter().find(holds_distances)?;
    let distances =
        matched.emitter.constant(Tensor::from_ints(dtype, &[1, x.shape()[1], 1], (0..=last).rev()));
    Some((last as f64 - widen(maximum(masked(distances, is_greatest), 1))).reshape(&matched.shape))
}
