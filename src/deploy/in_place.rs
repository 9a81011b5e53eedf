//! State that the NPU updates where it lies, so that nothing has to copy it from an output back to an input.
//!
//! Vela gives a variable one address for good, and has operators read and write it there. It does not order those
//! reads and writes, and the simulator cannot see an operation overwrite what it has yet to read. So only a state whose
//! old value serves for nothing but a pointwise update becomes a variable, as a key-value cache does.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use tosa::{DType, Graph, NanMode, Op, TensorId};

use crate::binary::{Binary, Placed};
use crate::engine::{Body, Code};
use crate::interface::{Port, State};
use crate::open::bare_ports;
use crate::program::Program;

/// Copying fewer costs next to nothing, and leaves Vela free to reuse their memory.
const FEWEST_BYTES: usize = 256;

pub(super) fn is_possible(graph: &Graph, state: &State) -> bool {
    let (old, new) = (graph.inputs()[state.input], graph.outputs()[state.output]);
    // The tensors that hold something of the old value, and those of them that nothing has read yet.
    let (mut stale, mut unread) = (HashSet::from([old]), HashSet::from([old]));
    let mut is_updated = false;
    for operator in graph.operators() {
        if !operator.inputs.iter().any(|id| stale.contains(id)) {
            continue;
        }
        let keeps_places =
            matches!(operator.op, Op::Select | Op::Add | Op::Mul | Op::Rescale { .. } | Op::Clamp { .. });
        if is_updated || !keeps_places || graph[operator.output].shape != graph[old].shape {
            return false;
        }
        unread.retain(|id| !operator.inputs.contains(id));
        is_updated = operator.output == new;
        if !is_updated {
            stale.insert(operator.output);
            unread.insert(operator.output);
        }
    }
    let returned = graph.outputs().iter().filter(|&id| *id == new || stale.contains(id));
    let is_cache =
        matches!(graph[old].dtype, DType::Int8 | DType::Int16) && graph[old].bytes() >= FEWEST_BYTES;
    is_cache && is_updated && unread.is_empty() && returned.count() == 1
}

/// The program for Vela, with a variable for the two ports of each state.
pub(super) fn with_variables(program: &Program, states: &[&State]) -> Program {
    let Some(Body::Tosa(graph, origins)) = program.code.parts.first().map(|part| &part.body) else {
        return program.clone();
    };
    let mut origins = Arc::unwrap_or_clone(origins.clone());
    let (mut copy, mut moved) = (Graph::new(), HashMap::new());
    for (place, &id) in graph.inputs().iter().enumerate() {
        let info = &graph[id];
        let tensor = match states.iter().any(|state| state.input == place) {
            true => copy.add_variable(&info.name, info.dtype, &info.shape, None),
            false => copy.add_input(&info.name, info.dtype, &info.shape),
        };
        moved.insert(id, tensor);
    }
    let is_kept = |id: TensorId| states.iter().any(|state| graph.outputs()[state.output] == id);
    for operator in graph.operators() {
        if operator.op != Op::Reshape || !is_kept(operator.inputs[0]) {
            copy.copy_operator(graph, operator, &mut moved);
            continue;
        }
        // To read a variable in another shape, Vela would copy it twice, and slowly. One CLAMP is enough.
        let (id, info) = (operator.inputs[0], &graph[operator.inputs[0]]);
        let (min, max) = info.dtype.range().expect("the state holds integers").into_inner();
        let clamp = Op::Clamp { min: min as f64, max: max as f64, nan_mode: NanMode::Propagate };
        let (own, read) = (moved[&id], copy.add(&info.name, clamp, &[moved[&id]], info.dtype, &info.shape));
        origins.extend(program.origin(id).map(|origin| (copy[read].name.clone(), origin.clone())));
        moved.insert(id, read);
        copy.copy_operator(graph, operator, &mut moved);
        moved.insert(id, own);
    }
    for (place, id) in graph.outputs().iter().enumerate() {
        match states.iter().find(|state| state.output == place) {
            Some(state) => copy.add_write(moved[&graph.inputs()[state.input]], moved[id]),
            None => copy.add_output(moved[id]),
        }
    }
    let ports = bare_ports(&copy);
    Program::new(Code::whole(Body::Tosa(copy.into(), origins.into()), ports), Default::default())
}

/// What Vela made of [`with_variables`], with the ports of `graph`. `None` if a variable is missing.
pub(super) fn with_ports(mut binary: Binary, graph: &Graph, states: &[&State]) -> Option<Binary> {
    let variables = binary.inputs.split_off(binary.inputs.len().checked_sub(states.len())?);
    binary.outputs.truncate(binary.outputs.len().checked_sub(states.len())?);
    let placed = |state: &State, id: TensorId| {
        let name = &graph[graph.inputs()[state.input]].name;
        let offset = variables.iter().find(|variable| variable.port.name == *name)?.offset;
        Some(Placed { offset, port: Port::bare(&graph[id]) })
    };
    for state in states.iter().sorted_by_key(|state| state.input) {
        binary
            .inputs
            .insert(state.input.min(binary.inputs.len()), placed(state, graph.inputs()[state.input])?);
    }
    for state in states.iter().sorted_by_key(|state| state.output) {
        binary
            .outputs
            .insert(state.output.min(binary.outputs.len()), placed(state, graph.outputs()[state.output])?);
    }
    Some(binary)
}

#[test]
fn only_a_pointwise_update_is_made_in_place() {
    let is_possible = |build: fn(&mut Graph, TensorId) -> Vec<TensorId>| {
        let mut graph = Graph::new();
        let old = graph.add_input("old", DType::Int8, &[256]);
        build(&mut graph, old).into_iter().for_each(|id| graph.add_output(id));
        is_possible(&graph, &State::filled(Port::bare(&graph[old]), 0, 0, 0))
    };
    fn then(graph: &mut Graph, op: Op, operands: &[TensorId]) -> TensorId {
        graph.add("new", op, operands, DType::Int8, &[256])
    }
    assert!(is_possible(|graph, old| {
        let new = then(graph, Op::Add, &[old, old]);
        vec![new, then(graph, Op::Reverse { axis: 0 }, &[new])]
    }));
    assert!(!is_possible(|graph, old| vec![then(graph, Op::Reverse { axis: 0 }, &[old])]));
    assert!(!is_possible(|graph, old| vec![
        then(graph, Op::Add, &[old, old]),
        then(graph, Op::Add, &[old, old])
    ]));
    assert!(!is_possible(|graph, old| {
        let other = then(graph, Op::Add, &[old, old]);
        vec![then(graph, Op::Add, &[old, other]), other]
    }));
}
