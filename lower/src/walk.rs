//! Lowering a graph node by node, and fitting the result to its target.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use emit::{Emitted, Emitter};
use ethos::{Accelerator, Misfit};
use graph::{Diagnostic, Graph, Loop, Op, Origin, Trace, ValueId, ValueMap, before_jumps, upstream};
use itertools::Itertools;
use quant::{Plan, WideGrid};
use tosa::Feature;

use crate::loops::while_loop;
use crate::ops::{Distances, Encoding, Operation, declare_inputs, declare_output, is_variable};
use crate::value::{Context, Value};
use crate::{Target, magnitude};

/// A TOSA graph, and how it relates to the core graph that it was made from.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub graph: tosa::Graph,
    /// The layer that each tensor was made for, by the tensor's name.
    pub origins: HashMap<String, Arc<Origin>>,
    /// One for each of [`Graph::entering`] but the variables; `None` where nothing reads it, and TOSA leaves it out.
    pub inputs: Vec<Option<Encoding>>,
    /// One for each of [`Graph::leaving`] but the variables.
    pub outputs: Vec<Encoding>,
    /// For each state, whether it lives in a variable.
    variables: Vec<bool>,
    /// The name of the tensor that holds each core value, possibly in another shape. A constant has none.
    pub tensors: ValueMap<Option<String>>,
    /// What the elements of each wide value stand for.
    pub wide: BTreeMap<ValueId, WideGrid>,
    pub warnings: Vec<Diagnostic>,
}

impl Lowered {
    /// The `graph` that was lowered, with only those states that have ports.
    pub fn without_variables(&self, graph: &Graph) -> Graph {
        let (mut graph, mut variables) = (graph.clone(), self.variables.iter());
        graph.states.retain(|_| variables.next() == Some(&false));
        graph
    }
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
    walk_region(graph, plan, target, false)
}

/// `is_nested` says that the graph lies inside a loop.
fn walk_region(graph: &Graph, plan: &Plan, target: Target, is_nested: bool) -> (Lowered, Vec<Diagnostic>) {
    let emitter = Emitter::default();
    let context = Context { emitter: &emitter, target, rounds_as_tflite: graph.rounds_as_tflite };
    let storage = |id| context.storage(plan.values[id], plan.dtype(graph, id));
    let bounds = magnitude::of_integers(graph);
    let (mut refusals, warnings) = magnitude::check(graph, &bounds, target, is_nested);
    let warnings = RefCell::new(warnings);
    let (decisive, before_jumps) = (decisive_values(graph), before_jumps(graph));
    let inputs = declare_inputs(context, graph, plan);
    let mut loops = Loops::default();
    let mut values: ValueMap<Value<'_>> = ValueMap::default();
    for (id, node) in graph.nodes() {
        emitter.set_origin(&node.origin);
        let operands = node.operands.iter().map(|&operand| values[operand].clone()).collect();
        let takes_shortcuts = target.accelerator().is_some() && !decisive[id];
        let (storage, meets_jump) = (storage(id), before_jumps[id]);
        let operation =
            Operation { context, node, operands, storage, takes_shortcuts, meets_jump, warnings: &warnings };
        let value = match &node.op {
            Op::Loop(repeated) => loops.lower(&operation, repeated),
            _ => operation.lower(id, plan, &inputs).map_err(|refusal| vec![*refusal]),
        };
        let value = value.unwrap_or_else(|found| {
            refusals.extend(found);
            operation.stand_in()
        });
        let product =
            Distances::find(graph, id, &values).and_then(|found| operation.distances(&found, &value));
        values.push(product.unwrap_or(value).bounded(bounds[id].magnitude()));
    }

    let mut outputs = Vec::new();
    let variables = graph.states.iter().map(|state| is_variable(context, graph, plan, state)).collect_vec();
    let kept_in =
        graph.states.iter().zip(&variables).map(|(state, is_variable)| is_variable.then_some(state.before));
    for ((name, id), variable) in graph.leaving().zip(graph.outputs.iter().map(|_| None).chain(kept_in)) {
        emitter.set_origin(&graph[id].origin);
        if let Some(before) = variable {
            inputs
                .get(&before)
                .inspect(|(read, _)| emitter.write(*read, values[id].stored_as(storage(before))));
            continue;
        }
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
    let is_port = graph.inputs.iter().map(|_| true).chain(variables.iter().map(|is_variable| !is_variable));
    let ports = graph.entering().zip(is_port).filter(|&(_, is_port)| is_port);
    let inputs = ports.map(|((_, id), _)| Some(inputs.get(&id)?.1)).collect();
    let mut origins = loops.origins;
    let emitted = emitter.finish();
    let emitted = if target.has(Feature::ControlFlow) { emitted.with_branches() } else { emitted };
    origins.extend(emitted.origins);
    (
        Lowered {
            graph: emitted.graph,
            origins,
            inputs,
            outputs,
            variables,
            tensors,
            wide,
            warnings: warnings.into_inner(),
        },
        refusals,
    )
}

/// The loops that are lowered so far. All the nodes of one share a WHILE_LOOP.
#[derive(Default)]
struct Loops<'e> {
    /// By the regions' address, and the operands.
    results: HashMap<(*const [Graph; 2], Vec<ValueId>), Vec<Value<'e>>>,
    origins: HashMap<String, Arc<Origin>>,
}

impl<'e> Loops<'e> {
    fn lower(
        &mut self,
        operation: &Operation<'_, 'e>,
        Loop { regions, result }: &Loop,
    ) -> Result<Value<'e>, Vec<Diagnostic>> {
        let (node, target) = (operation.node, operation.context.target);
        let has_floats = regions.iter().flat_map(Graph::nodes).any(|(_, node)| node.ty.dtype.is_float());
        if has_floats && !target.has(Feature::Fp) {
            let refusal = Diagnostic::new(&node.origin, "is a loop over floats")
                .limit("tosaic quantizes nothing inside a loop");
            return Err(vec![
                refusal.help("add the FP profile to the target, or give the loop a fixed count"),
            ]);
        }
        let key = (Arc::as_ptr(regions), node.operands.clone());
        if !self.results.contains_key(&key) {
            let mut refusals = Vec::new();
            let lowered = regions.each_ref().map(|region| {
                let (lowered, found) = walk_region(region, &Plan::float(region), target, true);
                refusals.extend(found);
                self.origins.extend(lowered.origins);
                operation.warnings.borrow_mut().extend(lowered.warnings);
                (lowered.graph, lowered.inputs)
            });
            if !refusals.is_empty() {
                return Err(refusals);
            }
            self.results.insert(key.clone(), while_loop(&regions[1], lowered, &operation.operands));
        }
        Ok(operation
            .context
            .computed(self.results[&key][*result].stored_as(operation.storage), operation.storage))
    }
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
