//! `tosaic run`

use std::io::Cursor;
use std::path::{Path, PathBuf};

use graph::npz;
use itertools::Itertools;
use serde_json::json;

use super::terminal;
use crate::data::{Data, Purpose};
use crate::error::{Error, Result};
use crate::{ElementType, Interface, Program, files};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa, or a .tflite or .pte for an Ethos-U, which runs on the simulator
    model: PathBuf,
    /// A .npy for each input, in order; or one .npz, image, .wav or folder
    inputs: Vec<PathBuf>,
    /// The .npz for the outputs, in order; a .npy will do for one
    #[arg(short, long, value_name = "OUTPUTS.npz")]
    output: PathBuf,
    /// Ignore the .io.json: take and give the file's own types, and carry only a .tflite's variables as state
    #[arg(long)]
    raw: bool,
    /// Print the summary as JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        super::keep_freed_memory();
        let program = if self.raw { Program::open_raw(&self.model) } else { Program::open(&self.model) }?;
        if !self.raw && lacks_scales(&program, &self.model) {
            let note = "the model has no .io.json beside it, so nothing is quantized or dequantized";
            terminal::report("note", [note]);
        }
        let data = match &self.inputs[..] {
            [one] => Data::open(one),
            each => Data::open_each(each),
        }?;
        files::check_outputs([&self.output], program.sources(&self.model).chain(data.files()))?;
        let samples = program.samples(&terminal::with_progress(data, "running"), Purpose::Inference)?;
        terminal::report("note", samples.notes());
        let outputs = program.run_samples(&samples)?;

        let mut file = Cursor::new(Vec::new());
        match (&outputs[..], self.output.extension().is_some_and(|extension| extension == "npy")) {
            ([only], true) => npz::write_npy(&mut file, &only.0),
            (_, true) => {
                return Err(
                    Error::new(format!("a .npy cannot hold {} outputs", outputs.len())).help("name a .npz")
                );
            }
            (_, false) => {
                let names = program.interface.outputs.iter().map(|port| port.name.as_str()).collect_vec();
                let keys = distinct(&names);
                npz::write(
                    &mut file,
                    keys.iter().map(String::as_str).zip(outputs.iter().map(|output| &output.0)),
                )
            }
        }
        .map_err(|cause| Error::writing(&self.output, cause))?;
        files::write_all(&[(&self.output, file.get_ref())])?;

        let arrays = program.interface.outputs.iter().zip(&outputs);
        if self.json {
            let outputs = arrays.map(
                |(port, array)| json!({"name": port.name, "dtype": array.dtype(), "shape": array.shape()}),
            );
            return terminal::print_json(
                &json!({"output": self.output.to_string_lossy(), "outputs": outputs.collect_vec()}),
            );
        }
        let lines =
            arrays.map(|(port, array)| format!("  {}: {}{:?}\n", port.name, array.dtype(), array.shape()));
        terminal::print(format!("wrote {}\n{}", self.output.display(), lines.format("")))
    }
}

/// Whether a port may hold codes, and the file that would say what they mean is missing.
fn lacks_scales(program: &Program, path: &Path) -> bool {
    let mut ports = program.interface.inputs.iter().flatten().chain(&program.interface.outputs);
    ports.clone().all(|port| port.scale.is_none())
        && ports.any(|port| matches!(port.dtype, ElementType::Int8 | ElementType::Int16))
        && Interface::path_beside(path).is_none_or(|beside| !beside.exists())
}

/// A name that recurs, as when a model returns one tensor twice, gets its place appended.
fn distinct(names: &[&str]) -> Vec<String> {
    let key = |(place, name): (usize, &&str)| match names[..place].contains(name) {
        true => format!("{name}:{place}"),
        false => name.to_string(),
    };
    names.iter().enumerate().map(key).collect()
}
