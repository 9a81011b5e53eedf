//! A graph as Vela follows it: from an operator to its neighbours, past those that Vela drops.

use std::collections::HashMap;
use std::ops::Deref;

use itertools::Itertools;
use tosa::{Graph, Op, OpKind, Operator, TensorId};

pub(crate) struct Flow<'g> {
    graph: &'g Graph,
    /// For each tensor. An operator that reads it twice is there twice.
    readers: Vec<Vec<&'g Operator>>,
    by_kind: HashMap<OpKind, Vec<&'g Operator>>,
}

impl Deref for Flow<'_> {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        self.graph
    }
}

/// Whether it is an operation on two tensors that broadcast.
pub(crate) fn is_binary(op: &Op) -> bool {
    use Op::*;
    matches!(op, Add | Sub | Mul | IntDiv | Maximum { .. } | Minimum { .. } | Equal | Greater | GreaterEqual)
        || matches!(op, ArithmeticRightShift { .. } | LogicalLeftShift | LogicalRightShift)
        || matches!(op, BitwiseAnd | BitwiseOr | BitwiseXor | LogicalAnd | LogicalOr | LogicalXor)
}

pub(crate) fn is_pointwise(op: &Op) -> bool {
    use Op::*;
    is_binary(op) || matches!(op, Abs | Negate | Clz | Cast | Select | BitwiseNot | LogicalNot)
}

/// The operands that hold an element for each place, as against weights, zero points, shifts and sizes.
pub(crate) fn tensor_operands(operator: &Operator) -> &[TensorId] {
    match operator.op {
        Op::Concat { .. } | Op::Select | Op::Scatter => &operator.inputs,
        Op::MatMul | Op::Gather => &operator.inputs[..2],
        ref op => &operator.inputs[..operator.inputs.len().min(1 + usize::from(is_binary(op)))],
    }
}

pub(crate) fn is_dropped(operator: &Operator) -> bool {
    matches!(operator.op, Op::Reshape | Op::Identity)
}

impl<'g> Flow<'g> {
    pub(crate) fn of(graph: &'g Graph) -> Self {
        let mut readers = vec![Vec::new(); graph.tensor_count()];
        for operator in graph.operators() {
            operator.inputs.iter().for_each(|id| readers[id.index()].push(operator));
        }
        Self { graph, readers, by_kind: graph.operators().iter().into_group_map_by(|it| it.op.kind()) }
    }

    pub(crate) fn readers(&self, id: TensorId) -> &[&'g Operator] {
        &self.readers[id.index()]
    }

    /// In order.
    pub(crate) fn all(&self, kind: OpKind) -> &[&'g Operator] {
        self.by_kind.get(&kind).map_or(&[], Vec::as_slice)
    }

    /// The tensor that `id` is a view of, or else `id`.
    pub(crate) fn storage(&self, id: TensorId) -> TensorId {
        self.producer(id).filter(|it| is_dropped(it)).map_or(id, |view| self.storage(view.inputs[0]))
    }

    /// What computes a tensor.
    pub(crate) fn source(&self, id: TensorId) -> Option<&'g Operator> {
        self.graph.producer(self.storage(id))
    }

    /// As [`Self::source`], or what computes each part of a CONCAT.
    pub(crate) fn sources(&self, id: TensorId) -> Vec<&'g Operator> {
        match self.source(id) {
            Some(Operator { op: Op::Concat { .. }, inputs, .. }) => {
                inputs.iter().filter_map(|&part| self.source(part)).collect()
            }
            other => other.into_iter().collect(),
        }
    }

    /// What computes with a tensor.
    pub(crate) fn sinks(&self, id: TensorId) -> Vec<&'g Operator> {
        let past = |&reader: &&'g Operator| {
            if is_dropped(reader) { self.sinks(reader.output) } else { vec![reader] }
        };
        self.readers(id).iter().flat_map(past).collect()
    }

    /// The sink of a tensor that has no other use, as one that Vela fuses away must not.
    pub(crate) fn sole_sink(&self, id: TensorId) -> Option<&'g Operator> {
        match *self.readers(id) {
            _ if self.outputs().contains(&id) => None,
            [reader] if is_dropped(reader) => self.sole_sink(reader.output),
            [reader] => Some(reader),
            _ => None,
        }
    }
}
