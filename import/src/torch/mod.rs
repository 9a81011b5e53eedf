//! From an exported PyTorch program to the core IR.

mod aliasing;
mod archive;
mod args;
mod complex;
mod constants;
mod control;
mod formula;

mod lengths;
mod loops;
mod memory;
mod origin;
mod ports;
mod refusals;
mod row;
mod rows;
mod sizes;
mod table;
#[cfg(test)]
mod tests;
mod value;
mod varying;
mod walk;

use std::collections::BTreeSet;
use std::io::{Read, Seek};

use graph::{Diagnostic, Op, Tensor};
pub use row::Row;
pub use table::rows;

use self::archive::Archive;
use crate::{ImportOptions, Imported, ReadError};

/// The error says why a layer cannot be imported.
type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// Imports what `torch.export.save` wrote.
pub(crate) fn import_from(file: impl Read + Seek, options: &ImportOptions) -> Result<Imported, ReadError> {
    let archive = Archive::read(file)?;
    let mut notes = Vec::new();
    let symbols = sizes::fix(&archive.program, options, &mut notes)?;
    let graph = ports::import(&archive, &symbols, options, &mut notes)?;

    let values = archive.program.graph_module.graph.tensor_values.values();
    let replaced: BTreeSet<_> =
        values.filter_map(|meta| meta.dtype.replaced(&options.narrow_floats)).collect();
    // The scales of a quantized model are float64, and no user chose that.
    let quantized = graph.nodes().any(|(_, node)| matches!(node.op, Op::FakeQuant(_)));
    let replaced = replaced.into_iter().filter(|&name| !(quantized && name == "float64"));
    notes.extend(replaced.map(|name| format!("the model's {name} tensors are read as float32")));

    let program = &archive.program.graph_module.graph;
    let outputs = program.outputs.iter().flat_map(|port| port.names());
    let mut ports = graph.inputs.iter().map(|port| &*port.name).chain(outputs);
    if ports.any(|name| program.tensor_values.get(name).is_some_and(|meta| meta.dtype.part().is_some())) {
        notes.push(
            "a complex input or output has a last axis for its two parts, as in torch.view_as_real".into(),
        );
    }

    let examples = archive.examples.map(|all| all.iter().map(|example| options.held(example)).collect());
    let fits = |examples: &Vec<Tensor>| {
        examples.iter().map(Tensor::ty).eq(graph.inputs.iter().map(|port| graph[port.value].ty.clone()))
    };
    Ok(Imported { examples: examples.filter(fits), graph, notes })
}
