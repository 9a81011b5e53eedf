//! Which operators Vela runs as one operation, as far as their cost and their memory go.

use std::collections::HashMap;

use itertools::Itertools;
use tosa::{DType, Graph, Op, Operator, TensorId};

use super::flow::{is_binary, is_dropped, is_pointwise};

pub(crate) struct Fusion<'g> {
    pub(crate) graph: &'g Graph,
    readers: HashMap<TensorId, Vec<&'g Operator>>,
}

impl<'g> Fusion<'g> {
    /// Among some operators of a graph, which no others read but for their results.
    pub(crate) fn among(graph: &'g Graph, operators: impl IntoIterator<Item = &'g Operator>) -> Self {
        let reads =
            operators.into_iter().flat_map(|operator| operator.inputs.iter().map(move |&id| (id, operator)));
        Self { graph, readers: reads.into_group_map() }
    }

    pub(crate) fn readers(&self, id: TensorId) -> &[&'g Operator] {
        self.readers.get(&id).map_or(&[], Vec::as_slice)
    }

    /// Whether the readers of a slice take its elements from where they are. Vela copies it for a strided window, and
    /// for another shape.
    pub(crate) fn is_read_in_place(&self, slice: TensorId) -> bool {
        let lengths = |id: TensorId| self.graph[id].shape.iter().filter(|&&length| length > 1);
        self.readers(slice).iter().all(|reader| match reader.op {
            Op::Conv2d { stride, .. } | Op::DepthwiseConv2d { stride, .. } | Op::MaxPool2d { stride, .. } => {
                stride == [1; 2]
            }
            Op::Reshape => lengths(slice).eq(lengths(reader.output)),
            _ => true,
        })
    }

    /// The operator, and those that finish it.
    pub(crate) fn stages(&self, operator: &'g Operator) -> impl Iterator<Item = &'g Operator> {
        let next = |last: &&'g Operator| self.sole_reader(last.output).filter(|next| self.finishes(next));
        std::iter::successors(Some(operator), next)
    }

    pub(crate) fn sole_reader(&self, id: TensorId) -> Option<&'g Operator> {
        self.readers(id).iter().copied().exactly_one().ok()
    }

    /// The operator that computes `id` for its only reader.
    pub(crate) fn computer(&self, id: TensorId) -> Option<&'g Operator> {
        let computes = |it: &&Operator| !it.op.is_constant() && !is_dropped(it) && it.op != Op::Slice;
        self.sole_reader(id).and(self.graph.producer(id)).filter(computes)
    }

    /// Whether the output stage of the operation before it does its work.
    pub(crate) fn finishes(&self, operator: &Operator) -> bool {
        let Some(before) = operator.inputs.first().and_then(|&id| self.computer(id)) else { return false };
        match operator.op {
            Op::Rescale { .. } => {
                is_pointwise(&before.op)
                    || matches!(self.graph[before.output].dtype, DType::Int32 | DType::Int48)
            }
            Op::Clamp { .. } => true,
            Op::Table => before.op != Op::Table && !matches!(before.op, Op::Concat { .. }),
            _ => false,
        }
    }

    /// Whether it is a RESCALE that the operator of two tensors after it does as it reads. Both need the same type.
    pub(crate) fn widens(&self, operator: &Operator) -> bool {
        let narrow = |id: TensorId| {
            let rescale = self.graph.producer(id).filter(|it| matches!(it.op, Op::Rescale { .. }))?;
            Some(self.graph[rescale.inputs[0]].dtype).filter(|dtype| dtype.bytes(1) <= 2)
        };
        let takes_both = |it: &Operator| is_binary(&it.op) && narrow(it.inputs[0]) == narrow(it.inputs[1]);
        narrow(operator.output).is_some() && self.sole_reader(operator.output).is_some_and(takes_both)
    }
}
