//! Lowering a graph node by node, and fitting the result to its target.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use emit::{Emitted, Emitter};
use ethos::{Accelerator, Misfit};
use graph::{Diagnostic, Graph, Origin, Trace, ValueId, ValueMap, before_jumps, upstream};
use itertools::Itertools;
use quant::{Plan, WideGrid};

use crate::ops::{Encoding, Operation, declare_inputs, declare_output};
use crate::value::{Context, Value};
use crate::{Target, magnitude};

/// A TOSA graph, and how it relates to the core graph that it was made from.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub graph: tosa::Graph,
    /// The layer that each tensor was made for, by the tensor's name.
    pub origins: HashMap<String, Arc<Origin>>,
    /// One for each of [`Graph::entering`]; `None` where nothing reads it, and the TOSA graph leaves it out.
    pub inputs: Vec<Option<Encoding>>,
    /// One for each of [`Graph::leaving`].
    pub outputs: Vec<Encoding>,
    /// The name of the tensor that holds each core value, possibly in another shape. A constant has none.
    pub tensors: ValueMap<Option<String>>,
    /// What the elements of each wide value stand for.
    pub wide: BTreeMap<ValueId, WideGrid>,
    pub warnings: Vec<Diagnostic>,
}

/// Lowers `graph` to one that has passed the validator, or reports every layer that cannot be lowered.
pub fn lower(graph: &Graph, plan: &Plan, target: &Target, trace: &Trace) -> Result<Lowered, Vec<Diagnostic>> {
    let (lowered, mut refusals) =
        trace.pass("lower", || walk(graph, plan, *target), |(lowered, _)| Some(&lowered.graph));
    let mut emitted = Emitted { graph: lowered.graph, origins: lowered.origins };
    // The rules for an NPU rely on a valid graph.
    if let Some(npu) = target.accelerator().filter(|_| emitted.graph.validate(target.tosa()).is_ok()) {
        emitted = trace.pass("optimize", || ethos::optimize(emitted, npu), |emitted| Some(&emitted.graph));
        let legalized = trace.pass(
            "legalize",
            || ethos::legalize(emitted, npu),
            |result| Some(&result.as_ref().ok()?.graph),
        );
        emitted = legalized.map_err(|bug| vec![*bug])?;
        refusals.extend(misfits(&emitted, npu));
    }
    refusals.extend(trace.stage("validate", || violations(&emitted, *target, &refusals)));
    if refusals.is_empty() {
        Ok(Lowered { graph: emitted.graph, origins: emitted.origins, ..lowered })
    } else {
        Err(refusals.into_iter().unique_by(ToString::to_string).collect())
    }
}

/// The graph is cut open around each layer that is refused, so that all the others are still tried.
pub(crate) fn walk(graph: &Graph, plan: &Plan, target: Target) -> (Lowered, Vec<Diagnostic>) {
    let emitter = Emitter::default();
    let context = Context { emitter: &emitter, target };
    let storage = |id| context.storage(plan.values[id], plan.dtype(graph, id));
    let bounds = magnitude::of_integers(graph);
    let (mut refusals, warnings) = magnitude::check(graph, &bounds, target);
    let warnings = RefCell::new(warnings);
    let (decisive, before_jumps) = (decisive_values(graph), before_jumps(graph));
    let inputs = declare_inputs(context, graph, plan);
    let mut values: ValueMap<Value<'_>> = ValueMap::default();
    for (id, node) in graph.nodes() {
        emitter.set_origin(&node.origin);
        let operands = node.operands.iter().map(|&operand| values[operand].clone()).collect();
        let takes_shortcuts = target.accelerator().is_some() && !decisive[id];
        let (storage, meets_jump) = (storage(id), before_jumps[id]);
        let operation =
            Operation { context, node, operands, storage, takes_shortcuts, meets_jump, warnings: &warnings };
        let value = operation.lower(id, plan, &inputs).unwrap_or_else(|refusal| {
            refusals.push(*refusal);
            operation.stand_in()
        });
        values.push(value.bounded(bounds[id].magnitude()));
    }

    let mut outputs = Vec::new();
    for (name, id) in graph.leaving() {
        emitter.set_origin(&graph[id].origin);
        match declare_output(name, &graph[id], storage(id), &values[id]) {
            Ok(encoding) => outputs.push(encoding),
            Err(refusal) => refusals.push(*refusal),
        }
    }
    let holder = |value: &Value<'_>| {
        value.wide.map(|wide| wide.steps.val).or(value.computed()).map(|val| val.before_reshape().name())
    };
    let wide = values.iter().filter_map(|(id, value)| Some((id, value.wide?.grid()))).collect();
    let tensors = values.iter().map(|(_, value)| holder(value)).collect();
    let inputs = graph.entering().map(|(_, id)| Some(inputs.get(&id)?.1)).collect();
    let Emitted { graph, origins } = emitter.finish();
    (Lowered { graph, origins, inputs, outputs, tensors, wide, warnings: warnings.into_inner() }, refusals)
}

/// The values that a comparison, an argmax or a cast from float depends on. There one step can turn the answer.
fn decisive_values(graph: &Graph) -> ValueMap<bool> {
    let is_float = |id: ValueId| graph[id].ty.dtype.is_float();
    upstream(graph, |id, node| !is_float(id) && node.operands.iter().copied().any(is_float))
}

/// What the NPU cannot run, once for each layer.
fn misfits(emitted: &Emitted, npu: Accelerator) -> Vec<Diagnostic> {
    let explain = |Misfit { tensor, problem, limit, help }| {
        Diagnostic::new(&emitted.origin(&tensor), problem).limit(limit).help(help)
    };
    ethos::misfits(&emitted.graph, npu)
        .into_iter()
        .map(explain)
        .unique_by(|refusal| refusal.origin.node.clone())
        .collect()
}

/// What the validator finds, once for each layer that is not refused already.
fn violations(emitted: &Emitted, target: Target, refused: &[Diagnostic]) -> Vec<Diagnostic> {
    let explain = |error: tosa::ValidationError| {
        let origin = emitted.origin(&error.tensor);
        let what = error.op.map_or("a tensor".to_owned(), |op| format!("a {op}"));
        Diagnostic::new(&origin, format!("needs {what} that {target} does not allow"))
            .limit(error.violation.message)
            .help("choose a target that allows it, or split the layer into smaller ones and export again")
    };
    let found = emitted.graph.violations(target.tosa()).into_iter().map(explain);
    let new = found.filter(|found| refused.iter().all(|refusal| refusal.origin != found.origin));
    new.unique_by(|found| found.origin.node.clone()).collect()
}
