//! Reductions that the NPU's pooling unit cannot do as they are.

use emit::Val;
use tosa::{DType, NanMode, Op, Tensor};

use super::arithmetic::{masked, widen};
use super::masks;
use crate::limits::{AXIS, BRICK};
use crate::rewrite::Match;

/// A maximum by halves, which overlap where the length is odd.
pub(super) fn pairwise(mut x: Val<'_>, axis: usize) -> Val<'_> {
    while let length @ 2.. = x.shape()[axis] {
        let half = length.div_ceil(2);
        x = x.slice(axis, 0, half).max(x.slice(axis, length - half, half));
    }
    x
}

/// A maximum or a minimum of a long row. A pool works on many channels at once, so along the last axis it has only one
/// at work. Here the row first becomes rows of about a brick, which are reduced to one.
pub(crate) fn in_lanes<'e>(x: Val<'e>, op: &Op) -> Option<Val<'e>> {
    let (mut op, mut shape) = (op.clone(), x.shape());
    let (Op::ReduceMax { axis, .. }
    | Op::ReduceMin { axis, .. }
    | Op::ReduceAny { axis }
    | Op::ReduceAll { axis }) = &mut op
    else {
        return None;
    };
    let [outer, length, 1] = x.around_shape(*axis) else { return None };
    if x.dtype() == DType::Int32 || length < 4 * BRICK {
        return None;
    }
    (shape[*axis], *axis) = (1, 1);
    let divisors = (BRICK / 4..=2 * BRICK).filter(|&lanes| length.is_multiple_of(lanes));
    // An element that comes twice changes no maximum.
    let filled = || {
        let rows = x.reshape(&[outer, length]);
        Val::concat(&[rows, rows.slice(1, 0, length.next_multiple_of(BRICK) - length)], 1)
    };
    let (x, lanes) = divisors
        .min_by_key(|&lanes| lanes.abs_diff(BRICK))
        .map_or_else(|| (filled(), BRICK), |lanes| (x, lanes));
    let folded = x.reshape(&[outer, x.size() / outer / lanes, lanes]).reduce(op.clone(), 1);
    Some(folded.reshape(&[outer, lanes, 1]).reduce(op, 1).reshape(&shape))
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
    let (last, op) = (x.shape()[1] as i64 - 1, Op::ReduceMax { axis: 1, nan_mode: NanMode::Propagate });
    let maximum = |x| in_lanes(x, &op).unwrap_or_else(|| x.reduce(op.clone(), 1));
    let is_greatest = masks::test(widen(x) - widen(maximum(x)), |gap| gap == 0);
    let holds_distances = |dtype: &DType| dtype.range().is_some_and(|range| range.contains(&last));
    let dtype = [DType::Int8, DType::Int16, DType::Int32].into_iter().find(holds_distances)?;
    let distances =
        matched.emitter.constant(Tensor::from_ints(dtype, &[1, x.shape()[1], 1], (0..=last).rev()));
    Some((last as f64 - widen(maximum(masked(distances, is_greatest)))).reshape(&matched.shape))
}
