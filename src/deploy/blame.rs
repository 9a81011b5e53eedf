//! Which layer a tool refuses, or compiles wrongly.
//!
//! The tools name no tensor when they fail. So they are given shorter and shorter starts of the graph,
//! until the layer is found that brings the same failure about.

use std::collections::HashSet;
use std::sync::Arc;

use graph::{Diagnostic, Origin};
use itertools::Itertools;
use tosa::{DType, Graph, Op};

use super::tool::{Installed, Verdict};
use crate::error::{Error, ErrorKind, Result};
use crate::program::Program;

/// `said` is how `attempt` refused the program's whole graph.
pub(super) fn explain<T>(
    program: &Program,
    tool: &Installed,
    said: &str,
    attempt: impl Fn(&Graph) -> Result<Verdict<T>>,
) -> Error {
    let fails_alike = |graph: &Graph| matches!(attempt(graph), Ok(Err(again)) if again == said);
    let unplaced = Error::tool(format!("{} failed: {said}", tool.name()));
    if fails_alike(&trivial()) {
        return unplaced.help("your model is not the cause: check the board's options, and the installation");
    }
    match first_layer(program, |start| Some(fails_alike(start))) {
        Some(origin) => {
            Error::about_layers([Diagnostic::new(origin, format!("is refused by {}", tool.name()))
                .limit(said)
                .help("write the layer in another way or choose another target, and please report this")])
            .of_kind(ErrorKind::Tool)
        }
        None => unplaced,
    }
}

/// The last layer of the shortest start that `fails`, by bisection. A start for which that gives `None` is passed over.
pub(super) fn first_layer(program: &Program, fails: impl Fn(&Graph) -> Option<bool>) -> Option<&Arc<Origin>> {
    let graph = program.graph();
    let computed = graph.operators().iter().enumerate().filter(|(_, operator)| !operator.op.is_constant());
    let origins = computed.filter_map(|(index, operator)| Some((index, program.origin(operator.output)?)));
    let mut ends = origins.coalesce(|a, b| if a.1 == b.1 { Ok(b) } else { Err((a, b)) }).collect_vec();
    let mut blamed = None;
    while let Some(&(last, origin)) = ends.get(ends.len() / 2) {
        let middle = ends.len() / 2;
        match fails(&up_to(graph, last)) {
            Some(true) => {
                blamed = Some(origin);
                ends.truncate(middle);
            }
            Some(false) => drop(ends.drain(..=middle)),
            None => drop(ends.remove(middle)),
        }
    }
    blamed
}

/// A graph that only wrong settings or a broken installation can fail.
pub(super) fn trivial() -> Graph {
    let mut graph = Graph::new();
    let x = graph.add_input("x", DType::Int8, &[1]);
    let y = graph.add("y", Op::Identity, &[x], DType::Int8, &[1]);
    graph.add_output(y);
    graph
}

/// The operators up to this index. Its outputs are the results that the rest of the graph, or its caller, reads.
fn up_to(graph: &Graph, last: usize) -> Graph {
    let (start, rest) = graph.operators().split_at(last + 1);
    let read: HashSet<_> = rest.iter().flat_map(|operator| &operator.inputs).chain(graph.outputs()).collect();
    let ends = start.iter().filter(|operator| !operator.op.is_constant() && read.contains(&operator.output));
    graph.pruned_to(&ends.map(|operator| operator.output).collect_vec())
}
