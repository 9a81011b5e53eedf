//! Compiling for an Ethos-U with Vela, and reading its reports.

use std::collections::HashMap;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tosa::{Graph, TensorId};

use super::board::Board;
use super::estimate::{Estimate, LayerEstimate};
use super::tool::{Installed, Verdict, Work};
use super::{blame, in_place};
use crate::binary::{Binary, Format, Placed};
use crate::engine::{Body, Code};
use crate::error::{Error, Result};
use crate::interface::{Port, State};
use crate::program::Program;

/// Vela, set up for a board.
pub(super) struct Vela<'a> {
    pub(super) tool: &'a Installed,
    pub(super) board: Board<'a>,
}

pub(super) struct Build {
    /// As Vela wrote it.
    pub(super) tflite: Vec<u8>,
    pub(super) binary: Binary,
    pub(super) estimate: Estimate,
}

/// How much SRAM a build may take.
#[derive(Clone, Copy)]
pub(super) enum Room {
    Any,
    Within(u64),
    /// The fastest build is known to take more.
    Tight(u64),
}

impl Room {
    pub(super) fn new(program: &Program, max_sram: Option<u64>) -> Self {
        match &program.sram_fit {
            Some(fit) => Self::Tight(max_sram.unwrap_or(fit.budget)),
            None => max_sram.map_or(Self::Any, Self::Within),
        }
    }

    /// Vela's arguments, from the fastest to the smallest. A budget that is met anyway is not passed on: it would enlarge
    /// the cache that the memory mode sets.
    fn strategies(self) -> Vec<Option<String>> {
        let sparing =
            |budget| vec![Some(format!("--arena-cache-size={budget}")), Some("--optimise=Size".to_owned())];
        match self {
            Self::Any => vec![None],
            Self::Within(budget) => [vec![None], sparing(budget)].concat(),
            Self::Tight(budget) => sparing(budget),
        }
    }
}

const TFLITE: &str = "model_vela.tflite";

impl Vela<'_> {
    pub(super) fn build_all(&self, parts: &[Program], room: Room) -> Result<Vec<Build>> {
        let builds: Vec<_> = parts.par_iter().map(|part| self.build(part, room, &[])).collect();
        builds.into_iter().collect()
    }

    /// A build that keeps all the state [in place](in_place) that can be, if there is any and Vela manages it.
    pub(super) fn build_in_place(&self, program: &Program, room: Room) -> Option<Build> {
        let states = program.interface.state.iter().filter(|_| !program.has_cpu_parts());
        let states = states.filter(|state| in_place::is_possible(program.graph(), state)).collect_vec();
        (!states.is_empty()).then(|| self.build(program, room, &states).ok())?
    }

    /// The fastest build that fits the SRAM budget, or else the smallest. The states `kept` become variables.
    fn build(&self, program: &Program, room: Room, kept: &[&State]) -> Result<Build> {
        let with_variables = (!kept.is_empty()).then(|| in_place::with_variables(program, kept));
        let given = with_variables.as_ref().unwrap_or(program);
        let compile = |strategy: Option<String>| {
            let (graph, attempt) = (program.graph(), |graph: &Graph| self.run(graph, strategy.as_deref()));
            let work = match kept {
                [] => attempt(graph)?.map_err(|said| blame::explain(program, self.tool, &said, attempt))?,
                _ => attempt(given.graph())?.map_err(Error::tool)?,
            };
            let tflite = work.read(TFLITE)?;
            let binary = Format::Tflite.read(&tflite).map_err(unreadable)?.binary;
            let binary =
                in_place::with_ports(binary, graph, kept).ok_or_else(|| unreadable("it lacks a variable"))?;
            check_ports(&binary.inputs, graph, graph.inputs())?;
            check_ports(&binary.outputs, graph, graph.outputs())?;
            let estimate =
                Estimate { vela_argument: strategy.clone(), ..estimate(given, &self.board, &binary, &work)? };
            Ok(Build { estimate, tflite, binary })
        };
        let mut strategies = room.strategies().into_iter();
        let mut best = compile(strategies.next().flatten())?;
        for strategy in strategies {
            if matches!(room, Room::Within(budget) | Room::Tight(budget) if best.estimate.sram > budget) {
                best = std::cmp::min_by_key(best, compile(strategy)?, |build| build.estimate.sram);
            }
        }
        Ok(best)
    }

    /// The estimate for a program without an NPU part, which still tells what the board is.
    pub(super) fn idle(&self) -> Result<Estimate> {
        let graph = blame::trivial();
        let ports = crate::open::bare_ports(&graph);
        let program = Program::new(
            Code::whole(Body::Tosa(graph.into(), Default::default()), ports),
            Default::default(),
        );
        Ok(Estimate {
            cycles: 0,
            flash: 0,
            layers: Vec::new(),
            ..self.build(&program, Room::Any, &[])?.estimate
        })
    }

    /// Another graph, compiled as `build` was; `None` if that fails. It lacks the inputs that the graph does not read.
    pub(super) fn compile_like(&self, build: &Build, graph: &Graph) -> Option<Binary> {
        let work = self.run(graph, build.estimate.vela_argument.as_deref()).ok()?.ok()?;
        let binary = Format::Tflite.read(&work.read(TFLITE).ok()?).ok()?.binary;
        check_ports(&binary.outputs, graph, graph.outputs()).ok().map(|()| binary)
    }

    fn run(&self, graph: &Graph, strategy: Option<&str>) -> Result<Verdict<Work>> {
        self.tool.run(graph, |input, folder| {
            let files = [input.into(), "--output-dir".into(), folder.into(), "--enable-debug-db".into()];
            files.into_iter().chain(self.board.arguments()).chain(strategy.map(Into::into)).collect()
        })
    }
}

fn check_ports(placed: &[Placed], graph: &Graph, ids: &[TensorId]) -> Result<()> {
    let describe =
        |port: &Port| (port.name.clone(), port.shape.iter().product::<usize>(), port.dtype.bytes());
    let theirs = placed.iter().map(|placed| describe(&placed.port)).collect_vec();
    let ours = ids.iter().map(|&id| describe(&Port::bare(&graph[id]))).collect_vec();
    if theirs == ours { Ok(()) } else { Err(unreadable(format!("the ports are {theirs:?}, not {ours:?}"))) }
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
    id: i64,
    source_id: i64,
    staging_usage: u64,
    op_cycles: u64,
}

/// A row of the `perf_debug` table, which tells more of an operation.
#[derive(Deserialize)]
struct Streams {
    id: i64,
    weight_total_bytes: Option<u64>,
    scales_total_bytes: Option<u64>,
}

fn estimate(program: &Program, board: &Board<'_>, binary: &Binary, work: &Work) -> Result<Estimate> {
    let summary = work.read(&format!("model_summary_{}.csv", board.system))?;
    let summary: Summary = rows(&summary)?.pop().ok_or_else(|| unreadable("its summary is empty"))?;
    let database = String::from_utf8_lossy(&work.read("model_debug.xml")?).into_owned();
    let arena_in_sram = summary.feature_map_storage_area == "SRAM";
    let (arena, cache) = (binary.arena as u64, binary.cache.unwrap_or(0) as u64);
    Ok(Estimate {
        accelerator: board.accelerator.to_string(),
        system_config: board.system.to_owned(),
        memory_mode: board.memory.to_owned(),
        cycles: summary.cycles_total.round() as u64,
        clock_hz: summary.core_clock.round() as u64,
        sram: cache + if arena_in_sram { arena } else { 0 },
        dram: if arena_in_sram { 0 } else { arena },
        flash: (binary.commands.len() + binary.weights.len()) as u64,
        layers: layers(
            program,
            &table(&database, "source")?,
            &table(&database, "perf")?,
            &table(&database, "perf_debug")?,
        ),
        vela_argument: None,
        verified: false,
        warnings: Vec::new(),
    })
}

fn layers(
    program: &Program,
    sources: &[Source],
    operations: &[Performance],
    streams: &[Streams],
) -> Vec<LayerEstimate> {
    /// Stands for the copies that Vela makes of its own accord.
    const NO_LAYER: &str = "(added by Vela)";
    let graph = program.graph();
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
    let bytes =
        |it: &Streams| (it.id, it.weight_total_bytes.unwrap_or(0) + it.scales_total_bytes.unwrap_or(0));
    let streams: HashMap<_, _> = streams.iter().map(bytes).collect();
    for operation in operations {
        let layer = layers
            .entry(operators.get(&operation.source_id).map_or(NO_LAYER, |operator| label(operator)))
            .or_default();
        layer.cycles += operation.op_cycles;
        layer.flash += streams.get(&operation.id).unwrap_or(&0);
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
    Error::tool(format!("cannot understand what vela wrote: {cause}"))
        .help("try the release of Vela that the docs name")
}
