//! Which values have a length that the data decides. They are padded to the most that it can be.
//!
//! A row is built as for any other value. It is right if its operators treat each row of the padded axis alone.

use std::cell::RefCell;
use std::collections::HashMap;

use graph::{Diagnostic, Graph, Node, Op, Routine, Span, Val, ValueId, ValueMap, product};
use itertools::Itertools;

use super::formula::Symbols;
use crate::torch::archive::schema::Recorded;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Fixed,
    /// The first `count` rows of `axis` are real.
    Padded {
        axis: usize,
        count: ValueId,
    },
    /// Padding has reached elements that pass for real ones.
    Spoiled,
}

#[derive(Default)]
pub(super) struct Lengths<'b> {
    extents: RefCell<ValueMap<Extent>>,
    /// The padded length and the count for each of PyTorch's formulas that stands for such a length.
    by_formula: HashMap<String, (usize, Val<'b>)>,
    /// The most that each symbol in those can be.
    symbols: Symbols,
}

impl<'b> Lengths<'b> {
    pub(super) fn is_in_use(&self) -> bool {
        !self.by_formula.is_empty()
    }

    pub(super) fn extent(&self, value: Val<'b>) -> Extent {
        if self.is_in_use() { self.followed(value)[value.id()] } else { Extent::Fixed }
    }

    /// The axis and the count of a padded value.
    pub(super) fn padding(&self, value: Val<'b>) -> Option<(usize, Val<'b>)> {
        let Extent::Padded { axis, count } = self.extent(value) else { return None };
        Some((axis, value.builder().val(count)))
    }

    pub(super) fn capacity(&self, size: &Recorded) -> Option<usize> {
        self.known(size).map(|&(capacity, _)| capacity)
    }

    pub(super) fn count(&self, size: &Recorded) -> Option<Val<'b>> {
        self.known(size).map(|&(_, count)| count)
    }

    /// The most that a formula in the lengths can give.
    pub(super) fn most(&self, size: &Recorded) -> Option<usize> {
        self.symbols.size(size)
    }

    /// Notes what a formula stands for, and gives the count that is used for it everywhere.
    pub(super) fn define(&mut self, size: &Recorded, capacity: usize, count: Val<'b>) -> Val<'b> {
        let Recorded::Formula { expr_str, .. } = size else { return count };
        self.symbols.solve(size, capacity as f64);
        self.by_formula.entry(expr_str.clone()).or_insert((capacity, count)).1
    }

    /// The same elements, as a value that is known to have this extent.
    pub(super) fn declared(&self, value: Val<'b>, extent: Extent) -> Val<'b> {
        let value = value.apply(Op::Reshape(value.shape()));
        self.followed(value)[value.id()] = extent;
        value
    }

    pub(super) fn output(&self, name: &str, value: Val<'b>) {
        let builder = value.builder();
        let extent = self.extent(value);
        if extent != Extent::Fixed {
            builder.set_origin(&value.origin());
        }
        match extent {
            Extent::Fixed => builder.output(name, value),
            Extent::Padded { axis, count } => builder.varying_output(name, value, axis, builder.val(count)),
            Extent::Spoiled => builder.output(name, refused(value)),
        }
    }

    fn known(&self, size: &Recorded) -> Option<&(usize, Val<'b>)> {
        let Recorded::Formula { expr_str, .. } = size else { return None };
        self.by_formula.get(expr_str)
    }

    /// The extents of all values so far.
    fn followed(&self, value: Val<'b>) -> std::cell::RefMut<'_, ValueMap<Extent>> {
        let (graph, mut extents) = (value.builder().graph(), self.extents.borrow_mut());
        for (_, node) in graph.nodes_from(extents.ids().len()) {
            let of_operand = |(place, &operand): (usize, &ValueId)| match extents[operand] {
                Extent::Fixed => None,
                Extent::Padded { axis, count } => {
                    Some(moved_axis(&graph, node, place, axis).map(|axis| (axis, count)))
                }
                Extent::Spoiled => Some(None),
            };
            let padded: Option<Vec<_>> = node.operands.iter().enumerate().filter_map(of_operand).collect();
            extents.push(match padded.as_deref() {
                Some([]) => Extent::Fixed,
                Some(all @ &[(axis, count), ..]) if all.iter().map(|it| it.0).all_equal() => {
                    Extent::Padded { axis, count }
                }
                _ => Extent::Spoiled,
            });
        }
        extents
    }
}

pub(super) fn refused(value: Val<'_>) -> Val<'_> {
    let refusal = Diagnostic::new(
        &value.builder().origin(),
        "works along an axis whose length depends on the data",
    )
    .limit(
        "along it, tosaic can index, take the first rows, sort, join, sum, and find the largest or smallest",
    )
    .help("write the step with those, or do it outside the exported model");
    value.apply(Op::Opaque(value.ty(), refusal.into()))
}

/// The result's axis that has the rows of an operand's `axis`; `None` unless each row is treated alone.
fn moved_axis(graph: &Graph, node: &Node, operand: usize, axis: usize) -> Option<usize> {
    let (from, to) = (&graph[node.operands[operand]].ty.shape, &node.ty.shape);
    let is_batch = |spatial: usize| operand == 0 && axis + spatial + 1 < from.len();
    let stays = match &node.op {
        Op::Permute(order) => return order.iter().position(|&source| source == axis),
        Op::Reshape(_) => {
            let is_same = |&at: &usize| to[at] == from[axis] && product(&to[..at]) == product(&from[..axis]);
            return (0..to.len()).find(is_same);
        }
        Op::Routine(Routine::RoiAlign { .. }) => operand == 1 && axis == 0,
        Op::Routine(Routine::Sort { .. } | Routine::Solve) => axis == 0,
        op if op.is_pointwise() => true,
        Op::Convolution { windows, .. } | Op::Pool { windows, .. } => is_batch(windows.len()),
        Op::Resize { samplings, .. } => is_batch(samplings.len()),
        Op::MatMul => axis + 1 + operand != from.len(),
        Op::Reduce { axes, .. } | Op::Normalize { axes, .. } => !axes.contains(&axis),
        Op::Gather { axis: along } => *along != axis || operand == 1,
        Op::Scan { axis: along, .. }
        | Op::ArgMax { axis: along }
        | Op::Softmax { axis: along, .. }
        | Op::Concat { axis: along }
        | Op::Reverse { axis: along }
        | Op::Scatter { axis: along, .. } => *along != axis,
        Op::Slice(spans) => spans[axis] == Span::new(0, from[axis]),
        Op::Pad { amounts, .. } => amounts[axis] == [0, 0],
        Op::Tile(copies) => copies[axis] == 1,
        _ => false,
    };
    stays.then_some(axis)
}
