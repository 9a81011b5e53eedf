//! One node on its way to TOSA.

use graph::{Diagnostic, Node, Op, Tensor};
use tosa::DType;

use super::Lowering;
use super::value::{Context, Storage, Value};
use crate::emit::Val;

/// A node, its lowered operands, and how its result is to be stored.
pub(super) struct Site<'g, 'e> {
    pub(super) context: Context<'e>,
    pub(super) node: &'g Node,
    pub(super) operands: Vec<Value<'e>>,
    pub(super) storage: Storage,
    /// Whether the result may be a step off, where that saves an NPU cycles.
    pub(super) takes_shortcuts: bool,
}

impl<'e> Site<'_, 'e> {
    /// An operand, stored as the result is.
    pub(super) fn operand(&self, index: usize) -> Val<'e> {
        self.operands[index].stored_as(self.storage)
    }

    /// An operand as a float: of the result's type, if that is one.
    pub(super) fn float(&self, index: usize) -> Val<'e> {
        match self.storage {
            Storage::Float(_) => self.operand(index),
            Storage::Quantized(_) | Storage::Int32 | Storage::Bool => self.float32(index),
        }
    }

    /// An operand in float32, for arithmetic that float16 would overflow or blur.
    pub(super) fn float32(&self, index: usize) -> Val<'e> {
        self.operands[index].stored_as(Storage::Float(DType::Fp32))
    }

    pub(super) fn refusal(&self, problem: impl Into<String>) -> Diagnostic {
        Diagnostic::new(&self.node.origin, problem)
    }

    /// Refuses a layer whose sums, at worst `bound`, may overflow `dtype`.
    pub(super) fn check_accumulator(&self, dtype: DType, bound: f64) -> Lowering<()> {
        if dtype.range().is_some_and(|range| bound < *range.end() as f64) {
            return Ok(());
        }
        let help = match self.node.op {
            Op::Pool { .. } => "pool in two steps with smaller kernels, and export again",
            _ => "quantize this layer to int16, or split it into two and export again",
        };
        let refusal = self.refusal(format!("adds up terms that can reach {bound:.2e} steps"));
        Err(refusal.limit(format!("they are summed in {dtype}")).help(help).into())
    }

    /// The result of a node that needs no operator: a constant, a quantized constant, or nothing at all.
    pub(super) fn fold(&self) -> Lowering<Option<Value<'e>>> {
        let ty = &self.node.ty;
        let constant = match (&self.node.op, self.operands.first().and_then(Value::constant)) {
            (Op::Opaque(..), _) => return Ok(None),
            (Op::Constant(tensor), _) => tensor.clone(),
            _ if ty.size() == 0 => Tensor::full(ty.dtype, &ty.shape, 0.0),
            (op @ Op::FakeQuant(_), Some(tensor)) => op
                .evaluate(&[tensor])
                .map_err(|error| self.refusal(format!("cannot be computed: {error}")))?,
            (op, _) if !matches!(op, Op::Concat { .. }) && self.operands.iter().any(Value::is_empty) => {
                let refusal = self.refusal("reads a tensor with no elements");
                return Err(refusal.limit("every axis of a TOSA tensor has at least one").into());
            }
            _ => return Ok(None),
        };
        Ok(Some(self.context.constant(constant)))
    }

    /// Takes the place of a result that could not be made. The graph is cut open around the node, its operands
    /// becoming outputs and its result an input, so that it stays valid and all other layers are still checked.
    pub(super) fn stand_in(&self) -> Value<'e> {
        let emitter = self.context.emitter;
        for operand in self.operands.iter().filter_map(Value::computed).map(Val::before_reshape) {
            emitter.output(&operand.name(), operand);
        }
        let result = emitter.input(&self.node.origin.node, self.storage.dtype(), &self.node.ty.shape);
        self.context.computed(result, self.storage)
    }
}
