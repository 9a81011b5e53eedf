//! How large each integer can get, and whether the target holds it exactly.

use graph::{BinaryOp, DType, Diagnostic, Graph, Interval, Op, Reduction, ValueId, ValueMap, bound, bounds};
use tosa::Feature;

use crate::Target;

const INT32: f64 = (1u64 << 31) as f64;
/// float32 holds every integer up to this one.
const FLOAT32: f64 = (1 << f32::MANTISSA_DIGITS) as f64;

/// The bounds of each integer and bool, whatever the inputs are. A float is unbounded.
pub(crate) fn of_integers(graph: &Graph) -> ValueMap<Interval> {
    // int64 travels as int32.
    let int32 = Interval::new(-INT32, INT32 - 1.0);
    let float = |id: ValueId| graph[id].ty.dtype.is_float().then_some(Interval::ALL);
    bounds(graph, float, |_, bound| if int32.contains(bound) { bound } else { int32 })
}

/// The refusals and the warnings about integers that outgrow their storage. A region's outputs stay inside the model.
pub(crate) fn check(
    graph: &Graph,
    bounds: &ValueMap<Interval>,
    target: Target,
    is_nested: bool,
) -> (Vec<Diagnostic>, Vec<Diagnostic>) {
    let (mut refusals, mut warnings) = (Vec::new(), Vec::new());
    let readers = graph.readers();
    for (id, node) in graph.nodes().filter(|(_, node)| node.ty.dtype.is_integer()) {
        let reach =
            if graph.constant(id).is_some() { bounds[id] } else { bound(graph, node, bounds) }.magnitude();
        let about = |problem: &str| Diagnostic::new(&node.origin, problem);
        let narrowed = "TOSA 1.0 has no int64, so tosaic computes it in int32";
        let divided =
            |&reader: &_| matches!(graph[reader].op, Op::Binary(BinaryOp::Remainder | BinaryOp::Fmod));
        if graph.constant(id).is_some_and(|tensor| tensor.values().any(|x| !(-INT32..INT32).contains(&x))) {
            let refusal = about(&format!("has an integer constant as large as {reach:e}")).limit(narrowed);
            refusals.push(refusal.help("use a constant that fits int32, and export again"));
        } else if !target.has(Feature::Int)
            && bounds[id].magnitude() > FLOAT32
            && (graph.is_output(id) && !is_nested || readers[id].iter().any(divided))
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
