//! The operators of a graph that an NPU cannot run.

use std::fmt;

use itertools::Itertools;
use tosa::Graph;

use super::hardware::Limits;
use crate::Accelerator;
use crate::analysis::flow::Flow;

/// An operator that an NPU cannot run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    /// The name of the operator's result.
    pub tensor: String,
    /// Continues a sentence that begins with the layer or the tensor.
    pub problem: String,
    pub limit: String,
    pub help: &'static str,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}\n  limit: {}", self.tensor, self.problem, self.limit)
    }
}

/// The operators of a valid integer graph that Vela would reject for `accelerator`, or compile wrongly.
pub fn misfits(graph: &Graph, accelerator: Accelerator) -> Vec<Misfit> {
    let (limits, flow) = (Limits::of(accelerator), Flow::of(graph));
    let misfit = |operator: &tosa::Operator| {
        let excess = limits.excess(&flow, operator)?;
        let operand = &graph[*operator.inputs.first().unwrap_or(&operator.output)];
        let (name, shape) = (operator.op.name(), operand.shape.iter().format(", "));
        Some(Misfit {
            tensor: graph[operator.output].name.clone(),
            problem: format!("needs a {name} of {}[{shape}]", operand.dtype),
            limit: format!("{accelerator} {excess}"),
            help: excess.help(),
        })
    };
    graph.operators().iter().filter_map(misfit).collect()
}
