//! What a graph remembers from one run to the next.

use std::collections::HashMap;

use super::Outcome;
use crate::{Graph, Tensor, TensorId};

/// The values of a graph's variables between runs. In a new one, each has its initial value.
#[derive(Clone, Debug, Default)]
pub struct Variables(HashMap<String, Tensor>);

impl Variables {
    /// What the last run left in the variable of this name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.0.get(name)
    }

    /// Gives their initial values to those of the graph's variables that have no value yet.
    pub(super) fn declare(&mut self, graph: &Graph) {
        for variable in graph.variables() {
            if let Some(initial) = variable.initial.as_ref().filter(|_| !self.0.contains_key(&variable.name))
            {
                self.0.insert(variable.name.clone(), initial.clone());
            }
        }
    }

    pub(super) fn read(&self, graph: &Graph, id: TensorId) -> Outcome {
        let (name, declared) = (name(graph, id), &graph[id]);
        let value = self.get(name).ok_or_else(|| format!("the variable `{name}` has never been written"))?;
        match (value.dtype(), value.shape()) == (declared.dtype, &declared.shape) {
            true => Ok(value.clone()),
            false => Err(format!("the variable `{name}` holds {}{:?}", value.dtype(), value.shape())),
        }
    }

    pub(super) fn write(&mut self, graph: &Graph, id: TensorId, value: Tensor) {
        self.0.insert(name(graph, id).to_owned(), value);
    }
}

fn name(graph: &Graph, id: TensorId) -> &str {
    &graph.variable(id).expect("the validator demands a variable").name
}
