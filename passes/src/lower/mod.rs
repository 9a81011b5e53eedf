//! From the core IR and a plan to TOSA.
//!
//! Each core operator has one function here, which chooses a float, fixed-point or integer form by how its
//! result is stored. It asks for its operands in the storage that it needs, so any plan can be lowered.

mod convolution;
mod fixed;
mod indexing;
mod integer;
mod magnitude;
mod matmul;
mod movement;
mod normalize;
mod pointwise;
mod pool;
mod ports;
mod reduce;
mod resize;
mod site;
mod softmax;
mod support;
#[cfg(test)]
mod tests;
mod value;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use graph::{Diagnostic, Graph, Op, Origin, Tensor, ValueId, ValueMap, upstream};
use itertools::Itertools;
use quant::{Plan, Quantization};

pub(crate) use self::fixed::{LONGEST_SHIFT, rescale};
use self::site::Site;
use self::value::{Context, Value};
use crate::emit::{Emitter, Val};
use crate::{Target, fit};

/// A TOSA graph, and how it relates to the core graph that it was made from.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub graph: tosa::Graph,
    /// One for each of [`Graph::entering`]; `None` where nothing reads it, and the TOSA graph leaves it out.
    pub inputs: Vec<Option<Encoding>>,
    /// One for each of [`Graph::leaving`].
    pub outputs: Vec<Encoding>,
    /// The name of the tensor that holds each core value, possibly in another shape. A constant has none.
    pub tensors: ValueMap<Option<String>>,
    pub warnings: Vec<Diagnostic>,
    origins: HashMap<String, Arc<Origin>>,
}

/// What the elements of a port stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    /// Themselves.
    Plain,
    Quantized(Quantization),
}

impl Lowered {
    /// The layer that the tensor of this name was made for.
    pub fn origin(&self, tensor: &str) -> Option<&Arc<Origin>> {
        let stem = || tensor.split('#').next().and_then(|stem| self.origins.get(stem));
        self.origins.get(tensor).or_else(stem)
    }
}

/// Lowers `graph`, or reports every layer that cannot be lowered.
pub fn lower(graph: &Graph, plan: &Plan, target: &Target) -> Result<Lowered, Vec<Diagnostic>> {
    let emitter = Emitter::default();
    let context = Context { emitter: &emitter, target: *target };
    let magnitudes = magnitude::of_integers(graph);
    let (mut refusals, warnings) = magnitude::check(graph, &magnitudes, *target);
    let mut origins: HashMap<_, _> =
        graph.nodes().map(|(_, node)| (node.origin.node.clone(), node.origin.clone())).collect();

    let decisive = decisive_values(graph);
    let inputs = ports::declare_inputs(context, graph, plan);
    let mut values: ValueMap<Value<'_>> = ValueMap::default();
    for (id, node) in graph.nodes() {
        emitter.set_name(&node.origin.node);
        let operands = node.operands.iter().map(|&operand| values[operand].clone()).collect();
        let storage = context.storage(plan.values[id], node.ty.dtype);
        let takes_shortcuts = target.accelerator().is_some() && !decisive[id];
        let site = Site { context, node, operands, storage, takes_shortcuts };
        let value = site.lower(id, plan, &inputs).unwrap_or_else(|refusal| {
            refusals.push(*refusal);
            site.stand_in()
        });
        values.push(value.bounded(magnitudes[id]));
    }

    let mut outputs = Vec::new();
    for (name, id) in graph.leaving() {
        let node = &graph[id];
        emitter.set_name(&node.origin.node);
        match ports::declare_output(name, node, plan.values[id], &values[id]) {
            Ok(encoding) => outputs.push(encoding),
            Err(refusal) => refusals.push(*refusal),
        }
        origins.entry(name.to_owned()).or_insert_with(|| node.origin.clone());
    }

    let holder = |value: &Value<'_>| value.computed().map(|val| val.before_reshape().name());
    let tensors = values.iter().map(|(_, value)| holder(value)).collect();
    let inputs = graph.entering().map(|(_, id)| Some(inputs.get(&id)?.1)).collect();
    let mut lowered =
        Lowered { graph: emitter.finish().pruned(), inputs, outputs, tensors, warnings, origins };
    refusals.extend(fit::lowered(&mut lowered, *target));
    refusals.extend(lowered.violations(*target, &refusals));
    if refusals.is_empty() {
        Ok(lowered)
    } else {
        Err(refusals.into_iter().unique_by(ToString::to_string).collect())
    }
}

/// The values that a comparison, an argmax or a cast from float depends on. There one step can turn the answer.
fn decisive_values(graph: &Graph) -> ValueMap<bool> {
    let is_float = |id: ValueId| graph[id].ty.dtype.is_float();
    upstream(graph, |id, node| !is_float(id) && node.operands.iter().copied().any(is_float))
}

impl Lowered {
    /// What the validator finds, once for each layer that is not refused already.
    fn violations(&self, target: Target, refused: &[Diagnostic]) -> Vec<Diagnostic> {
        let explain = |error: tosa::ValidationError| {
            let origin = self.origin(&error.tensor).cloned().unwrap_or_default();
            let what = error.op.map_or("a tensor".to_owned(), |op| format!("a {op}"));
            Diagnostic::new(&origin, format!("needs {what} that {target} does not allow"))
                .limit(error.violation.message)
                .help("choose a target that allows it, or split the layer into smaller ones and export again")
        };
        let found = self.graph.violations(target.tosa()).into_iter().map(explain);
        let new = found.filter(|found| refused.iter().all(|refusal| refusal.origin != found.origin));
        new.unique_by(|found| found.origin.node.clone()).collect()
    }
}

/// The error is boxed because it is rare and large.
type Lowering<T> = Result<T, Box<Diagnostic>>;

impl<'e> Site<'_, 'e> {
    fn lower(&self, id: ValueId, plan: &Plan, inputs: &ports::Inputs<'e>) -> Lowering<Value<'e>> {
        if let Some(constant) = self.fold()? {
            return Ok(constant);
        }
        let result: Val<'e> = match &self.node.op {
            Op::Opaque(_, refusal) => return Err(refusal.clone()),
            Op::Constant(_) => unreachable!("a constant is folded"),
            Op::Input(_) => match inputs.get(&id) {
                Some(&(port, _)) => self.input(port)?,
                None => return Ok(self.context.constant(Tensor::full(self.node.ty.dtype, &[], 0.0))),
            },
            Op::Map(function) => self.pointwise(|site| Ok(site.map(function)))?,
            Op::Binary(op) => self.pointwise(|site| site.binary(*op))?,
            Op::Compare(comparison) => self.pointwise(|site| Ok(site.compare(*comparison)))?,
            Op::Select => self.pointwise(|site| Ok(site.select()))?,
            Op::Cast(_) => match self.port_as_it_is(inputs) {
                Some(port) => port,
                None => self.pointwise(|site| Ok(site.cast()))?,
            },
            Op::FakeQuant(grid) => self.fake_quant(grid)?,
            Op::Convolution { windows, groups } => {
                self.convolution(windows, *groups, plan.weights.get(&id))?
            }
            Op::MatMul => self.matmul()?,
            Op::Pool { kind, windows } => self.pool(*kind, windows)?,
            Op::Resize { interpolation, samplings } => self.resize(*interpolation, samplings),
            Op::Reduce { reduction, axes } => self.reduce(*reduction, axes)?,
            Op::Scan { reduction, axis } => self.scan(*reduction, *axis)?,
            Op::ArgMax { axis } => self.argmax(*axis),
            Op::Softmax { axis, log, empty_row } => self.softmax(*axis, *log, *empty_row),
            Op::Normalize { axes, centered, epsilon } => self.normalize(axes, *centered, *epsilon),
            Op::Reshape(shape) => self.operand(0).reshape(shape),
            Op::Permute(order) => self.operand(0).transpose(order),
            Op::Slice(spans) => self.slice(spans),
            Op::Concat { axis } => self.concat(*axis),
            Op::Pad { amounts, value } => self.operand(0).pad(amounts, self.storage.encode(*value)),
            Op::Tile(copies) => self.operand(0).tile(copies),
            Op::Reverse { axis } => self.operand(0).reverse(*axis),
            Op::Gather { axis } => self.gather(*axis),
            Op::Scatter { axis, accumulate } => self.scatter(*axis, *accumulate),
        };
        Ok(self.context.computed(result.reshape(&self.node.ty.shape), self.storage))
    }
}
