//! Reshapes, slices, joins, padding and indexing.

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("RESHAPE", reshape),
    row("SQUEEZE", |a| Ok(squeeze(a.input(0)?, a.axes("squeeze_dims", a.input(0)?.rank())?))),
    row("EXPAND_DIMS", |a| Ok(unsqueezed(a.input(0)?, &[a.wrap(a.get(1)?, a.input(0)?.rank() + 1)?]))),
    row("TRANSPOSE", |a| Ok(a.input(0)?.permute(&a.axes(1, a.input(0)?.rank())?.unwrap_or_default()))),
    row("BROADCAST_TO", |a| Ok(a.input(0)?.broadcast_to(&a.get::<Vec<usize>>(1)?))),
    row("TILE", |a| Ok(a.input(0)?.apply(Op::Tile(a.get(1)?)))),
    row("REVERSE_V2", |a| {
        let x = a.input(0)?;
        Ok(a.axes(1, x.rank())?.into_iter().flatten().fold(x, |x, axis| x.apply(Op::Reverse { axis })))
    }),
    row("CONCATENATION", |a| {
        let parts = a.inputs()?;
        Ok(parts[0].concat(&parts[1..], a.axis("axis", 0, parts[0].rank())?))
    }),
    row("PACK", |a| {
        a.ignore(&["count"]);
        let axis = a.axis("axis", 0, a.input(0)?.rank() + 1)?;
        let parts = a.inputs()?.into_iter().map(|part| unsqueezed(part, &[axis])).collect_vec();
        Ok(parts[0].concat(&parts[1..], axis))
    }),
    several("UNPACK", |a| {
        a.ignore(&["count"]);
        let x = a.input(0)?;
        let axis = a.axis("axis", 0, x.rank())?;
        Ok(split(a, x, axis, &vec![1; a.result_count])?
            .into_iter()
            .map(|part| squeezed(part, &[axis]))
            .collect())
    }),
    several("SPLIT", |a| {
        a.ignore(&["num_splits"]);
        let x = a.input(1)?;
        let axis = a.wrap(a.get(0)?, x.rank())?;
        split(a, x, axis, &vec![length(x, axis) / a.result_count.max(1); a.result_count])
    }),
    several("SPLIT_V", uneven_parts),
    row("SLICE", slice),
    row("STRIDED_SLICE", strided_slice),
    row("PAD", |a| pad(a, PadMode::Constant, 0.0)),
    row("PADV2", |a| pad(a, PadMode::Constant, a.or(2, 0.0)?)),
    row("MIRROR_PAD", |a| {
        pad(a, if a.or("mode", false)? { PadMode::Symmetric } else { PadMode::Reflect }, 0.0)
    }),
    row("DEPTH_TO_SPACE", |a| blocks(a, depth_to_space)),
    row("SPACE_TO_DEPTH", |a| blocks(a, space_to_depth)),
    row("SPACE_TO_BATCH_ND", space_to_batch),
    row("BATCH_TO_SPACE_ND", batch_to_space),
];

pub(super) const INDEXING: &[Row] = &[
    row("GATHER", |a| {
        let x = a.input(0)?;
        look_up(a, x, a.axis("axis", 0, x.rank())?, a.input(1)?)
    }),
    row("EMBEDDING_LOOKUP", |a| look_up(a, a.input(1)?, 0, a.input(0)?)),
    row("GATHER_ND", |a| Ok(by_tuples(a, a.input(0)?, a.input(1)?, 0)?.read())),
    row("ONE_HOT", |a| Ok(is_hot(a, a.input(0)?, a.get(1)?, 0)?.select(a.input(2)?, a.input(3)?))),
    row("SHAPE", |a| {
        a.ignore(&["out_type"]);
        lengths(a, &a.input(0)?.shape())
    }),
    row("RANK", |a| Ok(lengths(a, &[a.input(0)?.rank()])?.reshape(&[]))),
    row("FILL", |a| Ok(a.input(1)?.broadcast_to(&a.get::<Vec<usize>>(0)?))),
    row("ZEROS_LIKE", |a| a.input(0).map(|x| filled(x, &x.shape(), 0.0))),
    row("RANGE", range),
];

/// The shape is the second input if that is a list, and else an option. TFLite Micro reads neither, so some files
/// have only the recorded one.
fn reshape<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, option) = (args.input(0)?, args.optional::<Vec<i64>>("new_shape")?);
    let listed = args.optional_input(1).filter(|shape| shape.rank() == 1).map(|_| args.get(1)).transpose()?;
    match (listed.or(option), &args.recorded) {
        (Some(shape), _) => reshaped(args, x, &shape),
        (None, recorded) => Ok(x.reshape(&recorded.as_ref().ok_or_else(|| args.malformed())?.0.shape)),
    }
}

/// One length may be -1, for what is left.
fn uneven_parts<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["num_splits"]);
    let x = args.input(0)?;
    let (axis, given) = (args.wrap(args.get(2)?, x.rank())?, args.get::<Vec<i64>>(1)?);
    let given =
        given.into_iter().map(|size| usize::try_from(size).ok().map(|size| size.min(length(x, axis) + 1)));
    let rest = length(x, axis).saturating_sub(given.clone().flatten().sum());
    split(args, x, axis, &given.map(|size| size.unwrap_or(rest)).collect_vec())
}

fn slice<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, starts, sizes): (_, Vec<usize>, Vec<i64>) = (args.input(0)?, args.get(1)?, args.get(2)?);
    args.require([starts.len(), sizes.len()] == [x.rank(); 2])?;
    let span = |(start, size, whole): (usize, i64, usize)| {
        Span::new(start, size.try_into().unwrap_or(whole.saturating_sub(start)))
    };
    Ok(sliced(x, &itertools::izip!(starts, sizes, x.shape()).map(span).collect_vec()))
}

/// Each entry is a slice, an index, a new axis or an ellipsis, as the bits of the masks say.
fn strided_slice<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (mut x, ends_are_offsets) = (args.input(0)?, args.or("offset", false)?);
    let (starts, ends, steps): (Vec<i64>, Vec<i64>, Vec<i64>) = (args.get(1)?, args.get(2)?, args.get(3)?);
    args.require(starts.len() < 32 && [ends.len(), steps.len()] == [starts.len(); 2])?;
    let mask = |name| args.or::<i64>(name, 0).map(|bits| move |entry: usize| bits >> entry & 1 == 1);
    let (is_open_start, is_open_end) = (mask("begin_mask")?, mask("end_mask")?);
    let (is_ellipsis, is_new, is_index) =
        (mask("ellipsis_mask")?, mask("new_axis_mask")?, mask("shrink_axis_mask")?);

    let mut axis = 0;
    for (entry, start, end, step) in itertools::izip!(0.., starts.clone(), ends, steps) {
        if is_ellipsis(entry) {
            axis = x.rank().saturating_sub((entry + 1..starts.len()).filter(|&later| !is_new(later)).count());
        } else if is_new(entry) {
            (x, axis) = (unsqueezed(x, &[axis]), axis + 1);
        } else {
            let (first, last) = if step < 0 { (i64::MAX, i64::MIN) } else { (0, i64::MAX) };
            let start = if is_open_start(entry) { first } else { start };
            if is_index(entry) {
                x = squeezed(x.slice(axis, Span::new(args.wrap(start, length(x, axis))?, 1)), &[axis]);
                continue;
            }
            let end = if is_open_end(entry) {
                last
            } else if ends_are_offsets {
                start.saturating_add(end)
            } else {
                end
            };
            (x, axis) = (stepped(args, x, axis, [start, end, step])?, axis + 1);
        }
    }
    Ok(x)
}

/// The amounts before and after each of `count` axes.
fn sides(args: &Args<'_, '_>, position: usize, count: usize) -> Result<Vec<[i64; 2]>> {
    let amounts = args.get::<Vec<usize>>(position)?;
    args.require(amounts.len() == 2 * count)?;
    Ok(amounts.as_chunks().0.iter().map(|pair: &[usize; 2]| pair.map(|amount| amount as i64)).collect())
}

fn pad<'b>(args: &Args<'_, 'b>, mode: PadMode, value: f64) -> Result<Val<'b>> {
    let x = args.input(0)?;
    Ok(sides(args, 1, x.rank())?
        .into_iter()
        .enumerate()
        .fold(x, |x, (axis, pair)| padded(x, axis, pair, mode, value)))
}

fn blocks<'b>(args: &Args<'_, 'b>, step: fn(Val<'b>, usize, Blocks) -> Val<'b>) -> Result<Val<'b>> {
    let (x, size) = (args.input(0)?, args.get("block_size")?);
    args.require(x.rank() == 4 && size > 0).map(|()| step(x, size, Blocks::Outer))
}

/// The block's size along each spatial axis, with the padding or the cropping there.
fn batch_blocks(args: &Args<'_, '_>) -> Result<Vec<(usize, [i64; 2])>> {
    let sizes = args.get::<Vec<usize>>(1)?;
    args.require(sizes.len() < args.input(0)?.rank() && !sizes.contains(&0))?;
    sides(args, 2, sizes.len()).map(|sides| sizes.into_iter().zip(sides).collect())
}

/// The last axis goes first, so that the first one's place in the block is the outermost part of the batch.
fn space_to_batch<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    Ok(batch_blocks(args)?.into_iter().enumerate().rev().fold(
        args.input(0)?,
        |x, (spatial, (size, pair))| {
            let (x, axis) = (padded(x, spatial + 1, pair, PadMode::Constant, 0.0), spatial + 1);
            let moved =
                x.reshape(&replacing(x, axis, &[length(x, axis) / size, size])).move_axis(axis + 1, 0);
            moved.reshape(&[&[length(x, 0) * size], moved.shape().get(2..).unwrap_or_default()].concat())
        },
    ))
}

fn batch_to_space<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    Ok(batch_blocks(args)?.into_iter().zip(1..).fold(args.input(0)?, |x, ((size, pair), axis)| {
        let moved = x.reshape(&replacing(x, 0, &[size, length(x, 0) / size])).move_axis(0, axis + 1);
        let mut shape = replacing(x, axis, &[length(x, axis) * size]);
        shape[0] /= size;
        padded(moved.reshape(&shape), axis, pair.map(|amount| -amount), PadMode::Constant, 0.0)
    }))
}

/// TFLite takes no negative indices, so computed ones need no wrapping.
fn look_up<'b>(args: &Args<'_, 'b>, x: Val<'b>, axis: usize, indices: Val<'b>) -> Result<Val<'b>> {
    let indices = if args.known.contains(indices) {
        normalized(args.known, indices, length(x, axis))?
    } else {
        indices
    };
    Ok(gathered(x, axis, indices))
}
