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
        match code {
            Code::Tosa(graph) => self.show_graph(&graph, &interface),
            Code::Compiled(binary, _) => self.show_binary(&binary, &interface),
        }
    }

    fn show_binary(&self, binary: &Binary, interface: &Interface) -> Result<()> {
        if self.graph {
            let error = Error::new(format!("{} is compiled, and holds no TOSA graph", self.file.display()));
            return Err(error.help("lower the model to a .tosa, and inspect that"));
        }
        let target = match Npu::load(binary) {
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
                "target": target,
                "memory_mode": interface.memory_mode,
                "command_bytes": binary.commands.len(),
                "weight_bytes": binary.weights.len(),
                "arena_bytes": binary.arena,
                "cache_bytes": binary.cache,
            }));
        }
        let bytes = |count: usize| format!("{count} bytes");
        let facts = [
            ("target", target),
            ("memory mode", interface.memory_mode.clone()),
            ("commands", Some(bytes(binary.commands.len()))),
            ("weights", Some(bytes(binary.weights.len()))),
            ("arena", Some(bytes(binary.arena))),
            ("cache", binary.cache.filter(|&cache| cache > 0).map(bytes)),
        ];
        let lines = facts.into_iter().filter_map(|(fact, value)| Some(format!("{fact}: {}\n", value?)));
        terminal::print(format!("{interface}{}", lines.format("")))
    }

    fn show_graph(&self, graph: &tosa::Graph, interface: &Interface) -> Result<()> {
        if self.graph {
            return terminal::print(graph);
        }
        let summary = graph.summary();
        if self.json {
            let operators = summary.operators.iter().map(|(kind, count)| (kind.to_string(), json!(count)));
            return terminal::print_json(&json!({
                "inputs": interface.inputs,
                "outputs": interface.outputs,
                "state": interface.state,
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
