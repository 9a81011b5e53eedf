//! Reading and writing by index, from slices and from products with one-hot rows.

use emit::Val;
use itertools::Itertools;
use tosa::{DType, Op, Tensor};

use super::arithmetic::{maximum, narrow};
use super::{masks, matmul};
use crate::limits::MOST_SLICES;
use crate::rewrite::Match;

/// The most elements of a one-hot matrix. Its differences take four bytes each.
const MOST_ONE_HOT: usize = 1 << 22;

/// The positions `indices` of `axis`. `None` if that takes too many slices.
pub(super) fn pick<'e>(x: Val<'e>, axis: usize, indices: &[usize]) -> Option<Val<'e>> {
    let mut shape = x.shape();
    shape[axis] = indices.len();
    let step = indices.get(1).and_then(|second| second.checked_sub(indices[0])).unwrap_or(1);
    if step > 0 && indices.iter().tuple_windows().all(|(a, b)| a + step == *b) {
        return Some(x.stride(axis, indices[0], indices.len(), step));
    }
    if let Some(copies) = repeats(indices) {
        let once = pick(x, axis, &indices.iter().copied().step_by(copies).collect_vec())?;
        let [outer, length, inner] = once.around_shape(axis);
        return Some(once.reshape(&[outer * length, 1, inner]).tile(&[1, copies, 1]).reshape(&shape));
    }
    let runs = indices.chunk_by(|a, b| a + 1 == *b).collect_vec();
    let slices = || runs.iter().map(|run| x.slice(axis, run[0], run.len())).collect_vec();
    (runs.len() <= MOST_SLICES).then(|| Val::concat(&slices(), axis))
}

/// How often each index comes in a row, if that is always the same and more than once.
pub(super) fn repeats(indices: &[usize]) -> Option<usize> {
    indices.chunk_by(|a, b| a == b).map(<[_]>::len).all_equal_value().ok().filter(|&copies| copies > 1)
}

/// The mask of where `indices[N,W]` equals each number below `count`, which runs along `axis` of the result.
fn one_hot(indices: Val<'_>, count: usize, axis: usize) -> Option<Val<'_>> {
    if indices.size() * count > MOST_ONE_HOT {
        return None;
    }
    let (mut shape, mut number_shape) = (indices.shape(), vec![1; 3]);
    shape.insert(axis, 1);
    number_shape[axis] = count;
    let numbers = indices.emitter().constant(Tensor::from_ints(DType::Int32, &number_shape, 0..count as i64));
    // Where both operands broadcast, Vela stores zeros of the result's size.
    let numbers = if indices.size() <= MOST_SLICES { numbers.tile(&shape) } else { numbers };
    Some(masks::test(indices.reshape(&shape) - numbers, |gap| gap == 0))
}

/// The row of `rows[N,K,C]` that each row of `hot[N,W,K]` marks, or zeros where it marks none.
fn marked_rows<'e>(hot: Val<'e>, rows: Val<'e>) -> Option<Val<'e>> {
    let [batch, count, channels] = rows.around_shape(1);
    if rows.dtype() != DType::Int8 {
        return matmul::by_elements(hot, rows, 0, |sums| Some(narrow(sums, rows.dtype())));
    }
    let sums = if batch == 1 && rows.as_constant().is_some() {
        matmul::by_convolution(hot, rows.reshape(&[count, channels]).transpose(&[1, 0]), 0)
    } else {
        hot.matmul(rows, [0, 0])
    };
    Some(narrow(sums, DType::Int8).reshape(&[batch, hot.shape()[1], channels]))
}

pub(super) fn gather<'e>(values: Val<'e>, indices: Val<'e>) -> Option<Val<'e>> {
    let count = values.shape()[1];
    let by_slices = indices.as_constant().and_then(|constant| {
        let all = constant.to_ints().into_iter().map(|index| (index as usize).min(count - 1)).collect_vec();
        pick(values, 1, all.chunks(indices.shape()[1]).all_equal_value().ok()?)
    });
    by_slices.or_else(|| marked_rows(one_hot(indices, count, 2)?, values))
}

/// TOSA lets no index come twice, so at most one update falls on each row.
pub(super) fn scatter<'e>(values: Val<'e>, indices: Val<'e>, updates: Val<'e>) -> Option<Val<'e>> {
    let hot = one_hot(indices, values.shape()[1], 1)?;
    let written = maximum(hot, 2);
    Some(masks::select(written, marked_rows(hot, updates)?, values))
}

/// A PAD, as a CONCAT with constants for each axis.
pub(super) fn padded_by_joins<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let Op::ConstShape(amounts) = matched.inputs[1].producer()?.op else { return None };
    Some(amounts.chunks(2).enumerate().fold(matched.inputs[0], |x, (axis, amounts)| {
        let filled = |amount: i64| {
            let mut shape = x.shape();
            shape[axis] = amount as usize;
            (amount > 0).then(|| {
                matched.emitter.constant(Tensor::filled(matched.dtype, &shape, matched.zero_point(2).into()))
            })
        };
        Val::concat(
            &[filled(amounts[0]), Some(x), filled(amounts[1])].into_iter().flatten().collect_vec(),
            axis,
        )
    }))
}

/// A TRANSPOSE without its axes of length 1, or else in parts along its longest axis: at least two, and none longer than `most`.
pub(super) fn transpose_in_parts<'e>(matched: &Match<'e>, most: usize) -> Option<Val<'e>> {
    let Op::Transpose { perms } = &matched.op else { return None };
    let x = matched.inputs[0];
    if matched.shape.len() > 3 && matched.shape.contains(&1) {
        let kept = x.shape().into_iter().positions(|length| length > 1).collect_vec();
        let order = perms.iter().filter_map(|axis| kept.iter().position(|at| at == axis)).collect_vec();
        let squeezed = x.reshape(&kept.iter().map(|&axis| x.shape()[axis]).collect_vec());
        return Some(squeezed.transpose(&order).reshape(&matched.shape));
    }
    let (place, &length) = matched.shape.iter().enumerate().max_by_key(|&(_, length)| length)?;
    let part = length.div_ceil(length.div_ceil(most).max(2));
    let parts = (0..length).step_by(part).map(|start| {
        let mut shape = matched.shape.clone();
        shape[place] = part.min(length - start);
        matched.with_operands(&[x.slice(perms[place], start, shape[place])], &shape)
    });
    Some(Val::concat(&parts.collect_vec(), place))
}
