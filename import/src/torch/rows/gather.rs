//! Reading elements by index.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("index _unsafe_index", |a| Ok(selection(a, a.get("indices")?)?.read())),
    row("_unsafe_masked_index", masked_index),
    row("index_select", index_select),
    row("gather", gather),
    row("take", |a| {
        a.input()
            .and_then(|x| look_up(a, x.reshape(&[x.size()]), normalized(a.known, a.get("index")?, x.size())?))
    }),
    row("take_along_dim", take_along),
    row("embedding", embedding),
    row("embedding_bag _embedding_bag _embedding_bag_forward_only", embedding_bag),
    row("one_hot", one_hot),
    row("nonzero argwhere", nonzero),
    several("nonzero_numpy where.default", |a| mask_indices(a, a.input()?)),
    row("nonzero_static", nonzero_static),
    row("masked_select", masked_select),
];

/// For each axis of a known mask, the indices of its true elements.
fn mask_indices<'b>(args: &Args<'_, 'b>, mask: Val<'b>) -> Result<Vec<Val<'b>>> {
    let known = args.known.tensor(mask).ok_or_else(|| refusals::unsized_result(args.builder))?;
    let (places, shape) = (known.values().positions(|flag| flag != 0.0).collect_vec(), mask.shape());
    let indices = |axis: usize| {
        args.ints(&[places.len()], |at| (places[at] / product(&shape[axis + 1..]) % shape[axis]) as i64)
    };
    (0..shape.len()).map(indices).collect()
}

/// What `indices` pick from the input, as in `x[:, rows, columns]`.
pub(super) fn selection<'b>(args: &Args<'_, 'b>, indices: Vec<Option<Val<'b>>>) -> Result<Selection<'b>> {
    let x = args.input()?;
    let mut per_axis = Vec::new();
    for index in indices {
        match index {
            Some(mask) if is_mask(mask) => per_axis.extend(mask_indices(args, mask)?.into_iter().map(Some)),
            Some(index) => per_axis.push(Some(normalized(args.known, index, length(x, per_axis.len()))?)),
            None => per_axis.push(None),
        }
    }
    Selection::new(x, per_axis)
}

pub(super) fn is_mask(index: Val<'_>) -> bool {
    matches!(index.dtype(), DType::Bool | DType::U8)
}

/// Where the mask is false, an index may be anything.
fn masked_index<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, indices) = (args.input()?, args.get::<Vec<Option<Val<'b>>>>("indices")?);
    let clamped = |(index, length): (Option<Val<'b>>, usize)| {
        Some(index?.max(-(length as f64)).min(length as f64 - 1.0))
    };
    let picked = selection(args, indices.into_iter().zip(x.shape()).map(clamped).collect())?.read();
    Ok(args.cast("mask", DType::Bool)?.select(picked, args.cast("fill", x.dtype())?))
}

fn index_select<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    Ok(pick(x.with_rank(1), args.axis("dim", 0, x.rank())?, args.get("index")?).reshape(&args.shape()?))
}

fn gather<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["sparse_grad"]);
    let (x, index) = (args.input()?.with_rank(1), args.get::<Val<'b>>("index")?);
    let axis = args.axis("dim", 0, x.rank())?;
    if index.size() == 0 {
        return args.full(0.0);
    }
    Ok(sliced(x, &reach(x, axis, index)).gather(axis, index.with_rank(1)).reshape(&index.shape()))
}

fn take_along<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, index) = (args.input()?, args.get::<Val<'b>>("indices")?);
    let [x, index] = [x, index].map(|part| if args.has("dim") { part } else { part.reshape(&[part.size()]) });
    let axis = args.axis("dim", 0, x.rank())?;
    let shape = broadcast([x.shape(), replacing(index, axis, &[1])]);
    Ok(x.broadcast_to(&shape).gather(axis, normalized(args.known, index, length(x, axis))?))
}

/// The rows of `table` at `indices`, in the result's shape.
fn look_up<'b>(args: &Args<'_, 'b>, table: Val<'b>, indices: Val<'b>) -> Result<Val<'b>> {
    Ok(pick(table, 0, indices).reshape(&args.shape()?))
}

fn embedding<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["padding_idx", "scale_grad_by_freq", "sparse"]);
    look_up(args, args.input()?, args.get("indices")?)
}

fn embedding_bag<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["scale_grad_by_freq", "sparse", "include_last_offset"]);
    let (indices, offsets) = (args.cast("indices", DType::I64)?, args.cast("offsets", DType::I64)?);
    let (count, shape) = (indices.size(), args.shape()?);
    let bags = *shape.first().ok_or_else(|| args.malformed())?;
    args.table_size(&[bags, count])?;
    let mut rows = pick(args.input()?, 0, indices);
    if let Some(weights) = args.optional_operand("per_sample_weights")? {
        rows = rows * weights.reshape(&[count, 1]);
    }

    // Whether each bag holds each index. The last bag ends with the indices.
    let bounds = offsets.slice(0, Span::new(0, bags)).pad(0, [0, 1], count as f64);
    let [starts, ends] = [0, 1].map(|start| bounds.slice(0, Span::new(start, bags)).reshape(&[bags, 1]));
    let places = args.ints(&[1, count], |at| at as i64)?;
    let mut holds = places.compare(Ge, starts) & places.compare(Lt, ends);
    let mut summed = holds;
    if let padding @ 0.0.. = args.or("padding_idx", -1.0)? {
        holds = holds & indices.reshape(&[count]).compare(Ne, padding);
        summed = holds;
    } else if offsets.size() > bags {
        // An offset after the last bag should be the count. If it is less, PyTorch heeds it in this sum alone.
        summed = holds & places.compare(Lt, offsets.slice(0, Span::new(bags, 1)));
    }
    let (sizes, shares) = (holds.cast(DType::I32).reduce(Reduction::Sum, &[1]), summed.cast(rows.dtype()));
    Ok(match args.or::<usize>("mode", 0)? {
        0 => shares.matmul(rows),
        1 => shares.matmul(rows) / sizes.max(1.0).cast(rows.dtype()),
        _ => {
            args.table_size(&[count, product(&shape)])?;
            let candidates = holds.reshape(&[bags, count, 1]).select(rows, rows.reduce(Reduction::Min, &[0]));
            sizes.compare(Gt, 0.0).select(candidates.reduce(Reduction::Max, &[1]).reshape(&shape), 0.0)
        }
    })
}

fn one_hot<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["num_classes"]);
    let (x, shape) = (args.input()?, args.shape()?);
    let classes = args.ints(&shape[x.rank().min(shape.len())..], |class| class as i64)?;
    Ok(x.reshape(&[x.shape(), vec![1]].concat()).compare(Eq, classes).cast(DType::I64))
}

fn nonzero<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let columns = mask_indices(args, args.input()?)?
        .iter()
        .map(|column| column.reshape(&[column.size(), 1]))
        .collect_vec();
    joined(&columns, 1).ok_or_else(|| args.malformed())
}

fn nonzero_static<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (flags, size) = (args.cast("self", DType::Bool)?, args.get("size")?);
    let (shape, count) = (flags.shape(), flags.size());
    args.table_size(&[size, count])?;
    let seen =
        flags.reshape(&[1, count]).cast(DType::I64).apply(Op::Scan { reduction: Reduction::Sum, axis: 1 });
    let reached = seen.compare(Gt, args.ints(&[size, 1], |at| at as i64)?);
    let coordinates = args.ints(&[count, shape.len()], |at| {
        let axis = at % shape.len();
        (at / shape.len() / product(&shape[axis + 1..]) % shape[axis]) as i64
    })?;
    let found = coordinates.gather(0, first_place(reached, 1, Reduction::Max));
    Ok(reached.reduce(Reduction::Max, &[1]).select(found, args.or("fill_value", -1.0)?))
}

fn masked_select<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, mask) = (args.input()?, args.get::<Val<'b>>("mask")?);
    let shape = broadcast([x.shape(), mask.shape()]);
    let [x, mask] = [x, mask].map(|part| part.broadcast_to(&shape).reshape(&[product(&shape)]));
    Ok(pick(x, 0, *mask_indices(args, mask)?.first().ok_or_else(|| args.malformed())?))
}
