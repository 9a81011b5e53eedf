//! Constants, broadcasts and empty tensors.

use graph::{Diagnostic, Grid, Op, Span, Tensor, Val};

use crate::patterns::{Pattern, varying_axes};
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![drop_empty, delay_broadcast, move_quantized_constant, fold];

/// How many elements a folded constant may have, where that is more than its operands have. A tile has the
/// lower bound, since most readers can broadcast for themselves.
const MAX_GROWN: usize = 1 << 22;
const MAX_TILED: usize = 1 << 12;

fn drop_empty<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (value, operands) = (node.value, node.operands);
    let empty = |x: Val<'b>| x.builder().constant(Tensor::full(x.dtype(), &x.shape(), 0.0));
    if value.size() == 0 {
        return value.as_constant().is_none().then(|| empty(value));
    }
    operands.iter().find(|x| x.size() == 0)?;
    match node.op {
        Op::Concat { .. } => {
            Some(node.with(&operands.iter().copied().filter(|x| x.size() > 0).collect::<Vec<_>>()))
        }
        Op::Scatter { .. } => Some(operands[0]),
        Op::Convolution { .. } => Some(operands[2].broadcast_to(&value.shape())),
        Op::Gather { .. } => Some(refusal(node, "takes an element of an empty tensor")),
        _ => Some(evaluate(node, &operands.iter().map(|&x| empty(x)).collect::<Vec<_>>())),
    }
}

/// An operator that broadcasts reads one copy of a repeated operand, and its result is repeated if need be.
fn delay_broadcast<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let broadcasts = |position: usize, axis: usize| match node.op {
        Op::FakeQuant(grid) => grid.axis != Some(axis) && !node.value.holds_constant(),
        Op::MatMul => axis + 2 < node.value.rank(),
        Op::Softmax { .. } => position == 1,
        Op::Gather { axis: along } | Op::Scatter { axis: along, .. } => position == 1 && axis != *along,
        op => op.is_pointwise(),
    };
    let narrow = |(position, &x)| one_copy(x, |axis| broadcasts(position, axis));
    let operands: Vec<_> = node.operands.iter().enumerate().map(narrow).collect();
    (operands != node.operands).then(|| node.with(&operands).broadcast_to(&node.value.shape()))
}

/// `x` with length 1 along each allowed axis where it only repeats itself.
fn one_copy(x: Val<'_>, allowed: impl Fn(usize) -> bool) -> Val<'_> {
    let mut axes = varying_axes(&x.shape());
    axes.retain(|&axis| allowed(axis));
    if axes.is_empty() {
        return x;
    }
    let stored = match x.op() {
        Op::Tile(mut copies) => {
            let (source, lengths) = (x.operand(0), x.operand(0).shape());
            axes.retain(|&axis| lengths[axis] == 1);
            axes.iter().for_each(|&axis| copies[axis] = 1);
            return if axes.is_empty() { x } else { source.apply(Op::Tile(copies)) };
        }
        Op::FakeQuant(grid) => {
            axes.retain(|&axis| grid.axis != Some(axis));
            x.operand(0).as_constant()
        }
        _ => x.as_constant(),
    };
    axes.retain(|&axis| stored.as_ref().is_some_and(|tensor| repeats(tensor, axis)));
    axes.into_iter().fold(x, |x, axis| x.slice(axis, Span::new(0, 1)))
}

fn repeats(tensor: &Tensor, axis: usize) -> bool {
    fn along<T>(elements: Option<&[T]>, shape: &[usize], same: impl Fn(&T, &T) -> bool) -> bool {
        let inner: usize = shape[1..].iter().product();
        let blocks = elements.unwrap_or_default().chunks(shape[0] * inner);
        blocks.flat_map(|block| block.iter().zip(&block[inner..])).all(|(a, b)| same(a, b))
    }
    let shape = &tensor.shape()[axis..];
    along(tensor.as_floats(), shape, |a, b| a.to_bits() == b.to_bits())
        && along(tensor.as_ints(), shape, i64::eq)
}

/// Moves a quantized weight beneath its `FakeQuant`, so that its reader still sees the scales.
fn move_quantized_constant<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let grid_of = |x: Val<'b>| match x.op() {
        Op::FakeQuant(grid) if x.holds_constant() => Some(grid),
        _ => None,
    };
    let first = *node.operands.first()?;
    let grid = grid_of(first)?;
    let mut operands = node.operands.to_vec();
    operands[0] = first.operand(0);
    let grid = match node.op {
        Op::Concat { axis } => {
            let grids: Vec<_> = node.operands.iter().map(|&part| grid_of(part)).collect::<Option<_>>()?;
            operands = node.operands.iter().map(|part| part.operand(0)).collect();
            joined_grid(&grids, *axis)?
        }
        Op::Gather { .. } if grid.axis.is_none() && operands[1].holds_constant() => grid,
        op => moved_grid(grid, op, &first.shape())?,
    };
    is_worth_folding(node).then(|| first.redo(Op::FakeQuant(grid), &[evaluate(node, &operands)]))
}

fn joined_grid(grids: &[Grid], axis: usize) -> Option<Grid> {
    let first = &grids[0];
    if first.axis != Some(axis) {
        return grids.iter().all(|grid| grid == first).then(|| first.clone());
    }
    grids.iter().all(|grid| (grid.axis, grid.min, grid.max) == (first.axis, first.min, first.max)).then(
        || Grid {
            scales: grids.iter().flat_map(|grid| grid.scales.clone()).collect(),
            zero_points: grids.iter().flat_map(|grid| grid.zero_points.clone()).collect(),
            ..*first
        },
    )
}

/// The grid of a tensor of `shape` after the movement `op`, unless its channels end up on several axes.
fn moved_grid(grid: Grid, op: &Op, shape: &[usize]) -> Option<Grid> {
    let count = grid.scales.len();
    let holds_zero = || (0..count).all(|channel| grid.round(0.0, channel) == 0.0);
    match op {
        _ if op.only_moves() => {}
        Op::Pad { value: 0.0, .. } if holds_zero() => {}
        _ => return None,
    }
    let Some(axis) = grid.axis.filter(|_| count > 1) else { return Some(Grid { axis: None, ..grid }) };
    let (axis, channels): (_, Vec<_>) = match op {
        Op::Permute(order) => (order.iter().position(|&from| from == axis)?, (0..count).collect()),
        Op::Reshape(to) => {
            let stride = |shape: &[usize], axis: usize| shape[axis + 1..].iter().product::<usize>();
            let old = stride(shape, axis);
            let holds =
                |&at: &usize| old % stride(to, at) == 0 && (stride(to, at) * to[at]) % (old * count) == 0;
            let at = (0..to.len()).find(holds)?;
            (at, (0..to[at]).map(|index| index * stride(to, at) / old % count).collect())
        }
        Op::Slice(spans) => {
            (axis, (spans[axis].start..).step_by(spans[axis].step).take(spans[axis].length).collect())
        }
        Op::Tile(copies) => (axis, (0..count).cycle().take(count * copies[axis]).collect()),
        Op::Reverse { axis: reversed } if *reversed == axis => (axis, (0..count).rev().collect()),
        Op::Pad { amounts, .. } => {
            let [before, after] = amounts[axis];
            (axis, (0..before + count + after).map(|at| at.saturating_sub(before).min(count - 1)).collect())
        }
        _ => (axis, (0..count).collect()),
    };
    let scales = channels.iter().map(|&channel| grid.scales[channel]).collect();
    let zero_points = channels.iter().map(|&channel| grid.zero_points[channel]).collect();
    Some(Grid { axis: Some(axis), scales, zero_points, ..grid })
}

fn fold<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let is_tiled =
        |x: Val<'b>| matches!(x.op(), Op::Tile(_)) && x.operand(0).holds_constant() && x.size() <= MAX_GROWN;
    if node.value.holds_constant() {
        return None;
    }
    if node.operands.iter().all(|&x| x.holds_constant() || is_tiled(x)) {
        return is_worth_folding(node).then(|| evaluate(node, node.operands));
    }
    // These do not broadcast, and are of use to the lowering only as constants.
    let (Op::Convolution { .. } | Op::MatMul | Op::Gather { .. } | Op::Scatter { .. }) = node.op else {
        return None;
    };
    let at = node.operands.iter().position(|&x| is_tiled(x))?;
    let mut operands = node.operands.to_vec();
    operands[at] = node.value.builder().constant(operands[at].evaluated()?);
    Some(node.with(&operands))
}

fn is_worth_folding(node: &Candidate<'_, '_>) -> bool {
    let is_compact = |x: Val<'_>| x.builder().graph().is_compact_weight(x.id());
    if matches!(*node.op, Op::Cast(to) if to.is_float() && !to.is_float8() && is_compact(node.operands[0])) {
        return false;
    }
    let bound = if matches!(node.op, Op::Tile(_)) { MAX_TILED } else { MAX_GROWN };
    node.value.size() <= bound.max(node.operands.iter().map(|x| x.size()).sum())
}

fn evaluate<'b>(node: &Candidate<'_, 'b>, operands: &[Val<'b>]) -> Val<'b> {
    let tensors: Vec<_> = operands.iter().filter_map(|x| x.evaluated()).collect();
    match node.op.evaluate(&tensors.iter().collect::<Vec<_>>()) {
        Ok(tensor) => node.value.builder().constant(tensor),
        Err(error) => refusal(node, &error.to_string()),
    }
}

/// Stands for a layer that PyTorch would fail on at every call.
fn refusal<'b>(node: &Candidate<'_, 'b>, problem: &str) -> Val<'b> {
    let diagnostic =
        Diagnostic::new(&node.value.origin(), problem).help("mend the model, and export it again");
    node.value.builder().add(Op::Opaque(node.value.ty(), diagnostic.into()), &[])
}
