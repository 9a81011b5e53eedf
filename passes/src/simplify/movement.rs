//! Merging the operators that only move elements.

use graph::{Op, Span, Val, permuted};
use itertools::Itertools;

use crate::patterns::{Carried, Pattern, varying_axes};
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![
    stays_in_place,
    merge,
    slice_of_concat,
    concat_of_concats,
    concat_of_slices,
    regular_indices,
    batched_matmul,
];

fn stays_in_place<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let x = *node.operands.first()?;
    let (from, to) = (x.shape(), node.value.shape());
    match node.op {
        Op::Reshape(_)
        | Op::Slice(_)
        | Op::Pad { .. }
        | Op::Tile(_)
        | Op::Concat { .. }
        | Op::Reduce { .. } => (from == to).then_some(x),
        Op::Permute(order) => {
            order.iter().filter(|&&axis| from[axis] != 1).is_sorted().then(|| x.reshape(&to))
        }
        Op::Reverse { axis } | Op::Scan { axis, .. } => (from[*axis] == 1).then_some(x),
        _ => None,
    }
}

/// Two of a kind are one.
fn merge<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let &[x] = node.operands else { return None };
    let both = match (node.op, x.op()) {
        (Op::Reshape(_), Op::Reshape(_)) => node.op.clone(),
        (Op::Permute(second), Op::Permute(first)) => Op::Permute(permuted(&first, second)),
        (Op::Slice(second), Op::Slice(first)) => {
            let within = |(outer, inner): (&Span, &Span)| Span {
                start: outer.start + inner.start * outer.step,
                length: inner.length,
                step: if inner.length == 1 { 1 } else { outer.step * inner.step },
            };
            Op::Slice(first.iter().zip(second).map(within).collect())
        }
        (Op::Tile(second), Op::Tile(first)) => {
            Op::Tile(first.iter().zip(second).map(|(a, b)| a * b).collect())
        }
        (&Op::Pad { amounts: ref second, value }, Op::Pad { amounts: first, value: inner })
            if value == inner =>
        {
            let amounts = first.iter().zip(second).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]).collect();
            Op::Pad { amounts, value }
        }
        (Op::Reverse { .. }, inner) if inner == *node.op => return Some(x.operand(0)),
        _ => return None,
    };
    Some(x.operand(0).apply(both))
}

/// A slice reads straight from the parts that it touches.
fn slice_of_concat<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Slice(spans) = node.op else { return None };
    let whole = node.operands[0];
    let Op::Concat { axis } = whole.op() else { return None };
    let Span { start, length, step } = spans[axis];
    let taken_before = |position: usize| position.saturating_sub(start).div_ceil(step).min(length);
    let (mut pieces, mut offset) = (Vec::new(), 0);
    for part in whole.operands() {
        let end = offset + part.shape()[axis];
        let (first, last) = (taken_before(offset), taken_before(end));
        if first < last {
            let mut spans = spans.clone();
            spans[axis] = Span { start: start + first * step - offset, length: last - first, step };
            pieces.push((part, spans));
        }
        offset = end;
    }
    let is_cut_apart =
        || whole.if_current().is_some() && node.only_read_by(whole, |op| matches!(op, Op::Slice(_)));
    let fewer = pieces.len() < whole.operands().len() && (node.sole(whole).is_some() || is_cut_apart());
    (pieces.len() == 1 || fewer).then(|| {
        let pieces: Vec<_> = pieces.into_iter().map(|(part, spans)| part.apply(Op::Slice(spans))).collect();
        pieces[0].concat(&pieces[1..], axis)
    })
}

fn concat_of_concats<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    /// A list that grows by one part at each step would take quadratic time.
    const MAX_PARTS: usize = 64;
    let Op::Concat { .. } = node.op else { return None };
    let opened = |&part: &Val<'b>| match node.sole(part).and_then(|part| part.under(node.op)) {
        Some(_) => part.operands(),
        None => vec![part],
    };
    let parts: Vec<_> = node.operands.iter().flat_map(opened).collect();
    (node.operands.len() + 1..=MAX_PARTS).contains(&parts.len()).then(|| node.with(&parts))
}

/// Joining what was cut apart.
fn concat_of_slices<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Concat { axis } = *node.op else { return None };
    let Op::Slice(mut spans) = node.operands[0].op() else { return None };
    let whole = node.operands[0].operand(0);
    let start = spans[axis].start;
    let mut end = start;
    for part in node.operands {
        spans[axis] = Span::new(end, part.shape()[axis]);
        end += spans[axis].length;
        part.under(&Op::Slice(spans.clone())).filter(|&source| source == whole)?;
    }
    spans[axis] = Span::new(start, end - start);
    Some(whole.apply(Op::Slice(spans)))
}

/// Constant indices at even steps are a slice, which every target has.
fn regular_indices<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (Op::Gather { axis } | Op::Scatter { axis, accumulate: false }) = *node.op else { return None };
    let (x, indices) = (node.operands[0], node.operands[1].as_constant()?);
    let (places, length) = (indices.as_ints()?, x.shape()[axis]);
    let within = places.iter().all(|place| (0..length as i64).contains(place));
    if !within || places.len() != indices.shape()[axis] {
        return None;
    }
    let step = places.iter().tuple_windows().map(|(a, b)| b - a).dedup().at_most_one().ok()?.unwrap_or(1);
    let (start, count) = (*places.iter().min()? as usize, places.len());
    let taken = |step: i64| x.slice(axis, Span { start, length: count, step: step.unsigned_abs() as usize });
    match (node.operands.get(2), step) {
        (None, ..0) => Some(taken(step).apply(Op::Reverse { axis })),
        (None, 0) => Some(x.slice(axis, Span::new(start, 1)).broadcast_to(&node.value.shape())),
        (None, _) => Some(taken(step)),
        (Some(&updates), 1) => {
            let after = x.slice(axis, Span::new(start + count, length - start - count));
            Some(x.slice(axis, Span::new(0, start)).concat(&[updates, after], axis))
        }
        (Some(_), _) => None,
    }
}

/// Exporters flatten the batch axes around a `bmm`. Undoing that lets its neighbours meet it.
fn batched_matmul<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Reshape(shape) = node.op else { return None };
    let product = node.sole(node.operands[0])?;
    product.under(&Op::MatMul)?;
    let (flat, batch) = (product.shape(), shape.len().checked_sub(2)?);
    let (operands, flat_batch) = (product.operands(), flat.len() - 2);
    let full = operands.iter().all(|x| x.shape()[..flat_batch] == flat[..flat_batch]);
    (full && batch > flat_batch && shape[batch..] == flat[flat_batch..]).then(|| {
        let unflatten = |x: &Val<'b>| x.reshape(&[&shape[..batch], &x.shape()[flat_batch..]].concat());
        product.redo(Op::MatMul, &operands.iter().map(unflatten).collect::<Vec<_>>())
    })
}

/// A pointwise operator goes before a permute or a reshape, where it may join the layer that made its operand.
pub(super) fn hoist<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    match node.op {
        Op::Map(_) | Op::Binary(_) => {}
        Op::FakeQuant(grid) if grid.axis.is_none() => {}
        _ => return None,
    }
    let at = node.operands.iter().positions(|x| !x.holds_constant()).exactly_one().ok()?;
    let moved = node.operands[at];
    let is_movement = |x: &Val<'b>| x.op().is_rearrangement();
    let sole_source = |x: &Val<'b>| node.sole(*x).filter(is_movement).map(|x| x.operand(0));
    let source = sole_source(&moved).filter(|_| moved.shape() == node.value.shape())?;
    let mut operands = node.operands.to_vec();
    if let Some(constant) = operands.get_mut(1 - at) {
        // A tensor of constants stays where it is unless a convolution can take it, lest it grow for nothing.
        let maker = std::iter::successors(Some(source), sole_source).last()?;
        if constant.size() > 1 && !matches!(maker.op(), Op::Convolution { .. }) {
            return None;
        }
        let carried = constant.carried_up(moved)?;
        if varying_axes(&carried.shape()).len() > varying_axes(&constant.shape()).len() {
            return None;
        }
        *constant = carried;
    }
    operands[at] = source;
    Some(moved.redo(moved.op(), &[node.with(&operands)]))
}
