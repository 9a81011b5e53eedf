//! Cutting a graph down to the few operators that show a fault.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use tosa::{DType, Executor, Graph, Tensor, TensorId};

/// A small part of `graph` that still `fails`, on the values that its inputs have in the whole.
pub fn shrink(graph: &Graph, inputs: &[Tensor], fails: impl Fn(&Graph, &[Tensor]) -> bool) -> Graph {
    let computed = graph.operators().iter().filter(|operator| !operator.op.is_constant());
    let places = computed.map(|it| it.output).filter(|&id| graph[id].dtype != DType::Int48).collect_vec();
    let given = graph.inputs().iter().copied().zip(inputs.iter().cloned());
    let (whole, its_inputs) = part(graph, &given.clone().collect(), &places);
    let values = Executor::new(&whole).unwrap().run(&its_inputs).unwrap();

    let still_fails = |cuts: &HashMap<_, _>, outputs: &[TensorId]| {
        let (part, inputs) = part(graph, cuts, outputs);
        fails(&part, &inputs)
    };
    let mut cuts: HashMap<_, _> = given.collect();
    let first = places.iter().find(|&&id| still_fails(&cuts, &[id]));
    let outputs = first.map_or(graph.outputs(), std::slice::from_ref);
    for (&id, value) in places.iter().zip(values).rev() {
        if !outputs.contains(&id) && needed(graph, &cuts, outputs).contains(&id) {
            cuts.insert(id, value);
            if !still_fails(&cuts, outputs) {
                cuts.remove(&id);
            }
        }
    }
    part(graph, &cuts, outputs).0
}

/// The tensors from `outputs` back to `cuts`.
fn needed(graph: &Graph, cuts: &HashMap<TensorId, Tensor>, outputs: &[TensorId]) -> HashSet<TensorId> {
    let mut needed: HashSet<_> = outputs.iter().copied().collect();
    for operator in graph.operators().iter().rev() {
        if needed.contains(&operator.output) && !cuts.contains_key(&operator.output) {
            needed.extend(&operator.inputs);
        }
    }
    needed
}

/// The graph from `cuts` to `outputs`, and its inputs.
fn part(graph: &Graph, cuts: &HashMap<TensorId, Tensor>, outputs: &[TensorId]) -> (Graph, Vec<Tensor>) {
    let (mut part, mut inputs, mut new) = (Graph::new(), Vec::new(), HashMap::new());
    let needed = needed(graph, cuts, outputs);
    let order = graph.inputs().iter().copied().chain(graph.operators().iter().map(|it| it.output));
    for id in order.filter(|id| needed.contains(id)) {
        let (info, name) = (&graph[id], format!("t{}", new.len()));
        let copy = match graph.producer(id).filter(|_| !cuts.contains_key(&id)) {
            Some(operator) => {
                let operands = operator.inputs.iter().map(|id| new[id]).collect_vec();
                part.add(&name, operator.op.clone(), &operands, info.dtype, &info.shape)
            }
            None => {
                inputs.push(cuts[&id].clone());
                part.add_input(&name, info.dtype, &info.shape)
            }
        };
        new.insert(id, copy);
    }
    outputs.iter().for_each(|id| part.add_output(new[id]));
    (part, inputs)
}
