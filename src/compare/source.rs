//! The layers of a compiled file. A command stream shows none, so they are measured in its TOSA graph.

use crate::Program;
use crate::data::Samples;
use crate::error::Result;

/// The `.tosa` beside a compiled `program`, if it is that program's graph and gives the NPU's outputs for `samples`.
pub(super) fn of(program: &Program, samples: &Samples, notes: &mut Vec<String>) -> Result<Option<Program>> {
    let Some((_, compiled)) = program.code.binaries().next() else { return Ok(None) };
    let path = compiled.with_extension("tosa");
    let source = Program::open(&path).ok().filter(|source| source.interface == program.interface);
    let (path, only_outputs) = (path.display(), "only the outputs are compared");
    let (note, source) = match source {
        None => (format!("{only_outputs}: for the layers, also lower the model to {path}"), None),
        Some(source) if source.run_samples(samples)? == program.run_samples(samples)? => (
            format!("the layers are those of {path}, which gives the NPU's outputs for this data"),
            Some(source),
        ),
        Some(_) => {
            (format!("{only_outputs}: the NPU's differ from those of {path}, so build the model again"), None)
        }
    };
    notes.push(note);
    Ok(source)
}
