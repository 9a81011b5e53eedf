//! `tosaic inspect`

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;

use super::terminal;
use crate::binary::{Binary, Npu};
use crate::engine::Code;
use crate::error::{Error, Result};
use crate::{Interface, Port, Program};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa, or a .tflite or .pte for an Ethos-U
    file: PathBuf,
    /// Print the graph as text, one operator a line
    #[arg(long, conflicts_with = "json")]
    graph: bool,
    /// Print the summary as JSON
    #[arg(long)]
    pub(super) json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let Program { code, interface, .. } = Program::open(&self.file).or_else(|unusable| {
            Program::read(&self.file, None).inspect(|_| terminal::report("warning", unusable.diagnostics()))
        })?;
        match code.binaries().map(|(binary, _)| binary).collect_vec() {
            binaries if binaries.is_empty() => self.show_graphs(&code, &interface),
            binaries => self.show_binaries(&binaries, &interface),
        }
    }

    /// The NPU parts share their memory.
    fn show_binaries(&self, binaries: &[&Binary], interface: &Interface) -> Result<()> {
        let sum = |bytes: fn(&Binary) -> usize| binaries.iter().copied().map(bytes).sum::<usize>();
        let (commands, weights) = (sum(|binary| binary.commands.len()), sum(|binary| binary.weights.len()));
        let arena = binaries.iter().map(|binary| binary.arena).max().unwrap_or(0);
        let cache = binaries.iter().filter_map(|binary| binary.cache).max();
        if self.graph {
            let error = Error::new(format!("{} is compiled, and holds no TOSA graph", self.file.display()));
            return Err(error.help("lower the model to a .tosa, and inspect that"));
        }
        let target = match Npu::load(binaries[0]) {
            Ok(npu) => Some(npu.accelerator()),
            Err(failure) if failure.is_simulators_limit() => {
                terminal::report("warning", [format!("the simulator cannot run the model: {failure}")]);
                None
            }
            Err(failure) => return Err(Error::reading(&self.file, failure)),
        };
        if self.json {
            return terminal::print_json(&json!({
                "inputs": interface.inputs,
                "outputs": interface.outputs,
                "state": interface.state,
            "cpu_layers": interface.cpu_layers,
                "target": target,
                "memory_mode": interface.memory_mode,
                "command_bytes": commands,
                "weight_bytes": weights,
                "arena_bytes": arena,
                "cache_bytes": cache,
            }));
        }
        let bytes = |count: usize| format!("{count} bytes");
        let facts = [
            ("target", target),
            ("memory mode", interface.memory_mode.clone()),
            ("commands", Some(bytes(commands))),
            ("weights", Some(bytes(weights))),
            ("arena", Some(bytes(arena))),
            ("cache", cache.filter(|&cache| cache > 0).map(bytes)),
        ];
        let lines = facts.into_iter().filter_map(|(fact, value)| Some(format!("{fact}: {}\n", value?)));
        terminal::print(format!("{interface}{}", lines.format("")))
    }

    fn show_graphs(&self, code: &Code, interface: &Interface) -> Result<()> {
        if self.graph {
            return terminal::print(code.graphs().join("\n"));
        }
        let summary = code.summary();
        if self.json {
            let operators = summary.operators.iter().map(|(kind, count)| (kind.to_string(), json!(count)));
            return terminal::print_json(&json!({
                "inputs": interface.inputs,
                "outputs": interface.outputs,
                "state": interface.state,
            "cpu_layers": interface.cpu_layers,
                "operators": serde_json::Map::from_iter(operators),
                "weight_bytes": summary.weight_bytes,
                "macs": summary.macs,
            }));
        }
        let states = interface.state.iter().map(|state| &state.port);
        let ports = interface.inputs.iter().flatten().chain(&interface.outputs).chain(states);
        let quantization = |port: &Port| {
            Some(format!(
                "`{}` has scale {} and zero point {}\n",
                port.name, port.scale? as f32, port.zero_point?
            ))
        };
        terminal::print(format!("{summary}{}", ports.filter_map(quantization).format("")))
    }
}
