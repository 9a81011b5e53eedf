//! Steps whose arguments ONNX and TFLite give alike.

use graph::compose::{
    Selection, abs, apply, first_place, holds, int_table, length, normalized, pick, replacing, table,
};
use graph::{BinaryOp, Comparison, DType, EmptyRow, Function, Op, Reduction, Span, Val, product};
use itertools::Itertools;

use super::Result;
use super::args::Args;

pub(crate) fn map<'b>(args: &Args<'_, 'b>, function: Function) -> Result<Val<'b>> {
    Ok(args.input(0)?.map(function))
}

pub(crate) fn magnitude<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.input(0).map(abs)
}

/// All inputs, from left to right.
pub(crate) fn fold<'b>(args: &Args<'_, 'b>, op: BinaryOp) -> Result<Val<'b>> {
    args.inputs()?.into_iter().reduce(|x, y| apply(op, x, y)).ok_or_else(|| args.malformed())
}

pub(crate) fn binary<'b>(args: &Args<'_, 'b>, op: BinaryOp) -> Result<Val<'b>> {
    Ok(apply(op, args.input(0)?, args.input(1)?))
}

/// Integers are rounded towards zero.
pub(crate) fn divide<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    binary(args, if args.input(0)?.dtype().is_float() { BinaryOp::Div } else { BinaryOp::TruncDiv })
}

/// The result has the type of the base, whatever that of the exponent is.
pub(crate) fn pow<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y) = (args.input(0)?, args.input(1)?);
    let exponent = (y.size() == 1).then(|| args.known.tensor(y)?.uniform()).flatten();
    Ok(match exponent {
        Some(exponent) if x.dtype().is_float() => graph::compose::power(x, exponent).with_rank(y.rank()),
        _ if x.dtype().is_float() || !y.dtype().is_float() => x.binary(BinaryOp::Pow, y.cast(x.dtype())),
        _ => x.cast(y.dtype()).binary(BinaryOp::Pow, y).cast(x.dtype()),
    })
}

pub(crate) fn compare<'b>(args: &Args<'_, 'b>, comparison: Comparison) -> Result<Val<'b>> {
    Ok(holds(comparison, args.input(0)?, args.input(1)?))
}

pub(crate) fn choose<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    Ok(args.input(0)?.select(args.input(1)?, args.input(2)?))
}

pub(crate) fn softmax(x: Val<'_>, axis: usize, log: bool) -> Val<'_> {
    x.apply(Op::Softmax { axis, log, empty_row: EmptyRow::Nan })
}

/// Without `axes`, which have length 1.
pub(crate) fn squeezed<'b>(x: Val<'b>, axes: &[usize]) -> Val<'b> {
    x.reshape(&(0..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| length(x, axis)).collect_vec())
}

/// Without the given axes or, if none is given, without all of length 1.
pub(crate) fn squeeze(x: Val<'_>, axes: Option<Vec<usize>>) -> Val<'_> {
    let ones = || x.shape().into_iter().positions(|length| length == 1).collect();
    squeezed(x, &axes.filter(|axes| !axes.is_empty()).unwrap_or_else(ones))
}

/// With new axes of length 1, at these places of the result.
pub(crate) fn unsqueezed<'b>(x: Val<'b>, axes: &[usize]) -> Val<'b> {
    let mut lengths = x.shape().into_iter();
    let length = |axis| if axes.contains(&axis) { 1 } else { lengths.next().unwrap_or(1) };
    x.reshape(&(0..x.rank() + axes.len()).map(length).collect_vec())
}

/// In `shape`, of which one length may be -1, for what is left.
pub(crate) fn reshaped<'b>(args: &Args<'_, 'b>, x: Val<'b>, shape: &[i64]) -> Result<Val<'b>> {
    args.require(
        shape.iter().all(|&length| length >= -1) && shape.iter().filter(|&&length| length < 0).count() < 2,
    )?;
    let given = shape.iter().map(|&length| usize::try_from(length).ok()).collect_vec();
    let rest = x.size() / product(&given.iter().copied().flatten().collect_vec()).max(1);
    Ok(x.reshape(&given.into_iter().map(|length| length.unwrap_or(rest)).collect_vec()))
}

/// Python's `x[start:end:step]` along one axis.
pub(crate) fn stepped<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    axis: usize,
    [start, end, step]: [i64; 3],
) -> Result<Val<'b>> {
    args.require(step != 0)?;
    let (length, back) = (length(x, axis) as i64, i64::from(step < 0));
    let [start, end] =
        [start, end].map(|at| (if at < 0 { at + length } else { at }).clamp(-back, length - back));
    let stride = step.unsigned_abs().min(length.max(1) as u64) as usize;
    let count = (((end - start) * step.signum()).max(0) as usize).div_ceil(stride);
    let first =
        (start.max(0) as usize).saturating_sub(if step < 0 { count.saturating_sub(1) * stride } else { 0 });
    let picked = x.slice(axis, Span { start: first, length: count, step: stride });
    Ok(if step < 0 { picked.apply(Op::Reverse { axis }) } else { picked })
}

/// Consecutive parts of `x` along `axis`.
pub(crate) fn split<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    axis: usize,
    lengths: &[usize],
) -> Result<Vec<Val<'b>>> {
    args.require(lengths.iter().sum::<usize>() == length(x, axis))?;
    graph::compose::repeats(args.builder, lengths.len())?;
    let starts = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)));
    Ok(starts.zip(lengths).map(|(start, &length)| x.slice(axis, Span::new(start, length))).collect())
}

/// The slices along `axis` at each of `indices`, whose axes take its place.
pub(crate) fn gathered<'b>(x: Val<'b>, axis: usize, indices: Val<'b>) -> Val<'b> {
    pick(x, axis, indices).reshape(&replacing(x, axis, &indices.shape()))
}

/// What the tuples along the last axis of `indices` pick from `x`. The two share their first `batch` axes.
pub(crate) fn by_tuples<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    indices: Val<'b>,
    batch: usize,
) -> Result<Selection<'b>> {
    let [ref outer @ .., width] = indices.shape()[..] else { return Err(args.malformed()) };
    args.require(batch + width <= x.rank() && outer.get(..batch) == x.shape().get(..batch))?;
    let own =
        |axis| graph::compose::places_along(indices.slice(outer.len(), Span::new(0, 1)).reshape(outer), axis);
    let given = |at| {
        let column = indices.slice(outer.len(), Span::new(at, 1)).reshape(outer);
        normalized(args.known, column, length(x, batch + at))
    };
    let per_axis = (0..batch).map(own).chain((0..width).map(given));
    Selection::new(x, per_axis.map_ok(Some).try_collect()?)
}

/// The place of the first or the last extreme along `axis`, which keeps length 1.
pub(crate) fn place_of(x: Val<'_>, axis: usize, extreme: Reduction, last: bool) -> Val<'_> {
    if last {
        (length(x, axis) as f64 - 1.0) - first_place(x.apply(Op::Reverse { axis }), axis, extreme)
    } else {
        first_place(x, axis, extreme)
    }
}

/// Integers have a mean too, which is rounded towards zero.
pub(crate) fn reduced<'b>(x: Val<'b>, reduction: Reduction, axes: &[usize]) -> Val<'b> {
    match reduction {
        _ if axes.is_empty() => x,
        Reduction::Mean if x.dtype().is_integer() => {
            let count = product(&axes.iter().map(|&axis| length(x, axis)).collect_vec());
            x.cast(DType::I64)
                .reduce(Reduction::Sum, axes)
                .binary(BinaryOp::TruncDiv, count as f64)
                .cast(x.dtype())
        }
        _ => x.reduce(reduction, axes),
    }
}

/// Along the axis that the second input names, and as the attributes `reverse` and `exclusive` say.
pub(crate) fn running<'b>(args: &Args<'_, 'b>, reduction: Reduction) -> Result<Val<'b>> {
    let (x, reverse) = (args.input(0)?, args.or("reverse", false)?);
    let axis = args.wrap(args.get(1)?, x.rank())?;
    let turned = |x: Val<'b>| if reverse { x.apply(Op::Reverse { axis }) } else { x };
    let neutral = f64::from(reduction == Reduction::Product);
    let shifted = turned(x).pad(axis, [args.or("exclusive", false)?.into(), 0], neutral);
    Ok(turned(shifted.slice(axis, Span::new(0, length(x, axis))).apply(Op::Scan { reduction, axis })))
}

/// From the first input up to the second, in steps of the third.
pub(crate) fn range<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (start, end, step): (f64, f64, f64) = (args.get(0)?, args.get(1)?, args.get(2)?);
    args.require(step != 0.0)?;
    let count = ((end - start) / step).ceil() as usize;
    table(args.builder, args.input(0)?.dtype(), &[count], |at| start + at as f64 * step)
}

/// Whether each index is each of `depth` places along a new axis, which the attribute `axis` names.
pub(crate) fn is_hot<'b>(
    args: &Args<'_, 'b>,
    indices: Val<'b>,
    depth: usize,
    default_axis: i64,
) -> Result<Val<'b>> {
    let (axis, rank) = (args.axis("axis", default_axis, indices.rank() + 1)?, indices.rank() + 1);
    let places = int_table(args.builder, &graph::compose::along(axis, depth, rank), |at| at as i64)?;
    Ok(unsqueezed(indices.cast(DType::I64), &[axis]).compare(Comparison::Eq, places))
}

pub(crate) fn lengths<'b>(args: &Args<'_, 'b>, shape: &[usize]) -> Result<Val<'b>> {
    int_table(args.builder, &[shape.len()], |axis| shape[axis] as i64)
}
