//! One node on its way to TOSA.

use std::cell::RefCell;

use emit::Val;
use graph::{Diagnostic, Node, Op, Tensor};
use quant::{Quantization, Support, Width};
use tosa::DType;

use super::Lowering;
use crate::fixed::{Codes, Lookup};
use crate::value::{Context, Storage, Value};

/// A node, its lowered operands, and how its result is to be stored.
pub(crate) struct Operation<'g, 'e> {
    pub(crate) context: Context<'e>,
    pub(crate) node: &'g Node,
    pub(crate) operands: Vec<Value<'e>>,
    pub(crate) storage: Storage,
    /// Whether the result may be a step off, where that saves an NPU cycles.
    pub(crate) takes_shortcuts: bool,
    /// Whether a comparison or a rounding turns on the result's last digit.
    pub(crate) meets_jump: bool,
    pub(crate) warnings: &'g RefCell<Vec<Diagnostic>>,
}

impl<'e> Operation<'_, 'e> {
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
    pub(crate) fn stand_in(&self) -> Value<'e> {
        let emitter = self.context.emitter;
        for operand in self.operands.iter().filter_map(Value::computed).map(Val::before_reshape) {
            emitter.output(&operand.name(), operand);
        }
        let result = emitter.input(&self.node.origin.node, self.storage.dtype(), &self.node.ty.shape);
        self.context.computed(result, self.storage)
    }

    /// The result's quantization, unless the node is computed in float: as it is when an operand is one.
    pub(super) fn fixed_point(&self) -> Option<Quantization> {
        let reads_float =
            self.operands.iter().any(|operand| matches!(operand.storage(), Some(Storage::Float(_))));
        match self.storage {
            Storage::Quantized(result) if !reads_float => Some(result),
            _ => None,
        }
    }

    /// An operand in its own quantization.
    pub(super) fn codes(&self, index: usize, result: Quantization) -> Codes<'e> {
        self.operands[index].codes(result.width, f64::INFINITY, result)
    }

    /// An operand in `width`, over its own range.
    pub(super) fn codes_of_width(&self, index: usize, width: Width, result: Quantization) -> Codes<'e> {
        let x = self.operands[index].codes(width, f64::INFINITY, result);
        let own = x.quantization;
        match (own.width, width) {
            (Width::Int8, Width::Int16) => x.convert(Quantization::new(width, own.scale, 0)),
            (Width::Int16, Width::Int8) => {
                x.convert(Quantization::covering(width, own.real(own.min), own.real(own.max)))
            }
            (Width::Int8, Width::Int8) | (Width::Int16, Width::Int16) => x,
        }
    }

    /// For a result of this width. Where int16 tables are in doubt, only an int16 result gets one.
    pub(super) fn lookup(&self, result: Width) -> Lookup {
        match (self.context.target.int16_tables(), result) {
            (Support::Free | Support::Doubled | Support::Dear, _) | (Support::OnRequest, Width::Int16) => {
                Lookup::Native
            }
            _ if self.takes_shortcuts => Lookup::Nearest,
            _ => Lookup::Emulated,
        }
    }
}
