//! The results of non-maximum suppression, whose length depends on the data, and what is computed from them.
//!
//! Such a value has the most rows that it can have. That does no harm while each row is computed from its own alone.

use std::collections::HashMap;

use graph::compose::length;
use graph::{Builder, Diagnostic, Op, Span, Val, ValueId, product};
use itertools::Itertools;

/// The axis along which only the first `count` places are real.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Varying<'b> {
    pub(super) axis: usize,
    pub(super) count: Val<'b>,
}

#[derive(Default)]
pub(super) struct Lengths<'b>(HashMap<ValueId, Varying<'b>>);

impl<'b> Lengths<'b> {
    pub(super) fn of(&self, value: Val<'b>) -> Option<Varying<'b>> {
        self.0.get(&value.id()).copied()
    }

    pub(super) fn insert(&mut self, value: Val<'b>, varying: Varying<'b>) {
        self.0.insert(value.id(), varying);
    }

    /// Follows the axes through the nodes after the first `count`. Fails if the padding would reach a real element.
    pub(super) fn follow(&mut self, builder: &'b Builder, count: usize) -> Result<(), Diagnostic> {
        let added = builder.graph().nodes_from(count).map(|(id, _)| builder.val(id)).collect_vec();
        for value in added {
            let operands = value.operands().into_iter().enumerate();
            let moved = operands.filter_map(|(place, x)| {
                let Varying { axis, count } = self.of(x)?;
                Some(moved_axis(value, place, x, axis).map(|axis| Varying { axis, count }))
            });
            match moved.dedup().at_most_one() {
                Ok(None) => {}
                Ok(Some(Some(varying))) => self.insert(value, varying),
                Ok(Some(None)) | Err(_) => return Err(refusal(builder)),
            }
        }
        Ok(())
    }
}

pub(super) fn refusal(builder: &Builder) -> Diagnostic {
    Diagnostic::new(&builder.origin(), "depends on the number of boxes that a suppression keeps")
        .limit("such a result may only be indexed with, and computed on row by row")
        .help("cut the model before this node with --outputs")
}

/// Where `axis` of the operand `x`, at `place`, lies in `value`, if each row there comes from the same row of `x`.
fn moved_axis(value: Val<'_>, place: usize, x: Val<'_>, axis: usize) -> Option<usize> {
    let keeps = match value.op() {
        Op::Permute(order) => return order.iter().position(|&from| from == axis),
        Op::Reshape(shape) => {
            let outer = product(&x.shape()[..axis]);
            return (0..shape.len())
                .find(|&to| shape[to] == length(x, axis) && product(&shape[..to]) == outer);
        }
        Op::Slice(spans) => spans[axis] == Span::new(0, length(x, axis)),
        Op::Concat { axis: along } => along != axis,
        Op::Gather { axis: along } => place == 1 || along != axis,
        Op::Reduce { axes, .. } => !axes.contains(&axis),
        op => op.is_pointwise(),
    };
    (keeps && length(value, axis) == length(x, axis)).then_some(axis)
}
