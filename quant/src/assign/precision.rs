//! Which values are int8, int16 or float.

use graph::{BinaryOp, Function, Interval, Op, ValueId, ValueMap};
use itertools::Itertools;

use crate::observe::Extremes;
use crate::problem::Problem;
use crate::{Precision, Support, Use, Width};

/// Beyond this ratio of its span to an ordinary peak, int8 leaves a value's ordinary elements only a few steps.
const MOST_OUTLIER_RATIO: f64 = 11.0;
/// An activation is mostly near zero, so its ratio is higher to begin with.
const MOST_ACTIVATION_OUTLIER_RATIO: f64 = 22.0;
/// An input this many times as far from zero as it varies has only a few steps of int8 for its changes.
const MOST_OFFSET_RATIO: f64 = 16.0;
/// With scores that span more, one step of int8 changes an attention weight by a sixth.
const WIDEST_SCORES: f64 = 40.0;

/// The precision of each leader.
pub(crate) fn precisions(problem: Problem<'_>) -> ValueMap<Precision> {
    let mut precisions = problem.graph.table(problem.options.activations.into());
    for id in problem.groups.leaders() {
        let decided = problem.overrides[id].precision.or(problem.pinned(id).map(|pin| pin.width.into()));
        // Bounds are loose, and a grid that the target lacks needs a finer one to stand in for it.
        let unmeasured = !problem.overrides[id].has_range() && problem.extremes(id).is_none();
        let wide = unmeasured || problem.options.activations == Width::Int16;
        precisions[id] = decided.unwrap_or_else(|| {
            if unmeasured && problem.target.has(Precision::Float) {
                Precision::Float
            } else if wide && problem.allows_int16(id) || calls_for_int16(problem, id) {
                Precision::Int16
            } else {
                Precision::Int8
            }
        });
    }
    super::wide::widen(problem, &mut precisions);
    precisions
}

/// Whether int8 would lose most of a leader's value, and int16 costs little for it.
fn calls_for_int16(problem: Problem<'_>, id: ValueId) -> bool {
    let Problem { graph, groups, target, .. } = problem;
    let mut readers = groups.outside_readers(id);
    if problem.int16_support(id) == Support::Free {
        return outlier_ratio(problem, id) > MOST_OUTLIER_RATIO
            || readers.any(|reader| needs_detail(problem, reader, id));
    }
    let first = groups.members[id][0];
    match graph[first].op {
        Op::Binary(BinaryOp::Add | BinaryOp::Mul) | Op::Normalize { .. } => {
            target.has(Precision::Int16)
                && feeds_linear_layers(problem, id)
                && outlier_ratio(problem, id) > MOST_OUTLIER_RATIO
        }
        // Firmware relies on a port's type, so only the search for a least accuracy may change it.
        Op::Input(_) => {
            problem.options.min_sqnr.is_some()
                && problem.int16_support(id) <= Support::Doubled
                && problem
                    .extremes(id)
                    .and_then(Extremes::offset_ratio)
                    .is_some_and(|it| it > MOST_OFFSET_RATIO)
        }
        Op::Map(_) => is_wide_activation(problem, first) || scales_exponent(problem, id),
        Op::Convolution { .. } => readers.any(|reader| is_wide_activation(problem, reader)),
        Op::Softmax { .. } => {
            problem.allows_int16(id) && has_long_rows(problem, first, seen(problem, id).high / 255.0)
        }
        _ => false,
    }
}

/// Whether `reader` magnifies the rounding errors of the leader `id`.
fn needs_detail(problem: Problem<'_>, reader: ValueId, id: ValueId) -> bool {
    let Problem { graph, groups, .. } = problem;
    let is_norm = |reader: ValueId| matches!(graph[reader].op, Op::Normalize { .. });
    match graph[reader].op {
        // It amplifies quiet rows, such as a class token.
        Op::Normalize { .. } => true,
        // A norm's sum is int16, and a term of another width would take an NPU a conversion.
        Op::Binary(BinaryOp::Add) => {
            let sum = groups.leader[reader];
            problem.int16_support(sum) == Support::Free && groups.outside_readers(sum).any(is_norm)
        }
        Op::Softmax { .. } => {
            // Masked scores lie far below any row's largest, and are cut off.
            let floor = problem.evidence.calibration().and_then(|statistics| statistics.row_floors[reader]);
            let low = floor.map_or(f64::NEG_INFINITY, |floor| floor - WIDEST_SCORES / 4.0);
            seen(problem, id).clamped(Interval::new(low, f64::INFINITY)).span() > WIDEST_SCORES
        }
        _ => false,
    }
}

/// Whether this is an attention's softmax, whose rows are so long that the mean weight is less than `step`.
/// The many weights that round to zero then add up to much of the row.
pub(crate) fn has_long_rows(problem: Problem<'_>, id: ValueId, step: f64) -> bool {
    let Problem { graph, groups, .. } = problem;
    let Op::Softmax { axis, log: false, .. } = graph[id].op else { return false };
    let mut readers = groups.outside_readers(groups.leader[id]);
    graph[id].ty.shape[axis] as f64 * step > 1.0 && readers.any(|reader| graph[reader].op == Op::MatMul)
}

/// Whether this is a function between two linear layers whose outliers call for an int16 table.
fn is_wide_activation(problem: Problem<'_>, id: ValueId) -> bool {
    let Problem { graph, groups, target, .. } = problem;
    let (Op::Map(_), &[x]) = (&graph[id].op, &graph[id].operands[..]) else { return false };
    let x = groups.leader[x];
    target.int16(Use::Operand(&graph[id].op, 0)) <= Support::Doubled
        && groups.maker(graph, x).is_linear_layer()
        && groups.outside_readers(x).eq([id])
        && feeds_linear_layers(problem, groups.leader[id])
        && outlier_ratio(problem, groups.leader[id]) > MOST_ACTIVATION_OUTLIER_RATIO
}

/// Whether a leader is only a factor of an exponent, as the logarithm in a power is. Its error is multiplied there,
/// and then counts as a share of the result.
fn scales_exponent(problem: Problem<'_>, id: ValueId) -> bool {
    let Problem { graph, groups, .. } = problem;
    let is_exponent = |product: ValueId| {
        let mut readers = groups.outside_readers(groups.leader[product]);
        graph[product].op == Op::Binary(BinaryOp::Mul)
            && readers.any(|it| graph[it].op == Op::Map(Function::Exp))
    };
    problem.allows_int16(id) && groups.outside_readers(id).exactly_one().is_ok_and(is_exponent)
}

/// Whether only linear layers and arithmetic read a group. The former take int16 at twice the multiplications.
fn feeds_linear_layers(problem: Problem<'_>, leader: ValueId) -> bool {
    let Problem { graph, groups, target, .. } = problem;
    let reads_int16 = |op: &Op| op.is_linear_layer() || target.int16(Use::Operand(op, 0)) == Support::Free;
    !groups.leaves_graph(graph, leader)
        && groups.outside_readers(leader).all(|reader| reads_int16(&graph[reader].op))
}

fn seen(problem: Problem<'_>, id: ValueId) -> Interval {
    problem.extremes(id).map_or(Interval::ZERO, Extremes::extent)
}

fn outlier_ratio(problem: Problem<'_>, id: ValueId) -> f64 {
    problem.extremes(id).map_or(0.0, Extremes::outlier_ratio)
}
