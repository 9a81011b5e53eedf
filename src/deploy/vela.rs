//! Compiling for an Ethos-U with Vela, and reading its reports.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use passes::Accelerator;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::board::Board;
use super::estimate::{Estimate, LayerEstimate};
use super::tflite::Model;
use super::tool::{Installed, Work};
use super::{Deployment, blame};
use crate::error::{Error, Result};
use crate::program::Program;

pub(super) struct Build {
    pub(super) model: Model,
    pub(super) estimate: Estimate,
}

/// The fastest build that fits the SRAM budget, or else the smallest.
pub(super) fn build(
    program: &Program,
    vela: &Installed,
    accelerator: Accelerator,
    options: &Deployment,
) -> Result<Build> {
    let board = Board::new(accelerator, options)?;
    let compile = |strategy: Option<&str>| {
        let arguments = |input: &Path, folder: &Path| {
            let files = [input.into(), "--output-dir".into(), folder.into(), "--enable-debug-db".into()];
            files.into_iter().chain(board.arguments()).chain(strategy.map(Into::into)).collect()
        };
        let attempt = |graph: &tosa::Graph| vela.run(graph, arguments);
        let work = attempt(&program.graph)?.map_err(|said| blame::explain(program, vela, &said, attempt))?;
        let model = Model::read(&work.read("model_vela.tflite")?, &program.graph)?;
        Ok(Build { estimate: estimate(program, &board, &model, &work)?, model })
    };
    // A budget that is met anyway is not passed on: it would enlarge the cache that the memory mode sets.
    let mut best = compile(None)?;
    if let Some(budget) = options.max_sram {
        for strategy in [&format!("--arena-cache-size={budget}"), "--optimise=Size"] {
            if best.estimate.sram > budget {
                best = std::cmp::min_by_key(best, compile(Some(strategy))?, |build| build.estimate.sram);
            }
        }
    }
    Ok(best)
}

#[derive(Deserialize)]
struct Summary {
    core_clock: f64,
    cycles_total: f64,
    feature_map_storage_area: String,
}

/// A row of the debug database's `source` table: an operator of the TOSA file.
#[derive(Deserialize)]
struct Source {
    id: i64,
    /// Its place in the file.
    ext_key: i64,
}

/// A row of the `perf` table: an operation of the NPU.
#[derive(Deserialize)]
struct Performance {
    source_id: i64,
    staging_usage: u64,
    op_cycles: u64,
}

fn estimate(program: &Program, board: &Board<'_>, model: &Model, work: &Work) -> Result<Estimate> {
    let summary = work.read(&format!("model_summary_{}.csv", board.system))?;
    let summary: Summary = rows(&summary)?.pop().ok_or_else(|| unreadable("its summary is empty"))?;
    let database = String::from_utf8_lossy(&work.read("model_debug.xml")?).into_owned();
    let arena_in_sram = summary.feature_map_storage_area == "SRAM";
    let (arena, cache) = (model.arena as u64, model.cache as u64);
    Ok(Estimate {
        accelerator: board.accelerator.to_string(),
        system_config: board.system.to_owned(),
        memory_mode: board.memory.to_owned(),
        cycles: summary.cycles_total.round() as u64,
        clock_hz: summary.core_clock.round() as u64,
        sram: cache + if arena_in_sram { arena } else { 0 },
        dram: if arena_in_sram { 0 } else { arena },
        flash: (model.commands().len() + model.weights().len()) as u64,
        layers: layers(program, &table(&database, "source")?, &table(&database, "perf")?),
    })
}

fn layers(program: &Program, sources: &[Source], operations: &[Performance]) -> Vec<LayerEstimate> {
    /// Stands for the copies that Vela makes of its own accord.
    const NO_LAYER: &str = "(added by Vela)";
    let graph = &program.graph;
    let label = |operator: &tosa::Operator| {
        program.origin(operator.output).map_or(graph[operator.output].name.as_str(), |origin| origin.label())
    };
    let operator =
        |source: &Source| Some((source.id, graph.operators().get(usize::try_from(source.ext_key).ok()?)?));
    let operators: HashMap<_, _> = sources.iter().filter_map(operator).collect();

    let mut layers = IndexMap::<_, LayerEstimate>::new();
    for operator in graph.operators().iter().filter(|operator| !operator.op.is_constant()) {
        let constants = operator.inputs.iter().filter(|&&id| graph.constant(id).is_some());
        layers.entry(label(operator)).or_default().weight_bytes +=
            constants.map(|&id| graph[id].bytes() as u64).sum::<u64>();
    }
    for operation in operations {
        let layer = layers
            .entry(operators.get(&operation.source_id).map_or(NO_LAYER, |operator| label(operator)))
            .or_default();
        layer.cycles += operation.op_cycles;
        layer.sram = layer.sram.max(operation.staging_usage);
    }
    layers.into_iter().map(|(name, layer)| LayerEstimate { name: name.to_owned(), ..layer }).collect()
}

/// The debug database is XML around tables of comma-separated values.
fn table<T: DeserializeOwned>(database: &str, name: &str) -> Result<Vec<T>> {
    let values = || {
        let (_, table) = database.split_once(&format!("<table name=\"{name}\">"))?;
        Some(table.split_once("<![CDATA[")?.1.split_once("\n]]>")?.0)
    };
    rows(values().ok_or_else(|| unreadable(format!("it has no table `{name}`")))?.as_bytes())
}

fn rows<T: DeserializeOwned>(values: &[u8]) -> Result<Vec<T>> {
    csv::Reader::from_reader(values).deserialize().collect::<Result<_, _>>().map_err(unreadable)
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot understand what vela wrote: {cause}"))
        .help("try the release of Vela that the docs name")
}
