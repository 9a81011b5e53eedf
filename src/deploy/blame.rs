//! Which layer a tool's refusal is about.
//!
//! The tools name no tensor when they fail. So they are given shorter and shorter starts of the graph,
//! until the layer is found that brings the same refusal about.

use std::collections::HashSet;

use graph::Diagnostic;
use itertools::Itertools;
use tosa::{DType, Graph, Op};

use super::tool::{Installed, Verdict};
use crate::error::{Error, Result};
use crate::program::Program;

/// `said` is how `attempt` refused the program's whole graph.
pub(super) fn explain<T>(
    program: &Program,
    tool: &Installed,
    said: &str,
    attempt: impl Fn(&Graph) -> Result<Verdict<T>>,
) -> Error {
    let graph = &program.graph;
    let fails_alike = |graph: &Graph| matches!(attempt(graph), Ok(Err(again)) if again == said);
    let unplaced = Error::new(format!("{} failed: {said}", tool.name()));
    if fails_alike(&trivial()) {
        return unplaced.help("it fails so on any model: check the board's options, and the installation");
    }
    let computed = graph.operators().iter().enumerate().filter(|(_, operator)| !operator.op.is_constant());
    let origins = computed.filter_map(|(index, operator)| Some((index, program.origin(operator.output)?)));
    let ends = origins.coalesce(|a, b| if a.1 == b.1 { Ok(b) } else { Err((a, b)) }).collect_vec();
    match ends.get(ends.partition_point(|&(last, _)| !fails_alike(&up_to(graph, last)))) {
        Some((_, origin)) => {
            Error::about_layers([Diagnostic::new(origin, format!("is refused by {}", tool.name()))
                .limit(said)
                .help("write the layer in another way or choose another target, and please report this")])
        }
        None => unplaced,
    }
}

/// A graph that only wrong settings or a broken installation can fail.
fn trivial() -> Graph {
    let mut graph = Graph::new();
    let x = graph.add_input("x", DType::Int8, &[1]);
    let y = graph.add("y", Op::Identity, &[x], DType::Int8, &[1]);
    graph.add_output(y);
    graph
}

/// The operators up to this index. Each result that none of them reads is an output.
fn up_to(graph: &Graph, last: usize) -> Graph {
    let start = &graph.operators()[..=last];
    let read: HashSet<_> = start.iter().flat_map(|operator| &operator.inputs).collect();
    let ends = start.iter().filter(|operator| !operator.op.is_constant() && !read.contains(&operator.output));
    graph.pruned_to(&ends.map(|operator| operator.output).collect_vec())
}
