//! Writing elements by index, slice or mask.

use super::gather::{is_mask, selection};
use super::prelude::*;
use super::view;
use crate::torch::memory::write_through;

pub(super) const ROWS: &[Row] = &[
    row("copy", |a| {
        Ok(without_leading_ones(a.cast("src", a.result_dtype())?).broadcast_to(&a.input()?.shape()))
    }),
    row("index_put _unsafe_index_put", index_put),
    row("scatter scatter_reduce", |a| scatter_elements(a, combination(a)?)),
    row("scatter_add", |a| scatter_elements(a, Some(Reduction::Sum))),
    row("index_copy index_fill index_reduce", |a| scatter_slices(a, combination(a)?)),
    row("index_add", |a| scatter_slices(a, Some(Reduction::Sum))),
    row("put", put),
    row("masked_scatter", masked_scatter),
    row("select_scatter", |a| into_view(a, view::select(a)?)),
    row("slice_scatter", |a| into_view(a, view::slice(a)?)),
    row("diagonal_scatter", |a| into_view(a, view::diagonal_of(a, [0, 1])?)),
    row("as_strided_scatter", |a| into_view(a, view::as_strided(a)?)),
    row("fill_diagonal", fill_diagonal),
    row("diag_embed", diag_embed),
    row("diag", |a| {
        if a.input()?.rank() == 2 {
            Ok(diagonal(a.input()?, a.or("diagonal", 0)?, [0, 1]))
        } else {
            diag_embed(a)
        }
    }),
    row("diagflat", |a| a.input().and_then(|x| embed(a, x.reshape(&[x.size()])))),
];

/// The input with the argument `src` written to a view of it.
fn into_view<'b>(args: &Args<'_, 'b>, view: Val<'b>) -> Result<Val<'b>> {
    let source = args.cast("src", view.dtype())?.broadcast_to(&view.shape());
    Ok(write_through(args.input()?, view, source))
}

fn fill_diagonal<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    let (shape, wraps) = (x.shape(), args.or("wrap", false)?);
    let step: usize = (0..x.rank()).map(|axis| product(&shape[axis + 1..])).sum();
    let side = shape.iter().copied().min().unwrap_or(0);
    let on_diagonal = args.table(DType::Bool, &shape, |at| {
        (at % step.max(1) == 0 && (wraps || at / step.max(1) < side)).into()
    })?;
    Ok(on_diagonal.select(args.cast("fill_value", x.dtype())?, x))
}

fn diag_embed<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    embed(args, args.input()?)
}

/// Zeros, with the last axis of `x` on a diagonal.
fn embed<'b>(args: &Args<'_, 'b>, x: Val<'b>) -> Result<Val<'b>> {
    let zeros = args.full(0.0)?;
    let offset = args.or(args.either(&["offset", "diagonal"]), 0)?;
    let view = diagonal(zeros, offset, view::matrix_axes(args, [-2, -1], zeros.rank())?);
    Ok(write_through(zeros, view, x.reshape(&view.shape())))
}

fn index_put<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    let (values, accumulate) = (args.cast("values", x.dtype())?, args.or("accumulate", false)?);
    let indices: Vec<Option<Val<'b>>> = args.get("indices")?;
    let given = indices.iter().enumerate().filter_map(|(axis, index)| Some((axis, (*index)?)));
    if let Ok((first, mask)) = given.exactly_one()
        && is_mask(mask)
        && let Some(trailing) = x.rank().checked_sub(first + mask.rank())
        && without_leading_ones(values).rank() <= trailing
    {
        // Every place of the mask gets the same values, so their number does not matter.
        let (mask, values) = (
            mask.cast(DType::Bool).reshape(&[mask.shape(), vec![1; trailing]].concat()),
            without_leading_ones(values),
        );
        return Ok(mask.select(if accumulate { apply(BinaryOp::Add, x, values) } else { values }, x));
    }
    Ok(selection(args, indices)?.write(values, accumulate))
}

fn put<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let flat = |name| args.get::<Val<'b>>(name).map(|part| part.reshape(&[part.size()]));
    let x = flat("self")?;
    let places = normalized(args.known, flat("index")?, x.size())?;
    Ok(scatter(x, 0, places, flat("source")?, args.or("accumulate", false)?).reshape(&args.shape()?))
}

/// How the argument `reduce` combines an element with those written to it; `None` if they replace it.
fn combination(args: &Args<'_, '_>) -> Result<Option<Reduction>> {
    Ok(Some(match args.optional::<String>("reduce")?.as_deref() {
        None => return Ok(None),
        Some("add" | "sum") => Reduction::Sum,
        Some("multiply" | "prod") => Reduction::Product,
        Some("mean") => Reduction::Mean,
        Some("amax") => Reduction::Max,
        Some("amin") => Reduction::Min,
        Some(_) => return Err(args.malformed()),
    }))
}

/// With an index for each element. The index may be smaller than the input and than the source.
fn scatter_elements<'b>(args: &Args<'_, 'b>, combination: Option<Reduction>) -> Result<Val<'b>> {
    let (x, index) = (args.input()?.with_rank(1), args.get::<Val<'b>>("index")?.with_rank(1));
    let axis = args.axis("dim", 0, x.rank())?;
    let source = args.cast(args.either(&["src", "value"]), x.dtype())?;
    let used = index.shape().into_iter().map(|length| Span::new(0, length)).collect_vec();
    args.ignore(&["include_self"]);
    if index.size() == 0 {
        return args.input();
    }
    let updates =
        if source.rank() == 0 { source.broadcast_to(&index.shape()) } else { sliced(source, &used) };
    let spans = reach(x, axis, index);
    let written = combine(args, sliced(x, &spans), axis, index, updates, combination)?;
    Ok(update_slice(x, &spans, written).reshape(&args.shape()?))
}

/// With an index for each slice along an axis.
fn scatter_slices<'b>(args: &Args<'_, 'b>, combination: Option<Reduction>) -> Result<Val<'b>> {
    let (x, index) = (args.input()?.with_rank(1), args.get::<Val<'b>>("index")?);
    let axis = args.axis("dim", 0, x.rank())?;
    // Of these operators only `index_fill` takes negative indices.
    let index = if args.has("value") { normalized(args.known, index, length(x, axis))? } else { index };
    let source = scaled(args.cast(args.either(&["source", "value"]), x.dtype())?, args.or("alpha", 1.0)?);
    let updates = source.broadcast_to(&replacing(x, axis, &[index.size()]));
    let index = index.reshape(&along(axis, index.size(), x.rank()));
    Ok(combine(args, x, axis, index, updates, combination)?.reshape(&args.shape()?))
}

fn combine<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    axis: usize,
    index: Val<'b>,
    updates: Val<'b>,
    combination: Option<Reduction>,
) -> Result<Val<'b>> {
    match combination {
        Some(reduction) => scatter_reduce(x, axis, index, updates, reduction, args.or("include_self", true)?),
        None => Ok(scatter(x, axis, index, updates, false)),
    }
}

/// The mask's true places take the source's elements in turn.
fn masked_scatter<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (shape, source) = (args.shape()?, args.operand("source")?);
    let mask = args.cast("mask", DType::Bool)?.broadcast_to(&shape);
    let seen =
        mask.reshape(&[mask.size()]).cast(DType::I32).apply(Op::Scan { reduction: Reduction::Sum, axis: 0 });
    let taken = source.reshape(&[source.size()]).pad(0, [1, 0], 0.0).gather(0, seen);
    Ok(mask.select(taken.reshape(&shape), args.operand("self")?))
}
