//! Views, copies and casts. A view is one chain of movements, so that writes can pass through it.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("view _unsafe_view view_as squeeze unsqueeze unflatten", reshape).view(),
    row("reshape reshape_as flatten ravel", reshape).view_if_possible(),
    several("atleast_1d atleast_2d atleast_3d", at_least).view(),
    row("view.dtype", reinterpret).view(),
    row("resize resize_as", resize).view(),
    row("alias detach lift_fresh positive real conj resolve_conj resolve_neg", |a| a.input()).view(),
    row("contiguous to type_as", convert).view_if_possible(),
    row(
        "clone _to_copy conj_physical prims::convert_element_type \
         dim_order_ops::_to_dim_order_copy dim_order_ops::_clone_dim_order",
        convert,
    ),
    row("expand expand_as broadcast_to", expand).view(),
    several("broadcast_tensors", |a| {
        let shape = a.shape()?;
        Ok(a.get::<Vec<Val<'_>>>("tensors")?.iter().map(|x| x.broadcast_to(&shape)).collect())
    })
    .view(),
    row("permute", |a| a.input().and_then(|x| Ok(x.permute(&a.axes("dims", x.rank())?)))).view(),
    row("transpose swapaxes swapdims", exchange).view(),
    row("t mT mH adjoint matrix_H", |a| a.input().map(transposed)).view(),
    row("numpy_T", |a| a.input().map(|x| x.permute(&(0..x.rank()).rev().collect_vec()))).view(),
    row("movedim moveaxis", move_axes).view(),
    row("select", select).view(),
    row("slice", slice).view(),
    row("narrow", narrow).view(),
    several("split split_with_sizes chunk unsafe_split unsafe_split_with_sizes unsafe_chunk", split).view(),
    several("tensor_split", |a| split_at(a, a.axis("dim", 0, a.input()?.rank())?)).view(),
    several("vsplit", |a| split_at(a, 0)).view(),
    several("hsplit", |a| split_at(a, usize::from(a.input()?.rank() > 1))).view(),
    several("dsplit", |a| split_at(a, 2)).view(),
    several("unbind", unbind).view(),
    row("diagonal", |a| diagonal_of(a, [0, 1])).view(),
    row("linalg_diagonal", |a| diagonal_of(a, [-2, -1])).view(),
    row("unfold", unfold).view(),
    row("as_strided", as_strided).view(),
];

fn reshape<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["size", "sizes", "shape", "other", "dim", "start_dim", "end_dim"]);
    Ok(args.input()?.reshape(&args.shape()?))
}

fn at_least<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let tensors = args.get::<Vec<Val<'b>>>("self")?;
    tensors.iter().enumerate().map(|(result, x)| Ok(x.reshape(&args.result_shape(result)?))).collect()
}

fn reinterpret<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    match (x.dtype(), args.result_dtype()) {
        (from, to) if from == to => Ok(x),
        (DType::U8 | DType::I8 | DType::Bool, to @ (DType::U8 | DType::I8)) => Ok(x.cast(to)),
        _ => Err(args
            .refuse("reads a tensor's bits as another type, which TOSA cannot")
            .help("convert values with `to`")),
    }
}

fn resize<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["size", "the_template"]);
    let shape = args.shape()?;
    strided(args, args.input()?, &shape, &row_major(&shape), None)
}

fn convert<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["other"]);
    args.set_copies(args.or("copy", false)?);
    args.cast("self", args.result_dtype())
}

fn expand<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["size", "other", "implicit"]);
    Ok(args.input()?.broadcast_to(&args.shape()?))
}

fn exchange<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    let axis = |names| args.wrap(args.get(args.either(names))?, x.rank());
    Ok(transpose(x, axis(&["dim0", "axis0"])?, axis(&["dim1", "axis1"])?))
}

fn move_axes<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    let (sources, destinations) = (args.axes("source", x.rank())?, args.axes("destination", x.rank())?);
    let mut others = (0..x.rank()).filter(|axis| !sources.contains(axis));
    let moved = |axis| destinations.iter().position(|&to| to == axis).and_then(|at| sources.get(at).copied());
    Ok(x.permute(&(0..x.rank()).filter_map(|axis| moved(axis).or_else(|| others.next())).collect_vec()))
}

/// `count` elements, `step` apart, from the argument `name`: a position that may be computed at run time.
fn starting_at<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    axis: usize,
    name: &str,
    count: usize,
    step: usize,
) -> Result<Val<'b>> {
    let length = length(x, axis);
    if args.is_computed(name) {
        let offsets = args.ints(&along(axis, count, x.rank()), |at| (at * step) as i64)?;
        return Ok(x.gather(axis, wrapped(args.cast(name, DType::I64)?.reshape(&[]), length) + offsets));
    }
    Ok(x.slice(axis, Span { start: position(args.or(name, 0)?, length), length: count, step }))
}

/// A bound of a slice of an axis of `length`, as Python reads it.
fn position(bound: i64, length: usize) -> usize {
    if bound < 0 { length.saturating_sub(bound.unsigned_abs() as usize) } else { length.min(bound as usize) }
}

pub(super) fn select<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    let axis = args.axis("dim", 0, x.rank())?;
    Ok(starting_at(args, x, axis, "index", 1, 1)?.reshape(&replacing(x, axis, &[])))
}

pub(super) fn slice<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    let (axis, step) = (args.axis("dim", 0, x.rank())?, args.or::<usize>("step", 1)?);
    let count = if args.is_computed("start") || args.is_computed("end") {
        // Only the recorded size of the part can tell where it ends.
        args.ignore(&["end"]);
        let part =
            args.optional::<Val<'b>>("src")?.map_or_else(|| args.shape(), |source| Ok(source.shape()))?;
        *part.get(axis).ok_or_else(|| args.malformed())?
    } else {
        let [start, end] =
            [args.or("start", 0)?, args.or("end", i64::MAX)?].map(|bound| position(bound, length(x, axis)));
        end.saturating_sub(start).div_ceil(step.max(1))
    };
    starting_at(args, x, axis, "start", count, step)
}

fn narrow<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    starting_at(args, x, args.axis("dim", 0, x.rank())?, "start", args.get("length")?, 1)
}

/// A slice along `axis` for each result, of its recorded length. One that `starts` omits follows the last.
fn pieces<'b>(args: &Args<'_, 'b>, axis: usize, starts: &[usize]) -> Result<Vec<Val<'b>>> {
    let (x, mut end) = (args.input()?, 0);
    let piece = |result| {
        let length = *args.result_shape(result)?.get(axis).ok_or_else(|| args.malformed())?;
        let start = starts.get(result).copied().unwrap_or(end);
        end = start + length;
        Ok(x.slice(axis, Span::new(start, length)))
    };
    (0..args.result_count()).map(piece).collect()
}

fn split<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["split_size", "split_sizes", "chunks"]);
    pieces(args, args.axis("dim", 0, args.input()?.rank())?, &[])
}

/// Into a number of sections, or at places that may come in any order.
fn split_at<'b>(args: &Args<'_, 'b>, axis: usize) -> Result<Vec<Val<'b>>> {
    args.ignore(&["sections"]);
    let length = length(args.input()?, axis);
    let places = match args.optional::<Tensor>("tensor_indices_or_sections")? {
        Some(places) if !places.shape().is_empty() => places.values().map(|place| place as i64).collect(),
        _ => args.or("indices", Vec::new())?,
    };
    let starts = places.into_iter().map(|place| position(place, length));
    pieces(args, axis, &std::iter::once(0).chain(starts).collect_vec())
}

fn unbind<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let x = args.input()?;
    let axis = args.axis("dim", 0, x.rank())?;
    Ok((0..args.result_count())
        .map(|at| x.slice(axis, Span::new(at, 1)).reshape(&replacing(x, axis, &[])))
        .collect())
}

/// The axes `dim1` and `dim2` of a tensor of `rank`.
pub(super) fn matrix_axes(args: &Args<'_, '_>, defaults: [i64; 2], rank: usize) -> Result<[usize; 2]> {
    Ok([args.axis("dim1", defaults[0], rank)?, args.axis("dim2", defaults[1], rank)?])
}

pub(super) fn diagonal_of<'b>(args: &Args<'_, 'b>, default_axes: [i64; 2]) -> Result<Val<'b>> {
    let x = args.input()?;
    Ok(diagonal(x, args.or("offset", 0)?, matrix_axes(args, default_axes, x.rank())?))
}

fn unfold<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?.with_rank(1);
    let (axis, size) = (args.axis("dimension", 0, x.rank())?, args.get("size")?);
    let step: usize = args.get("step")?;
    let count = length(x, axis)
        .checked_sub(size)
        .and_then(|room| room.checked_div(step))
        .ok_or_else(|| args.malformed())?
        + 1;
    let places = (0..args.table_size(&[count, size])?).map(|at| at / size * step + at % size).collect_vec();
    let windows = take(x, axis, &places).reshape(&replacing(x, axis, &[count, size]));
    Ok(windows.move_axis(axis + 1, x.rank()).reshape(&args.shape()?))
}

pub(super) fn as_strided<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (shape, strides): (Vec<usize>, Vec<usize>) = (args.get("size")?, args.get("stride")?);
    strided(args, args.input()?, &shape, &strides, args.optional("storage_offset")?)
}

fn row_major(shape: &[usize]) -> Vec<usize> {
    (0..shape.len()).map(|axis| product(&shape[axis + 1..])).collect()
}

/// The elements of `x` that lie where `shape`, `strides` and `offset` point in its storage.
fn strided<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    shape: &[usize],
    strides: &[usize],
    offset: Option<usize>,
) -> Result<Val<'b>> {
    let addresses = |shape: &[usize], strides: &[usize], offset: usize| {
        let axes =
            itertools::izip!(shape.iter().copied(), strides.iter().copied(), row_major(shape)).collect_vec();
        let address = move |at: usize| {
            axes.iter().fold(offset, |sum, (length, stride, inner)| {
                sum.saturating_add(stride.saturating_mul(at / inner % length))
            })
        };
        args.table_size(shape).map(|size| (0..size).map(address))
    };
    let layout = args.layout;
    let own: std::collections::HashMap<_, _> =
        addresses(&x.shape(), &layout.strides, layout.offset)?.zip(0..).collect();
    let places =
        addresses(shape, strides, offset.unwrap_or(layout.offset))?.map(|address| own.get(&address).copied());
    let places: Vec<usize> = places.collect::<Option<_>>().ok_or_else(|| {
        args.refuse("reads memory outside its tensor").help("apply it to the tensor that owns the memory")
    })?;
    let is_reshape = places.iter().copied().eq(0..x.size());
    Ok(if is_reshape { x } else { take(x.reshape(&[x.size()]), 0, &places) }.reshape(shape))
}
