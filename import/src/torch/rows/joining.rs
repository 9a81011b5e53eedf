//! Joining, repeating and reordering tensors.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("cat concat concatenate", |a| join(a, a.or("dim", 0)?, |x| x)),
    row("stack", stack),
    row("vstack row_stack", |a| join(a, 0, |x| x.with_rank(2))),
    row("hstack", |a| join(a, i64::from(a.shape()?.len() > 1), |x| x.with_rank(1))),
    row("dstack", |a| {
        join(a, 2, |x| if x.rank() < 3 { x.reshape(&[x.with_rank(2).shape(), vec![1]].concat()) } else { x })
    }),
    row("column_stack", |a| join(a, 1, |x| if x.rank() < 2 { x.reshape(&[x.size(), 1]) } else { x })),
    row("pad_sequence", pad_sequence),
    row("block_diag", block_diagonal),
    several("meshgrid", |a| grids(a, &a.shape()?, a.or("indexing", String::new())? == "xy")).view(),
    row("cartesian_prod", cartesian_product),
    row("repeat tile", repeat),
    row("repeat_interleave", repeat_interleave),
    row("flip", |a| a.input().and_then(|x| Ok(flip(x, &a.axes("dims", x.rank())?)))),
    row("flipud", |a| Ok(flip(a.input()?, &[0]))),
    row("fliplr", |a| Ok(flip(a.input()?, &[1]))),
    row("rot90", rotate),
    row("roll", roll),
    row("pixel_shuffle", pixel_shuffle),
    row("pixel_unshuffle", pixel_unshuffle),
    row("channel_shuffle native_channel_shuffle", channel_shuffle),
];

fn tensors<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    Ok(args.get::<Vec<Val<'b>>>("tensors")?.iter().map(|x| x.cast(args.result_dtype())).collect())
}

/// Concatenates the tensors once `lift` has given them the result's rank. Empty ones may have any shape.
fn join<'b>(args: &Args<'_, 'b>, dim: i64, lift: impl Fn(Val<'b>) -> Val<'b>) -> Result<Val<'b>> {
    let parts = tensors(args)?.into_iter().filter(|part| part.size() > 0).map(lift).collect_vec();
    match parts.split_first() {
        Some((first, rest)) => Ok(first.concat(rest, args.wrap(dim, first.rank())?)),
        None => args.full(0.0),
    }
}

fn stack<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let axis = args.axis("dim", 0, args.shape()?.len())?;
    join(args, axis as i64, |x| unsqueezed(x, axis))
}

fn unsqueezed(x: Val<'_>, axis: usize) -> Val<'_> {
    let mut shape = x.shape();
    shape.insert(axis.min(x.rank()), 1);
    x.reshape(&shape)
}

fn pad_sequence<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (sequences, value) = (args.get::<Vec<Val<'b>>>("sequences")?, args.or("padding_value", 0.0)?);
    let (axis, at_start) =
        (usize::from(!args.or("batch_first", false)?), args.or("padding_side", String::new())? == "left");
    let longest = sequences.iter().map(|&sequence| length(sequence, 0)).max().unwrap_or(0);
    let padded = |sequence: Val<'b>| {
        let missing = longest - length(sequence, 0);
        let whole = sequence.cast(args.result_dtype()).pad(
            0,
            if at_start { [missing, 0] } else { [0, missing] },
            value,
        );
        unsqueezed(whole, axis)
    };
    joined(&sequences.into_iter().map(padded).collect_vec(), axis).ok_or_else(|| args.malformed())
}

fn block_diagonal<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let blocks = tensors(args)?.into_iter().map(|block| block.with_rank(2)).collect_vec();
    let (width, mut end): (usize, usize) = (blocks.iter().map(|&block| length(block, 1)).sum(), 0);
    let widen = |block: Val<'b>| {
        end += length(block, 1);
        block.pad(1, [end - length(block, 1), width - end], 0.0)
    };
    joined(&blocks.into_iter().map(widen).collect_vec(), 0).ok_or_else(|| args.malformed())
}

/// Each vector along an axis of its own, repeated to `shape`. With `exchanged`, the first two change places.
fn grids<'b>(args: &Args<'_, 'b>, shape: &[usize], exchanged: bool) -> Result<Vec<Val<'b>>> {
    let grid = |(at, x): (usize, Val<'b>)| {
        let axis = if exchanged && at < 2 && shape.len() > 1 { 1 - at } else { at };
        x.reshape(&along(axis, x.size(), shape.len())).broadcast_to(shape)
    };
    Ok(tensors(args)?.into_iter().enumerate().map(grid).collect())
}

fn cartesian_product<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let shape = tensors(args)?.iter().map(|x| x.size()).collect_vec();
    let columns =
        grids(args, &shape, false)?.iter().map(|grid| grid.reshape(&[grid.size(), 1])).collect_vec();
    Ok(joined(&columns, 1).ok_or_else(|| args.malformed())?.reshape(&args.shape()?))
}

fn repeat<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let copies: Vec<usize> = args.get(args.either(&["repeats", "dims"]))?;
    let x = args.input()?.with_rank(copies.len());
    Ok(x.apply(Op::Tile([vec![1; x.rank().saturating_sub(copies.len())], copies].concat())))
}

fn repeat_interleave<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["output_size"]);
    let x = args.input()?;
    let x = if args.has("dim") { x.with_rank(1) } else { x.reshape(&[x.size()]) };
    let axis = args.axis("dim", 0, x.rank())?;
    // Given the counts alone, it repeats their places.
    let x = if args.has("self") { x } else { args.places(x, 0)?.cast(args.result_dtype()) };
    let Value::Tensor(counts) = args.get("repeats")? else {
        let (length, copies) = (length(x, axis), args.get("repeats")?);
        let copied =
            x.reshape(&replacing(x, axis, &[length, 1])).broadcast_to(&replacing(x, axis, &[length, copies]));
        return Ok(copied.reshape(&replacing(x, axis, &[length * copies])));
    };
    let counts = counts.reshape(&[counts.size()]).broadcast_to(&[length(x, axis)]).cast(DType::I64);
    if let Some(counts) = args.known.tensor(counts) {
        args.table_size(&[counts.values().map(f64::abs).sum::<f64>() as usize])?;
        let places =
            counts.values().enumerate().flat_map(|(place, count)| std::iter::repeat_n(place, count as usize));
        return Ok(take(x, axis, &places.collect_vec()));
    }
    let total = args.shape()?.get(axis).copied().ok_or_else(|| args.malformed())?;
    args.table_size(&[total, counts.size()])?;
    let ends = counts.apply(Op::Scan { reduction: Reduction::Sum, axis: 0 });
    let places = ends
        .compare(Le, args.ints(&[total, 1], |at| at as i64)?)
        .cast(DType::I32)
        .reduce(Reduction::Sum, &[1]);
    Ok(x.gather(axis, places.reshape(&along(axis, total, x.rank()))))
}

fn flip<'b>(x: Val<'b>, axes: &[usize]) -> Val<'b> {
    axes.iter().filter(|&&axis| length(x, axis) > 1).fold(x, |x, &axis| x.apply(Op::Reverse { axis }))
}

fn rotate<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    let (a, b) = args.axes("dims", x.rank())?.into_iter().collect_tuple().unwrap_or((0, 1));
    Ok(match args.or::<i64>("k", 1)?.rem_euclid(4) {
        1 => transpose(flip(x, &[b]), a, b),
        2 => flip(x, &[a, b]),
        3 => transpose(flip(x, &[a]), a, b),
        _ => x,
    })
}

fn roll<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, shifts) = (args.input()?, args.get::<Vec<i64>>("shifts")?);
    let axes = args.axes("dims", x.rank())?;
    if let (&[], &[shift]) = (&axes[..], &shifts[..]) {
        return Ok(rolled(x.reshape(&[x.size()]), 0, shift).reshape(&x.shape()));
    }
    Ok(axes.into_iter().zip(shifts).fold(x, |x, (axis, shift)| rolled(x, axis, shift)))
}

fn pixel_shuffle<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, factor) = (args.input()?, args.get::<usize>("upscale_factor")?.max(1));
    let [ref batch @ .., channels, height, width] = x.shape()[..] else { return Err(args.malformed()) };
    let split = x.reshape(&[product(batch), channels / (factor * factor), factor, factor, height, width]);
    Ok(split.permute(&[0, 1, 4, 2, 5, 3]).reshape(&args.shape()?))
}

fn pixel_unshuffle<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, factor) = (args.input()?, args.get::<usize>("downscale_factor")?.max(1));
    let [ref batch @ .., channels, height, width] = x.shape()[..] else { return Err(args.malformed()) };
    let split = x.reshape(&[product(batch), channels, height / factor, factor, width / factor, factor]);
    Ok(split.permute(&[0, 1, 3, 5, 2, 4]).reshape(&args.shape()?))
}

fn channel_shuffle<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, groups) = (args.input()?, args.get::<usize>("groups")?.max(1));
    Ok(transpose(x.reshape(&replacing(x, 1, &[groups, length(x, 1) / groups])), 1, 2).reshape(&x.shape()))
}
