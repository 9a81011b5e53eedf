//! Which values can be wide, and which should be. A square has twice the bits of its root, and needs them until a
//! root, a logarithm or a division takes them back.

use graph::{
    BinaryOp, Comparison, Function, Graph, Op, PoolKind, Reduction, Step, ValueId, ValueMap, Window,
};

use super::groups::Groups;
use crate::{Precision, Target};

/// The lowering merges axes beyond TOSA's only for narrow values.
const MOST_AXES: usize = 6;

/// Each table has an entry for each leader.
pub(crate) struct WideValues {
    /// Squares and what is summed from them, where every reader takes a wide operand.
    pub possible: ValueMap<bool>,
    /// Those of them that lead to a root, a logarithm or a division.
    pub wanted: ValueMap<bool>,
}

impl WideValues {
    pub(crate) fn new(graph: &Graph, groups: &Groups, target: &dyn Target) -> Self {
        let has_int16 = target.has(Precision::Int16);
        let mut possible = graph.table(false);
        for leader in groups.leaders() {
            let is_wide = |operand: &ValueId| possible[groups.leader[*operand]];
            let wide_operands = |id: ValueId| graph[id].operands.iter().filter(|x| is_wide(x)).count();
            let members = || groups.members[leader].iter().copied();
            let can_give = |id: ValueId| match graph[id].op {
                _ if graph[id].ty.rank() > MOST_AXES => false,
                Op::Map(_) if is_square(graph, id) => wide_operands(id) == 0,
                Op::Binary(BinaryOp::Mul) => wide_operands(id) < 2 && gives_wide(graph, id, has_int16),
                _ => gives_wide(graph, id, has_int16),
            };
            possible[leader] = members().any(|id| is_square(graph, id) || wide_operands(id) > 0)
                && members().all(can_give)
                && !groups.leaves_graph(graph, leader)
                && groups.outside_readers(leader).all(|reader| reads_wide(graph, reader, has_int16));
        }
        let mut wanted = graph.table(false);
        for leader in groups.leaders().rev().filter(|&leader| possible[leader]) {
            let needs_digits = |reader: ValueId| match &graph[reader].op {
                _ if wanted[groups.leader[reader]] => true,
                Op::Map(function) => is_steep(function),
                Op::Binary(BinaryOp::Div) => !graph.holds_constant(graph[reader].operands[1]),
                _ => false,
            };
            wanted[leader] = groups.outside_readers(leader).any(needs_digits);
        }
        Self { possible, wanted }
    }
}

pub(crate) fn is_square(graph: &Graph, id: ValueId) -> bool {
    matches!(&graph[id].op, Op::Map(function) if function.as_power().1.exponent == 2.0)
}

fn gives_wide(graph: &Graph, id: ValueId, has_int16: bool) -> bool {
    let node = &graph[id];
    let constant_holds = |place: usize, holds: fn(f64) -> bool| {
        graph.held_constant(node.operands[place]).is_some_and(|constant| constant.values().all(holds))
    };
    let is_finite =
        |place| !graph.holds_constant(node.operands[place]) || constant_holds(place, f64::is_finite);
    match &node.op {
        Op::Map(function) => function.as_line().is_some(),
        Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul) | Op::Concat { .. } => {
            (0..node.operands.len()).all(is_finite)
        }
        Op::Binary(BinaryOp::Div) => constant_holds(1, f64::is_normal),
        // A filter bank. With weights of both signs, the worst case would lie far beyond any real sum.
        Op::Convolution { .. } => {
            reads_wide(graph, id, has_int16) && constant_holds(1, |weight| weight >= 0.0)
        }
        Op::Pool { kind, windows } => {
            *kind == PoolKind::Average && has_int16 && Window::are_unpadded(windows)
        }
        Op::Reduce { reduction, .. } => *reduction != Reduction::Product,
        Op::Pad { value, .. } => *value == 0.0,
        op => op.only_moves(),
    }
}

fn reads_wide(graph: &Graph, id: ValueId, has_int16: bool) -> bool {
    let node = &graph[id];
    match &node.op {
        Op::Map(function) => is_continuous(function),
        Op::Binary(BinaryOp::Div) if !graph.holds_constant(node.operands[1]) => true,
        Op::Convolution { .. } => {
            has_int16 && node.operands[1..].iter().all(|&constant| graph.holds_constant(constant))
        }
        _ => gives_wide(graph, id, has_int16),
    }
}

pub(crate) fn has_logarithm(function: &Function) -> bool {
    use Function::*;
    function.steps().iter().any(|step| matches!(step, Step::Apply(Log | Log2 | Log10 | Log1p, _)))
}

/// Whether it tells small numbers apart far better than large ones.
fn is_steep(function: &Function) -> bool {
    let steps = function.steps();
    let is_root = |step: &Step| match *step {
        Step::Apply(Function::Sqrt | Function::Rsqrt | Function::Reciprocal, _) => true,
        Step::Apply(Function::Power { exponent }, _) => exponent < 1.0,
        Step::Binary(BinaryOp::Pow, _, b) => matches!(steps[b], Step::Constant(..1.0)),
        Step::Binary(BinaryOp::Div, _, b) => !matches!(steps[b], Step::Constant(_)),
        _ => false,
    };
    let undoes_itself = matches!(function.as_power(), (None, power) if power.exponent >= 1.0);
    has_logarithm(function) || steps.iter().any(is_root) && !undoes_itself
}

/// A table of a wide value would blur a jump, except at zero.
fn is_continuous(function: &Function) -> bool {
    let steps = function.steps();
    let joins_at = |x: f64| {
        let [below, above] = [1.0 - 1e-9, 1.0 + 1e-9].map(|side| function.value(x * side));
        (below - above).abs() <= 1e-4 * below.abs()
    };
    steps.iter().all(|step| match *step {
        Step::Apply(ref function, _) => !function.jumps(),
        Step::Binary(op, ..) => !op.jumps(),
        Step::FakeQuant(..) => false,
        Step::Compare(comparison, a, b) => match (&steps[a], &steps[b]) {
            (Step::Variable, &Step::Constant(x)) | (&Step::Constant(x), Step::Variable) => {
                x == 0.0 || !matches!(comparison, Comparison::Eq | Comparison::Ne) && joins_at(x)
            }
            _ => false,
        },
        _ => true,
    })
}
