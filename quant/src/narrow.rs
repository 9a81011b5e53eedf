//! The plan that stores a float32 model in float16 or bfloat16, but for the values which that would spoil.

use graph::{DType, Diagnostic, Function, Graph, Interpreter, Node, Op, Tensor, ValueId, ValueMap};
use half::f16;
use rayon::prelude::*;

use crate::{Error, Plan, Samples};

/// The plan, and a warning for each layer at which values outgrow float16. Without `samples`, only the constants and
/// what follows from them are known to.
pub fn narrow(
    graph: &Graph,
    dtype: DType,
    samples: Option<&dyn Samples>,
) -> Result<(Plan, Vec<Diagnostic>), Error> {
    // bfloat16 ends where float32 does, but for the very last step, which only a mask's constant takes.
    let observed =
        samples.filter(|_| dtype == DType::F16).map(|samples| observe(graph, samples)).transpose()?;
    let peaks = with_constants(graph, dtype, observed.unwrap_or_else(|| graph.table(0.0)));
    let overflows = |id: ValueId| graph[id].ty.dtype == DType::F32 && peaks[id] > dtype.largest();

    let indices = index_arithmetic(graph);
    let is_delicate =
        |id, node| overflows(id) || indices[id] || dtype == DType::F16 && has_tiny_number(graph, node);
    let mut stays: ValueMap<_> = graph.nodes().map(|(id, node)| is_delicate(id, node)).collect();
    // A state leaves in the type that it enters in. One state's new value may be another's old one.
    while let Some(state) = graph.states.iter().find(|state| stays[state.before] != stays[state.after]) {
        (stays[state.before], stays[state.after]) = (true, true);
    }
    let narrowed = graph.nodes().filter(|&(id, node)| node.ty.dtype == DType::F32 && !stays[id]);
    let plan = Plan { narrowed: narrowed.map(|(id, _)| (id, dtype)).collect(), ..Plan::float(graph) };

    let computed_overflows = |id: ValueId| overflows(id) && graph.constant(id).is_none();
    let begins = |id, node: &Node| {
        let outgrows = overflows(id) || node.operands.iter().copied().any(overflows);
        dtype == DType::F16
            && outgrows
            && graph.constant(id).is_none()
            && !node.operands.iter().copied().any(computed_overflows)
    };
    let warn = |(id, node): (ValueId, &Node)| {
        let peak = node.operands.iter().map(|&operand| peaks[operand]).fold(peaks[id], f64::max);
        Diagnostic::new(
            &node.origin,
            format!("has values as large as {peak:.2e}, which would overflow float16, so they stay float32"),
        )
        .limit(format!("float16 ends at {}", dtype.largest()))
        .help("bfloat16 has the range of float32, on a target with +bf16")
    };
    Ok((plan, graph.nodes().filter(|&(id, node)| begins(id, node)).map(warn).collect()))
}

/// The largest finite magnitude. Every float type has the infinities.
fn peak(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().filter(|x| x.is_finite()).fold(0.0, |peak, x| x.abs().max(peak))
}

/// Each value's peak over all samples.
fn observe(graph: &Graph, samples: &dyn Samples) -> Result<ValueMap<f64>, Error> {
    let interpreter = Interpreter::new(graph);
    let run = |indices: std::ops::Range<usize>| {
        let (mut peaks, mut state) = (graph.table(0.0), interpreter.initial_state());
        for index in indices {
            let note = |id, value: &mut Tensor| {
                if graph.constant(id).is_none() {
                    peaks[id] = peak(value.values()).max(peaks[id]);
                }
            };
            interpreter.call(&samples.get(index)?, &mut state, note)?;
        }
        Ok(peaks)
    };
    if !graph.states.is_empty() {
        return run(0..samples.count());
    }
    let larger =
        |a: ValueMap<f64>, b: ValueMap<f64>| Ok(a.iter().map(|(id, &peak)| peak.max(b[id])).collect());
    (0..samples.count())
        .into_par_iter()
        .map(|index| run(index..index + 1))
        .try_reduce(|| graph.table(0.0), larger)
}

/// Adds the constants' peaks. A huge one, as a mask has, may reach whatever is added to it, multiplied by it or picked
/// from it, even if no sample was masked.
fn with_constants(graph: &Graph, dtype: DType, mut peaks: ValueMap<f64>) -> ValueMap<f64> {
    use graph::BinaryOp::{Add, Mul, Sub};
    let mut huge = graph.table(0.0);
    for (id, node) in graph.nodes() {
        let reach = match &node.op {
            Op::Constant(tensor) if node.ty.dtype.is_float() => peak(tensor.values()),
            Op::Pad { value, .. } => peak([*value, huge[node.operands[0]]]),
            Op::Binary(Add | Sub | Mul) => peak(node.operands.iter().map(|&operand| huge[operand])),
            Op::Map(_) => 0.0,
            _ => peak(node.carried().into_iter().map(|operand| huge[operand])),
        };
        if reach > dtype.largest() {
            (huge[id], peaks[id]) = (reach, reach.max(peaks[id]));
        }
    }
    peaks
}

/// Whether the node has a number that float16 would blur or take for zero, as is the epsilon that guards a division.
fn has_tiny_number(graph: &Graph, node: &Node) -> bool {
    let is_tiny = |x: f64| x != 0.0 && x.abs() < f16::MIN_POSITIVE.into();
    match node.op {
        Op::Map(Function::Clamp { min, max }) => is_tiny(min) || is_tiny(max),
        Op::Constant(ref tensor) => tensor.uniform().is_some_and(is_tiny),
        Op::Binary(_) => {
            node.operands.iter().any(|&id| graph.constant(id).and_then(Tensor::uniform).is_some_and(is_tiny))
        }
        _ => false,
    }
}

/// The floats that become integers by pointwise steps. Rounded coarsely, they could point outside a tensor.
fn index_arithmetic(graph: &Graph) -> ValueMap<bool> {
    let mut feeds = graph.table(false);
    for (id, node) in graph.nodes().rev() {
        let truncates = matches!(node.op, Op::Cast(to) if to.is_integer());
        if truncates
            || feeds[id] && node.ty.dtype.is_float() && (node.op.is_pointwise() || node.op.only_copies())
        {
            node.operands.iter().for_each(|&operand| feeds[operand] = true);
        }
    }
    feeds
}
