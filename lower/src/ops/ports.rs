//! Inputs and outputs, which keep the user's type where TOSA has it.

use std::collections::HashMap;

use emit::{MAX_RANK, Val};
use graph::{Diagnostic, Graph, Node, State, ValueId};
use quant::{Plan, Quantization, Width};
use tosa::{DType, Feature, OpKind, Tensor};

use super::Lowering;
use super::operation::Operation;
use crate::value::{Context, Storage, Value};

/// TOSA has no uint8, so a byte travels as an int8 that is this much less.
const UINT8_OFFSET: i32 = 128;

/// What the elements of a port stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    /// Themselves.
    Plain,
    Quantized(Quantization),
}

/// The port of each input that something reads.
pub(crate) type Inputs<'e> = HashMap<ValueId, (Val<'e>, Encoding)>;

fn port_type(storage: Storage, dtype: graph::DType) -> (DType, Encoding) {
    match (storage, dtype) {
        (Storage::Quantized(quantization), _) => (storage.dtype(), Encoding::Quantized(quantization)),
        (_, graph::DType::U8) => {
            (DType::Int8, Encoding::Quantized(Quantization::new(Width::Int8, 1.0, -UINT8_OFFSET)))
        }
        (_, graph::DType::I8) => (DType::Int8, Encoding::Plain),
        (_, graph::DType::I16) => (DType::Int16, Encoding::Plain),
        (_, graph::DType::I32 | graph::DType::I64) => (DType::Int32, Encoding::Plain),
        _ => (storage.dtype(), Encoding::Plain),
    }
}

/// Whether the state lives in a variable, and so is no port. TOSA has variables of few types.
pub(crate) fn is_variable(context: Context<'_>, graph: &Graph, plan: &Plan, state: &State) -> bool {
    let (id, ty) = (state.before, &graph[state.before].ty);
    let dtype = context.storage(plan.values[id], plan.dtype(graph, id)).dtype();
    graph.revision.is_current()
        && ty.dtype.is_float()
        && context.target.tosa().allows(OpKind::VariableRead, dtype, dtype)
}

pub(crate) fn declare_inputs<'e>(context: Context<'e>, graph: &Graph, plan: &Plan) -> Inputs<'e> {
    let readers = graph.readers();
    let is_used = |id| graph[id].ty.size() > 0 && (!readers[id].is_empty() || graph.is_output(id));
    let declare = |(name, id): (&str, ValueId)| {
        let ty = &graph[id].ty;
        context.emitter.set_origin(&graph[id].origin);
        let storage = context.storage(plan.values[id], plan.dtype(graph, id));
        let (dtype, encoding) = port_type(storage, ty.dtype);
        let port = match graph
            .states
            .iter()
            .find(|state| state.before == id && is_variable(context, graph, plan, state))
        {
            Some(state) => {
                let elements = state.initial.values().map(|real| storage.encode(real));
                context.emitter.variable(name, Tensor::from_floats(dtype, &ty.shape, elements))
            }
            None => context.emitter.input(name, dtype, &ty.shape),
        };
        (id, (port, encoding))
    };
    graph.entering().filter(|&(_, id)| is_used(id)).map(declare).collect()
}

impl<'e> Operation<'_, 'e> {
    /// The port that a cast reads, if its codes are the result's already, as those of an image's bytes are.
    pub(super) fn port_as_it_is(&self, inputs: &Inputs<'e>) -> Option<Val<'e>> {
        let &(port, Encoding::Quantized(own)) = inputs.get(&self.node.operands[0])? else { return None };
        (self.storage == Storage::Quantized(own)).then_some(port)
    }

    pub(super) fn input(&self, port: Val<'e>) -> Lowering<Val<'e>> {
        check_port(self.node, "an input")?;
        if matches!(self.storage, Storage::Float(_)) && !self.context.target.has(Feature::Fp) {
            let refusal = self.refusal("is a float").limit(format!("{} has no floats", self.context.target));
            return Err(refusal.help("quantize the model: --quantize int8 --calibration DATA.npz").into());
        }
        let x = port.cast(self.storage.dtype());
        Ok(if self.node.ty.dtype == graph::DType::U8 { x + f64::from(UINT8_OFFSET) } else { x })
    }
}

pub(crate) fn declare_output(
    name: &str,
    node: &Node,
    storage: Storage,
    value: &Value<'_>,
) -> Lowering<Encoding> {
    let (dtype, encoding) = port_type(storage, node.ty.dtype);
    let x = value.stored_as(storage);
    let x = if node.ty.dtype == graph::DType::U8 { x - f64::from(UINT8_OFFSET) } else { x };
    value.context.emitter.output(name, x.cast(dtype));
    check_port(node, "an output").map(|()| encoding)
}

fn check_port(node: &Node, what: &str) -> Lowering<()> {
    let refusal = if node.ty.rank() > MAX_RANK {
        Diagnostic::new(&node.origin, format!("is {what} of rank {}", node.ty.rank()))
            .limit(format!("TOSA level 8K allows a rank of at most {MAX_RANK}"))
            .help("merge some of its axes with reshape or flatten, and export again")
    } else if node.ty.size() == 0 {
        Diagnostic::new(&node.origin, format!("is {what} with no elements, {}", node.ty))
            .limit("every axis of a TOSA tensor has at least one")
            .help("leave it out of what the model returns, and export again")
    } else {
        return Ok(());
    };
    Err(refusal.into())
}
