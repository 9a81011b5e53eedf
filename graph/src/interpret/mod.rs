//! The float interpreter: what a graph computes, in float32 as PyTorch does.

mod element;
mod error;
mod fourier;
mod gradient;
mod linear;
mod movement;
mod operator;
mod pointwise;
mod routines;
mod rows;
mod spatial;
mod strides;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use element::Element;
pub use error::EvalError;
pub use gradient::Gradients;
use itertools::Itertools;
use linear::Filter;
use rayon::prelude::*;

use crate::{Cause, Diagnostic, Graph, Op, Tensor, Type, ValueId, ValueMap};

/// A graph made ready to run. Several threads can share one, each with a sample of its own.
pub struct Interpreter<'g> {
    graph: &'g Graph,
    /// The last node that reads each value, or the value's own if none does. An output has none.
    last_reader: ValueMap<Option<ValueId>>,
    /// For each convolution, its constant weight, rearranged once for all calls.
    filters: ValueMap<Option<Arc<Filter>>>,
}

impl<'g> Interpreter<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        Self { filters: filters(graph), ..Self::frugal(graph) }
    }

    /// One that holds no second copy of the weights, and takes longer over each call.
    pub fn frugal(graph: &'g Graph) -> Self {
        let mut last_reader: ValueMap<_> = graph.nodes().map(|(id, _)| Some(id)).collect();
        for (id, node) in graph.nodes() {
            node.operands.iter().for_each(|&operand| last_reader[operand] = Some(id));
        }
        graph.leaving().for_each(|(_, id)| last_reader[id] = None);
        Self { graph, last_reader, filters: graph.table(None) }
    }

    /// The state before the first call.
    pub fn initial_state(&self) -> Vec<Tensor> {
        self.graph.states.iter().map(|state| state.initial.clone()).collect()
    }

    /// The user's outputs for the user's inputs, on the first call.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>, Diagnostic> {
        self.call(inputs, &mut self.initial_state(), |_, _| {})
    }

    /// One call of the model, which advances `state` and returns the user's outputs.
    ///
    /// `observe` sees each value as it is made. It may put another of the same type in its place.
    ///
    /// # Panics
    /// Unless there is a tensor for each of the user's inputs and each state.
    pub fn call(
        &self,
        inputs: &[Tensor],
        state: &mut Vec<Tensor>,
        mut observe: impl FnMut(ValueId, &mut Tensor),
    ) -> Result<Vec<Tensor>, Diagnostic> {
        let graph = self.graph;
        let mut values: ValueMap<Option<Tensor>> = graph.table(None);
        for ((_, id), tensor) in itertools::zip_eq(graph.entering(), inputs.iter().chain(&*state)) {
            let node = &graph[id];
            if tensor.shape() != node.ty.shape {
                let problem = format!("was given {} for {}", tensor.ty(), node.ty);
                return Err(Diagnostic::new(&node.origin, problem).caused_by(Cause::BadInput));
            }
            values[id] = Some(tensor.cast(node.ty.dtype));
        }
        for (id, node) in graph.nodes() {
            let mut result = match values[id].take() {
                Some(input) => input,
                None => self.compute(id, &mut values)?,
            };
            observe(id, &mut result);
            debug_assert_eq!(result.ty(), node.ty);
            values[id] = (self.last_reader[id] != Some(id)).then_some(result);
        }
        *state = graph.states.iter().filter_map(|state| values[state.after].clone()).collect();
        Ok(graph.outputs.iter().filter_map(|port| values[port.value].clone()).collect())
    }

    /// Takes out of `values` the operands that nothing else reads, so that their buffers can be reused.
    fn compute(&self, id: ValueId, values: &mut ValueMap<Option<Tensor>>) -> Result<Tensor, Diagnostic> {
        let node = &self.graph[id];
        if let Op::Opaque(_, refusal) = &node.op {
            return Err((**refusal).clone());
        }
        let operands: Vec<_> = node.operands.iter().filter_map(|&operand| values[operand].clone()).collect();
        for &operand in node.operands.iter().filter(|&&operand| self.last_reader[operand] == Some(id)) {
            values[operand] = None;
        }
        if let (Op::Convolution { windows, .. }, [x, weight, bias]) = (&node.op, &operands[..])
            && let Some(filter) = &self.filters[id]
            && self
                .graph
                .constant(node.operands[1])
                .is_some_and(|own| std::ptr::eq(f32::data(own), f32::data(weight)))
        {
            return Ok(f32::tensor(&node.ty, filter.convolve(x, bias, windows, &node.ty.shape)));
        }
        operator::apply(&node.op, operands, &node.ty)
            .map_err(|error| Diagnostic::new(&node.origin, error.to_string()).caused_by(error.cause()))
    }
}

/// Convolutions that are alike in all but their input, as the steps of a recurrent layer are, share one filter.
fn filters(graph: &Graph) -> ValueMap<Option<Arc<Filter>>> {
    // A second copy of a large model's weights is worth its memory only where each call has little other work.
    const LARGE: usize = 1 << 26;
    const MANY_ROWS: usize = 32;
    let is_large =
        graph.nodes().filter_map(|(id, _)| graph.constant(id)).map(|it| it.ty().size()).sum::<usize>()
            > LARGE;
    let has_many_rows = |ty: &Type| ty.size() >= MANY_ROWS * ty.shape.last().unwrap_or(&1);
    let kept = graph.nodes().filter(|(_, node)| node.ty.size() > 0 && !(is_large && has_many_rows(&node.ty)));
    let layers = kept.filter_map(|(id, node)| match &node.op {
        Op::Convolution { windows, groups } => {
            Some(((node.operands[1], *groups, windows, &node.ty.shape), id))
        }
        _ => None,
    });
    let made =
        layers.into_group_map().into_par_iter().filter_map(|((weight, groups, windows, shape), users)| {
            Some((Arc::new(Filter::for_many_calls(graph.constant(weight)?, groups, windows, shape)), users))
        });
    let mut filters = graph.table(None);
    for (filter, users) in made.collect::<Vec<_>>() {
        users.into_iter().for_each(|id| filters[id] = Some(filter.clone()));
    }
    filters
}
