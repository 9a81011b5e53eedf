//! Making state of an input and an output that the caller would feed back, as the recurrent models of ONNX have.

use graph::{Graph, Port, State, Tensor};
use itertools::Itertools;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StateError {
    #[error("the model has no {side} named `{name}` to make state of\n  help: its {side}s are {known}")]
    Unknown { side: &'static str, name: String, known: String },
    #[error("the output `{output}` cannot be fed back to the input `{input}`: {reason}")]
    Unsuited { input: String, output: String, reason: String },
}

/// Gives the place that the input had. The state has the input's name, and begins as zeros.
pub fn make_state(graph: &mut Graph, input: &str, output: &str) -> Result<usize, StateError> {
    let (from, to) = (place(&graph.outputs, "output", output)?, place(&graph.inputs, "input", input)?);
    let (before, after) = (graph.inputs[to].value, graph.outputs[from].value);
    let (ty, given) = (graph[before].ty.clone(), &graph[after].ty);
    let reason = if graph.lengths.iter().any(|length| [length.output, length.count].contains(&from)) {
        Some("its length depends on the data".to_owned())
    } else if *given != ty {
        Some(format!("it is {given}, and the input is {ty}"))
    } else {
        (graph.outputs.len() == 1).then(|| "the model would have no output left".to_owned())
    };
    if let Some(reason) = reason {
        return Err(StateError::Unsuited { input: input.to_owned(), output: output.to_owned(), reason });
    }
    graph.outputs.remove(from);
    for later in graph.lengths.iter_mut().flat_map(|length| [&mut length.output, &mut length.count]) {
        *later -= usize::from(*later > from);
    }
    let initial = Tensor::full(ty.dtype, &ty.shape, 0.0);
    graph.states.push(State { name: graph.inputs.remove(to).name, initial, before, after });
    Ok(to)
}

fn place(ports: &[Port], side: &'static str, name: &str) -> Result<usize, StateError> {
    ports.iter().position(|port| port.name == name).ok_or_else(|| StateError::Unknown {
        side,
        name: name.to_owned(),
        known: ports.iter().map(|port| format!("`{}`", port.name)).join(", "),
    })
}
