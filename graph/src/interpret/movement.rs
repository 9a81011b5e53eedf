//! The operators that move elements and compute nothing.

use super::element::Element;
use super::error::EvalError;
use super::strides::{copy_strided, for_each_run, strides};
use crate::{Span, Tensor};

pub(super) fn permute<T: Copy>(data: &[T], shape: &[usize], order: &[usize]) -> Vec<T> {
    let reordered = |entries: &[usize]| order.iter().map(|&axis| entries[axis]).collect::<Vec<_>>();
    copy_strided(data, &reordered(shape), &reordered(&strides(shape)))
}

pub(super) fn slice<T: Copy>(data: &[T], shape: &[usize], spans: &[Span]) -> Vec<T> {
    let axes = || spans.iter().zip(strides(shape));
    let start: usize = axes().map(|(span, stride)| span.start * stride).sum();
    // The step of a single position can be any number, even one that overflows.
    let step = |span: &Span| if span.length > 1 { span.step } else { 0 };
    let (lengths, steps): (Vec<_>, Vec<_>) =
        axes().map(|(span, stride)| (span.length, step(span) * stride)).unzip();
    copy_strided(&data[start..], &lengths, &steps)
}

/// Each part is cut into `blocks` pieces, one for each position before the axis.
pub(super) fn concat<T: Copy>(parts: &[&[T]], blocks: usize) -> Vec<T> {
    let mut joined = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for (block, part) in itertools::iproduct!(0..blocks, parts) {
        let length = part.len() / blocks;
        joined.extend_from_slice(&part[block * length..][..length]);
    }
    joined
}

pub(super) fn pad<T: Copy>(
    data: &[T],
    shape: &[usize],
    amounts: &[[usize; 2]],
    filler: T,
    padded_shape: &[usize],
) -> Vec<T> {
    let (size, padded_strides) = (padded_shape.iter().product(), strides(padded_shape));
    let start: usize = amounts.iter().zip(&padded_strides).map(|([before, _], stride)| before * stride).sum();
    // The runs ascend, so the filler goes into the gaps between them, and each element is written once.
    let mut padded = Vec::with_capacity(size);
    let mut append = |at: usize, elements: &[T]| {
        padded.resize(start + at, filler);
        padded.extend_from_slice(elements);
    };
    for_each_run(shape, [&strides(shape), &padded_strides], |run| match (run.starts, run.steps) {
        ([from, to], [1, 1]) => append(to, &data[from..][..run.length]),
        _ => run.places().for_each(|[from, to]| append(to, &data[from..=from])),
    });
    padded.resize(size, filler);
    padded
}

pub(super) fn tile<T: Copy>(data: &[T], shape: &[usize], copies: &[usize]) -> Vec<T> {
    let lengths: Vec<_> = itertools::interleave(copies, shape).copied().collect();
    let steps: Vec<_> = strides(shape).into_iter().flat_map(|stride| [0, stride]).collect();
    copy_strided(data, &lengths, &steps)
}

pub(super) fn reverse<T: Copy>(data: &[T], shape: &[usize], axis: usize) -> Vec<T> {
    let inner = shape[axis + 1..].iter().product::<usize>();
    data.chunks(shape[axis] * inner).flat_map(|block| block.rchunks(inner)).flatten().copied().collect()
}

/// The places that a gather reads in a tensor of this shape, in the order of its result.
pub(super) fn places(shape: &[usize], indices: &Tensor, axis: usize) -> Result<Vec<usize>, EvalError> {
    let (picks, length) = (i64::data(indices), shape[axis]);
    if let Some(&index) = picks.iter().find(|&&index| !(0..length as i64).contains(&index)) {
        return Err(EvalError::IndexOutOfRange { index, length });
    }
    let mut result_shape = shape.to_vec();
    result_shape[axis] = indices.shape()[axis];
    let mut others = strides(shape);
    let stride = std::mem::take(&mut others[axis]);
    let mut places = Vec::with_capacity(result_shape.iter().product());
    for_each_run(&result_shape, [&others, &strides(indices.shape())], |run| {
        places.extend(run.places().map(|[start, pick]| start + picks[pick] as usize * stride));
    });
    Ok(places)
}

pub(super) fn scatter<T: Element>(data: &[T], places: &[usize], updates: &[T], accumulate: bool) -> Vec<T> {
    let mut result = data.to_vec();
    for (&place, &update) in places.iter().zip(updates) {
        result[place] = if accumulate { result[place].plus(update) } else { update };
    }
    result
}
