//! Reshapes, slices, joins and padding.

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("Identity", |a| a.input(0)),
    row("Reshape", reshape),
    row("Flatten", flatten),
    row("Squeeze", |a| Ok(squeeze(a.input(0)?, a.axes((1, "axes"), a.input(0)?.rank())?))),
    row("Unsqueeze", |a| {
        let (x, added) = (a.input(0)?, a.get::<Vec<i64>>((1, "axes"))?.len());
        a.require(added <= crate::limits::MAX_RANK)?;
        Ok(unsqueezed(x, &a.axes((1, "axes"), x.rank() + added)?.unwrap_or_default()))
    }),
    row("Transpose", |a| {
        let x = a.input(0)?;
        Ok(x.permute(&a.axes("perm", x.rank())?.unwrap_or((0..x.rank()).rev().collect())))
    }),
    row("Expand", |a| {
        let x = a.input(0)?;
        Ok(x.broadcast_to(&broadcast([x.shape(), a.get(1)?])))
    }),
    row("Tile", |a| Ok(a.input(0)?.apply(Op::Tile(a.get(1)?)))),
    row("Concat", |a| {
        let parts = a.inputs()?;
        Ok(parts[0].concat(&parts[1..], a.wrap(a.get("axis")?, parts[0].rank())?))
    }),
    several("Split", parts),
    row("Slice", slice),
    row("Pad", pad),
    row("Trilu", |a| {
        let x = a.input(0)?;
        let matrix = *x.shape().last_chunk().ok_or_else(|| a.malformed())?;
        Ok(band(a.builder, matrix, if a.or("upper", true)? { Ge } else { Le }, a.or(1, 0)?)?.select(x, 0.0))
    }),
    row("DepthToSpace", |a| blocks(a, depth_to_space)),
    row("SpaceToDepth", |a| blocks(a, space_to_depth)),
    several("SplitToSequence", sequence),
    several("SequenceConstruct", |a| a.inputs()),
    row("SequenceAt", |a| {
        let count = a.inputs()?.len() - 1;
        a.input(a.wrap(a.get(count)?, count)?)
    }),
    row("ConcatFromSequence", |a| {
        let (items, stacks) = (a.inputs()?, a.or("new_axis", false)?);
        let axis = a.wrap(a.get("axis")?, items[0].rank() + usize::from(stacks))?;
        let parts =
            items.into_iter().map(|item| if stacks { unsqueezed(item, &[axis]) } else { item }).collect_vec();
        Ok(parts[0].concat(&parts[1..], axis))
    }),
];

/// A length of 0 is the input's own, unless the attribute `allowzero` is set.
fn reshape<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, copies) = (args.input(0)?, !args.or("allowzero", false)?);
    let own = |(axis, given)| if copies && given == 0 { length(x, axis) as i64 } else { given };
    reshaped(args, x, &args.get::<Vec<i64>>(1)?.into_iter().enumerate().map(own).collect_vec())
}

fn flatten<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, axis) = (args.input(0)?, args.or("axis", 1)?);
    let (axis, shape) =
        (if axis == x.rank() as i64 { x.rank() } else { args.wrap(axis, x.rank())? }, x.shape());
    Ok(x.reshape(&[product(&shape[..axis]), product(&shape[axis..])]))
}

/// The lengths of `count` parts of `size`, of which the last may be shorter.
fn chunks(whole: usize, size: usize, count: usize) -> Vec<usize> {
    (0..count).map(|part| whole.saturating_sub(part * size).min(size)).collect()
}

fn parts<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let (x, count) =
        (args.input(0)?, repeats(args.builder, args.or("num_outputs", args.result_count)?.max(1))?);
    let axis = args.axis("axis", 0, x.rank())?;
    let even = chunks(length(x, axis), length(x, axis).div_ceil(count), count);
    split(args, x, axis, &args.or((1, "split"), even)?)
}

fn sequence<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let (x, sizes) = (args.input(0)?, args.optional_input(1));
    let (axis, keeps) = (args.axis("axis", 0, x.rank())?, args.or("keepdims", true)? || sizes.is_some());
    let lengths = if sizes.is_some_and(|sizes| sizes.rank() > 0) {
        args.get(1)?
    } else {
        let size = args.or::<usize>(1, 1)?.max(1);
        chunks(length(x, axis), size, repeats(args.builder, length(x, axis).div_ceil(size))?)
    };
    Ok(split(args, x, axis, &lengths)?
        .into_iter()
        .map(|part| if keeps { part } else { squeezed(part, &[axis]) })
        .collect())
}

fn slice<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, starts, ends): (_, Vec<i64>, Vec<i64>) =
        (args.input(0)?, args.get((1, "starts"))?, args.get((2, "ends"))?);
    let axes = args.axes((3, "axes"), x.rank())?.unwrap_or((0..starts.len().min(x.rank())).collect());
    let steps = args.or(4, vec![1; starts.len()])?;
    args.require([ends.len(), axes.len(), steps.len()] == [starts.len(); 3])?;
    itertools::izip!(axes, starts, ends, steps)
        .try_fold(x, |x, (axis, start, end, step)| stepped(args, x, axis, [start, end, step]))
}

fn pad<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, amounts) = (args.input(0)?, args.get::<Vec<i64>>((1, "pads"))?);
    let value = args.or::<Vec<f64>>((2, "value"), Vec::new())?.first().copied().unwrap_or(0.0);
    let axes = args.axes(3, x.rank())?.unwrap_or((0..x.rank()).collect());
    args.require(amounts.len() == 2 * axes.len())?;
    let mode = match &*args.or("mode", "constant".to_owned())? {
        "constant" => PadMode::Constant,
        "reflect" => PadMode::Reflect,
        "edge" => PadMode::Replicate,
        "wrap" => PadMode::Circular,
        _ => return Err(args.malformed()),
    };
    let sides = itertools::izip!(&axes, &amounts, &amounts[axes.len()..]);
    // A negative amount may crop a constant that the other side adds, but what is copied is cropped first.
    let order = if mode == PadMode::Constant { [i64::max, i64::min] } else { [i64::min, i64::max] };
    Ok(sides.fold(x, |x, (&axis, &before, &after)| {
        order.iter().fold(x, |x, part| padded(x, axis, [part(before, 0), part(after, 0)], mode, value))
    }))
}

fn blocks<'b>(args: &Args<'_, 'b>, step: fn(Val<'b>, usize, Blocks) -> Val<'b>) -> Result<Val<'b>> {
    let (x, size) = (args.input(0)?, args.get("blocksize")?);
    args.require(x.rank() == 4 && size > 0)?;
    let order = match &*args.or("mode", "DCR".to_owned())? {
        "DCR" => Blocks::Outer,
        "CRD" => Blocks::Inner,
        _ => return Err(args.malformed()),
    };
    Ok(channels_last(x, 2, |x| step(x, size, order)))
}
