//! How large each integer can get, and whether the target holds it exactly.

use graph::{BinaryOp, DType, Diagnostic, Graph, Node, Op, Reduction, ValueMap};
use tosa::Feature;

use crate::Target;

const INT32: f64 = (1u64 << 31) as f64;
/// float32 holds every integer up to this one.
const FLOAT32: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// A bound on the absolute value of each integer and bool, whatever the inputs are.
pub(crate) fn of_integers(graph: &Graph) -> ValueMap<f64> {
    let mut magnitudes = ValueMap::default();
    for (_, node) in graph.nodes() {
        let magnitude = match node.ty.dtype.range() {
            Some(_) => unwrapped(graph, node, &magnitudes).min(of_type(node.ty.dtype)),
            None => f64::INFINITY,
        };
        magnitudes.push(magnitude);
    }
    magnitudes
}

/// int64 travels as int32.
fn of_type(dtype: DType) -> f64 {
    let largest = |range: std::ops::RangeInclusive<i64>| (*range.end() as f64).max(-(*range.start() as f64));
    dtype.range().map_or(f64::INFINITY, largest).min(INT32)
}

/// The bound on an integer result before it wraps to its type.
fn unwrapped(graph: &Graph, node: &Node, magnitudes: &ValueMap<f64>) -> f64 {
    let operand = |index: usize| magnitudes[node.operands[index]];
    let largest = || node.operands.iter().map(|&id| magnitudes[id]).fold(0.0, f64::max);
    let length = |axis: usize| graph[node.operands[0]].ty.shape[axis] as f64;
    let reduced = |reduction, count: f64| match reduction {
        Reduction::Sum => operand(0) * count,
        Reduction::Product => operand(0).powf(count),
        Reduction::Mean | Reduction::Max | Reduction::Min => operand(0),
    };
    match &node.op {
        Op::Constant(tensor) => tensor.values().map(f64::abs).fold(0.0, f64::max),
        // A negative number becomes a large uint8.
        Op::Cast(_) | Op::Binary(BinaryOp::Sub) if node.ty.dtype == DType::U8 => f64::INFINITY,
        Op::Binary(op) => match op {
            BinaryOp::Add | BinaryOp::Sub => operand(0) + operand(1),
            BinaryOp::Mul => operand(0) * operand(1),
            BinaryOp::Pow => operand(0).powf(operand(1)).max(1.0),
            BinaryOp::ShiftLeft => operand(0) * operand(1).min(64.0).exp2(),
            BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::TruncDiv | BinaryOp::ShiftRight => operand(0),
            BinaryOp::Remainder | BinaryOp::Fmod => operand(1),
            BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => 2.0 * largest() + 1.0,
            BinaryOp::Min | BinaryOp::Max | BinaryOp::Atan2 => largest(),
        },
        Op::Reduce { reduction, axes } => {
            reduced(*reduction, axes.iter().map(|&axis| length(axis)).product())
        }
        Op::Scan { reduction, axis } => reduced(*reduction, length(*axis)),
        Op::ArgMax { axis } => length(*axis),
        Op::Pad { value, .. } => operand(0).max(value.abs()),
        Op::Scatter { axis, accumulate: true } => {
            operand(0) + operand(2) * graph[node.operands[2]].ty.shape[*axis] as f64
        }
        Op::Scatter { accumulate: false, .. } => operand(0).max(operand(2)),
        Op::Gather { .. } | Op::Cast(_) => operand(0),
        Op::Select
        | Op::Reshape(_)
        | Op::Permute(_)
        | Op::Slice(_)
        | Op::Concat { .. }
        | Op::Tile(_)
        | Op::Reverse { .. } => largest(),
        Op::Input(_)
        | Op::Opaque(..)
        | Op::Compare(_)
        | Op::Map(_)
        | Op::FakeQuant(_)
        | Op::Convolution { .. }
        | Op::MatMul
        | Op::Pool { .. }
        | Op::Resize { .. }
        | Op::Softmax { .. }
        | Op::Normalize { .. } => f64::INFINITY,
    }
}

/// The refusals and the warnings about integers that outgrow their storage.
pub(crate) fn check(
    graph: &Graph,
    magnitudes: &ValueMap<f64>,
    target: Target,
) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
    let (mut refusals, mut warnings) = (Vec::new(), Vec::new());
    let readers = graph.readers();
    for (id, node) in graph.nodes().filter(|(_, node)| node.ty.dtype.is_integer()) {
        let reach = unwrapped(graph, node, magnitudes);
        let about = |problem: &str| Diagnostic::new(&node.origin, problem);
        let narrowed = "TOSA 1.0 has no int64, so tosaic computes it in int32";
        let divided =
            |&reader: &_| matches!(graph[reader].op, Op::Binary(BinaryOp::Remainder | BinaryOp::Fmod));
        if graph.constant(id).is_some_and(|tensor| tensor.values().any(|x| !(-INT32..INT32).contains(&x))) {
            let refusal = about(&format!("has an integer constant as large as {reach:e}")).limit(narrowed);
            refusals.push(refusal.help("use a constant that fits int32, and export again"));
        } else if !target.has(Feature::Int)
            && magnitudes[id] > FLOAT32
            && (graph.is_output(id) || readers[id].iter().any(divided))
        {
            refusals.push(
                about("has integers that may exceed 2^24")
                    .limit("the FP profile alone has to keep integers in float32, which is exact up to 2^24")
                    .help("add the INT profile: --target TOSA-1.0+INT+FP"),
            );
        } else if node.ty.dtype == DType::I64 && reach > INT32 && multiplies(&node.op) {
            let warning =
                about("multiplies int64 values, and a product beyond ±2^31 would wrap").limit(narrowed);
            warnings.push(warning.help("if your values stay that small, cast them to int32 in the model"));
        }
    }
    (refusals, warnings)
}

/// These wrap in silence. A sum that overflows is an error that `tosaic run` reports.
fn multiplies(op: &Op) -> bool {
    matches!(
        op,
        Op::Binary(BinaryOp::Mul | BinaryOp::Pow | BinaryOp::ShiftLeft)
            | Op::Reduce { reduction: Reduction::Product, .. }
            | Op::Scan { reduction: Reduction::Product, .. }
    )
}
