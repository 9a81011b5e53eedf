//! `tosaic inspect`

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;

use super::terminal;
use crate::error::Result;
use crate::{Port, Program};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .tosa
    file: PathBuf,
    /// Print the graph as text, one operator a line
    #[arg(long, conflicts_with = "json")]
    graph: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let Program { graph, interface, .. } = Program::open(&self.file).or_else(|unusable| {
            Program::open_raw(&self.file).inspect(|_| terminal::report("warning", unusable.diagnostics()))
        })?;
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
