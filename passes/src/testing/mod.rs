//! What the tests of the graph rewrites share.

mod random;

use expect_test::Expect;
use graph::{Graph, Interpreter, Tensor, Type};
pub(crate) use random::{config, graphs};

use crate::pipeline::{EXPAND, LAY_OUT, Pass, SIMPLIFY};
use crate::{IoLayout, Optimized, Pipeline};

/// What some phases of the pipeline make of a graph. Their rules must settle.
#[track_caller]
pub(crate) fn after(phases: &[&[Pass]], io_layout: IoLayout, graph: &Graph) -> Graph {
    let start = Optimized { graph: graph.clone(), bugs: Vec::new() };
    let Optimized { graph, bugs } =
        Pipeline { io_layout, ..Pipeline::default() }.run_passes(start, phases).unwrap();
    assert_eq!(bugs, []);
    graph
}

pub(crate) fn simplify(graph: &Graph) -> Graph {
    after(&[SIMPLIFY], IoLayout::Torch, graph)
}

pub(crate) fn lay_out(graph: &Graph, io_layout: IoLayout) -> Graph {
    after(&[LAY_OUT], io_layout, graph)
}

pub(crate) fn expand(graph: &Graph) -> Graph {
    after(&[EXPAND], IoLayout::Torch, graph)
}

/// Runs a pass on a graph's text. The result must read as `expected`, and compute the same.
#[track_caller]
pub(crate) fn check(pass: impl Fn(&Graph) -> Graph, text: &str, expected: &Expect) {
    expected.assert_eq(&rewritten(pass, text).to_string());
}

/// Runs a pass on a graph's text. The result must compute the same.
#[track_caller]
pub(crate) fn rewritten(pass: impl Fn(&Graph) -> Graph, text: &str) -> Graph {
    let before: Graph = text.parse().unwrap_or_else(|error| panic!("{error}"));
    let after = pass(&before);
    assert_alike(&before, &after);
    after
}

/// The operators' names as the text form has them, without the inputs and the constants.
pub(crate) fn operators(graph: &Graph) -> String {
    let text = graph.to_string();
    let names = text.lines().filter_map(|line| line.split_once(" = ")?.1.split(' ').next());
    names.filter(|name| !["input", "constant"].contains(name)).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub(crate) fn assert_alike(before: &Graph, after: &Graph) {
    let types = before.inputs.iter().map(|port| &before[port.value].ty);
    let inputs: Vec<_> = types.enumerate().map(|(seed, ty)| noise(ty, seed)).collect();
    assert_alike_on(before, after, &inputs);
}

#[track_caller]
pub(crate) fn assert_alike_on(before: &Graph, after: &Graph, inputs: &[Tensor]) {
    after.verify().unwrap();
    let [expected, got] = [before, after].map(|graph| Interpreter::new(graph).run(inputs).unwrap());
    for (expected, got) in itertools::zip_eq(expected, got) {
        assert!(
            is_close(&expected, &got),
            "{before}\nbecame\n{after}\nwhich gives {got:?}\nfor {expected:?}"
        );
    }
}

pub(crate) fn is_close(expected: &Tensor, got: &Tensor) -> bool {
    let largest = expected.values().map(f64::abs).filter(|&x| x < 1e6).fold(0.1, f64::max);
    let close = |(a, b): (f64, f64)| {
        a == b
            || (a.is_nan() && b.is_nan())
            || (a.is_finite() && (a - b).abs() <= 1e-4 * largest.max(a.abs()))
    };
    expected.ty() == got.ty() && expected.values().zip(got.values()).all(close)
}

/// Floats between -4 and 4; otherwise 0 and 1.
pub(crate) fn noise(ty: &Type, seed: usize) -> Tensor {
    let range = if ty.dtype.is_float() { "[-4,4]" } else { "[0,2]" };
    let graph: Graph = format!("x = constant {ty} ... range={range}\n").repeat(seed + 1).parse().unwrap();
    graph.nodes().next_back().and_then(|(id, _)| graph.constant(id)).unwrap().clone()
}
