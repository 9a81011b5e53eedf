//! What a graph holds and costs.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use crate::tensor::element_count;
use crate::{Graph, Op, OpKind, Operator, TensorId, TensorInfo};

/// A graph in a few lines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The inputs, in order.
    pub inputs: Vec<TensorInfo>,
    /// The outputs, in order.
    pub outputs: Vec<TensorInfo>,
    /// How many there are of each operator, constants aside.
    pub operators: BTreeMap<OpKind, usize>,
    /// The size of all CONST values in the file.
    pub weight_bytes: usize,
    /// The multiply-accumulates of one run, in convolutions and matrix products.
    pub macs: u64,
}

impl Graph {
    /// Counts the graph's operators, weights and work. Each region counts once, however often it runs.
    pub fn summary(&self) -> Summary {
        let ports = |ids: &[TensorId]| ids.iter().map(|&id| self[id].clone()).collect();
        let mut summary = Summary {
            inputs: ports(self.inputs()),
            outputs: ports(self.outputs()),
            operators: BTreeMap::new(),
            weight_bytes: 0,
            macs: 0,
        };
        let graphs = self.with_regions().into_iter();
        for (graph, operator) in graphs.flat_map(|graph| graph.operators().iter().map(move |it| (graph, it)))
        {
            match &operator.op {
                Op::Const(value) => summary.weight_bytes += value.dtype().bytes(value.count()),
                Op::ConstShape(_) => {}
                op => *summary.operators.entry(op.kind()).or_default() += 1,
            }
            summary.macs = summary.macs.saturating_add(graph.macs(operator).unwrap_or(0));
        }
        summary
    }

    /// `None` for an operator that multiplies no matrices, or is too malformed to tell.
    fn macs(&self, operator: &Operator) -> Option<u64> {
        let [input, weight, ..] = operator.inputs[..] else { return None };
        let (input, weight, output) = (&self[input], &self[weight].shape, &self[operator.output]);
        let (elements, each) = match operator.op {
            Op::Conv2d { .. } | Op::Conv3d { .. } => (output.count(), weight.get(1..)?),
            Op::DepthwiseConv2d { .. } => (output.count(), weight.get(..2)?),
            Op::TransposeConv2d { .. } => (input.count(), weight.get(..3)?),
            Op::MatMul => (output.count(), weight.get(1..2)?),
            _ => return None,
        };
        Some((elements as u64).saturating_mul(element_count(each) as u64))
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inputs.iter().try_for_each(|port| writeln!(f, "input {port}"))?;
        self.outputs.iter().try_for_each(|port| writeln!(f, "output {port}"))?;
        writeln!(f, "operators: {}", self.operators.values().sum::<usize>())?;
        for (kind, count) in self.operators.iter().sorted_by_key(|&(_, count)| std::cmp::Reverse(count)) {
            writeln!(f, "{count:>7} {kind}")?;
        }
        writeln!(f, "weight bytes: {}", self.weight_bytes)?;
        writeln!(f, "multiply-accumulates: {}", self.macs)
    }
}
