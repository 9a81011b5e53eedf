//! The precision of squares, and of the spectrum that a logarithm is taken of.

use graph::{BinaryOp, Op, Reduction, ValueId, ValueMap};

use crate::analysis::{has_logarithm, is_square};
use crate::problem::Problem;
use crate::{Precision, Support, Use};

/// Makes wide the values that should be, and int16 the spectra. The user's int16 leaves a square wide, as it would
/// be without.
pub(crate) fn widen(problem: Problem<'_>, precisions: &mut ValueMap<Precision>) {
    let (Problem { groups, overrides, .. }, wide) = (problem, problem.wide_values());
    for id in groups.leaders() {
        let is_possible = wide.possible[id] && !overrides[id].has_range();
        precisions[id] = match (precisions[id], overrides[id].precision) {
            (Precision::Float, _) | (_, Some(Precision::Int8)) => continue,
            _ if is_possible && wide.wanted[id] => Precision::Int32,
            (Precision::Int32, _) if !is_possible && problem.allows_int16(id) => Precision::Int16,
            (Precision::Int32, _) if !is_possible => Precision::Int8,
            (precision, _) => precision,
        };
    }
    let spectra = spectra(problem);
    for id in groups.leaders().filter(|&id| spectra[id]) {
        let is_free = overrides[id].precision.is_none() && problem.pinned(id).is_none();
        if is_free && takes_int16(problem, precisions, id) {
            precisions[id] = precisions[id].max(Precision::Int16);
        }
    }
}

/// The convolutions that have 16-bit weights unless the user asks for a width. With 8 bits, a Fourier basis leaks
/// the loudest bin into all others, about 50 dB down.
pub(crate) fn fine_layers(problem: Problem<'_>, precisions: &ValueMap<Precision>) -> ValueMap<bool> {
    let (Problem { graph, groups, .. }, spectra) = (problem, spectra(problem));
    let is_fine = |(id, node): (ValueId, &graph::Node)| {
        matches!(node.op, Op::Convolution { .. })
            && problem.options.weight_bits == 8
            && spectra[groups.leader[id]]
            && precisions[groups.leader[node.operands[0]]] == Precision::Int16
    };
    graph.nodes().map(is_fine).collect()
}

/// A wide value is computed in integers, so one that reads a float is a float too.
pub(super) fn floats_spread(problem: Problem<'_>, precisions: &ValueMap<Precision>) -> ValueMap<Precision> {
    let (Problem { graph, groups, .. }, mut precisions) = (problem, precisions.clone());
    for id in groups.leaders() {
        let mut operands = groups.members[id].iter().flat_map(|&member| &graph[member].operands);
        if precisions[id] == Precision::Int32
            && operands.any(|&x| precisions[groups.leader[x]] == Precision::Float)
        {
            precisions[id] = Precision::Float;
        }
    }
    precisions
}

/// The leaders on the way from a signal to the logarithm of its power or magnitude, where all other steps are linear.
/// The logarithm shows the quietest bin as clearly as the loudest.
fn spectra(problem: Problem<'_>) -> ValueMap<bool> {
    let (Problem { graph, groups, .. }, wide) = (problem, problem.wide_values());
    let is_wide = |id: ValueId| wide.wanted[groups.leader[id]];
    let passes =
        |id: ValueId| is_wide(id) || is_linear(problem, id) || graph[id].operands.iter().any(|&x| is_wide(x));
    let mut after_square = graph.table(false);
    for (id, node) in graph.nodes() {
        after_square[id] = is_wide(id) || passes(id) && node.operands.iter().any(|&x| after_square[x]);
    }
    let mut marked = graph.table(false);
    for (id, node) in graph.nodes().rev() {
        let is_end = matches!(&node.op, Op::Map(function) if has_logarithm(function))
            && after_square[node.operands[0]];
        if is_end || marked[id] && passes(id) {
            node.operands.iter().for_each(|&operand| marked[operand] = true);
        }
    }
    let mut spectra = graph.table(false);
    graph
        .nodes()
        .filter(|&(id, _)| marked[id] && !is_wide(id))
        .for_each(|(id, _)| spectra[groups.leader[id]] = true);
    spectra
}

fn is_linear(problem: Problem<'_>, id: ValueId) -> bool {
    let (graph, node) = (problem.graph, &problem.graph[id]);
    match &node.op {
        Op::Map(function) => function.as_line().is_some_and(|line| !line.is_even && line.floor.is_infinite()),
        Op::Binary(BinaryOp::Mul | BinaryOp::Div) | Op::Convolution { .. } => {
            graph.holds_constant(node.operands[1])
        }
        Op::Binary(BinaryOp::Add | BinaryOp::Sub)
        | Op::Reduce { reduction: Reduction::Sum | Reduction::Mean, .. }
        | Op::Concat { .. }
        | Op::Pad { .. }
        | Op::Gather { .. }
        | Op::Cast(_) => true,
        op => op.only_moves(),
    }
}

/// Whether int16 needs nothing that is in doubt on the target. A wide square and a plain scaling need no table.
fn takes_int16(problem: Problem<'_>, precisions: &ValueMap<Precision>, leader: ValueId) -> bool {
    let Problem { graph, groups, target, .. } = problem;
    let is_sure = |id: ValueId| match &graph[id].op {
        Op::Map(function) => match function.as_power() {
            (None, _) if is_square(graph, id) && precisions[groups.leader[id]] == Precision::Int32 => true,
            (None, power) if is_linear(problem, id) && power.is_plain() && power.gain > 0.0 => true,
            _ => target.int16(Use::Operand(&graph[id].op, 0)) <= Support::Doubled,
        },
        op => target.int16(Use::Operand(op, 0)) <= Support::Doubled,
    };
    problem.allows_int16(leader)
        && target.has(Precision::Int16)
        && groups.members[leader].iter().copied().chain(groups.outside_readers(leader)).all(is_sure)
}
