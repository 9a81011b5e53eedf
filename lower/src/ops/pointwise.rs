//! Operators that treat each element alone.

use emit::{MAX_RANK, Val};
use graph::{BinaryOp, Comparison, Function, Grid, Tensor};
use itertools::Itertools;
use quant::{Quantization, Repr};
use tosa::{DType, Op, OpKind};

use super::Lowering;
use super::operation::Operation;
use crate::fixed::Codes;
use crate::float;
use crate::value::{Storage, Value};

impl<'e> Operation<'_, 'e> {
    /// Runs `lower` with the operands in the shape that they were computed in, where that is possible. Vela
    /// fuses an operator into the one before it only if no RESHAPE stands between them.
    pub(super) fn pointwise(&self, lower: impl FnOnce(&Self) -> Lowering<Val<'e>>) -> Lowering<Val<'e>> {
        let shapes = self.shapes_before_reshape().unwrap_or_else(|| self.shapes_within_rank());
        let operands =
            self.operands.iter().zip(&shapes).map(|(operand, shape)| operand.reshape(shape)).collect();
        lower(&Self { operands, ..*self })
    }

    fn shapes_before_reshape(&self) -> Option<Vec<Vec<usize>>> {
        let result = &self.node.ty.shape;
        let mut whole = self.operands.iter().filter_map(Value::computed).filter(|x| x.shape() == *result);
        let working = whole.next_back()?.before_reshape().shape();
        let in_working = |operand: &Value<'_>| {
            let own = operand.shape();
            let size = own.iter().product::<usize>();
            let mut vector = vec![1; working.len()];
            if own == *result {
                return Some(working.clone());
            } else if size > 1 {
                *vector.last_mut()? = size;
            }
            (size == 1 || (own.last() == Some(&size) && working.last() == Some(&size))).then_some(vector)
        };
        self.operands.iter().map(in_working).collect::<Option<_>>().filter(|_| working.len() <= MAX_RANK)
    }

    /// The operands' own shapes or, above TOSA's rank, with neighbouring axes that broadcast alike merged.
    fn shapes_within_rank(&self) -> Vec<Vec<usize>> {
        let (result, shapes) = (&self.node.ty.shape, self.operands.iter().map(Value::shape).collect_vec());
        if result.len() <= MAX_RANK {
            return shapes;
        }
        let axes = (0..result.len()).filter(|&axis| result[axis] > 1).collect_vec();
        let runs = axes.chunk_by(|&a, &b| shapes.iter().all(|shape| (shape[a] == 1) == (shape[b] == 1)));
        let merged = |shape: &Vec<usize>| {
            runs.clone().map(|run| run.iter().map(|&axis| shape[axis]).product()).collect()
        };
        shapes.iter().map(merged).collect()
    }

    pub(super) fn map(&self, function: &Function) -> Val<'e> {
        match (self.operands[0].storage(), self.storage) {
            (Some(Storage::Quantized(_)), Storage::Quantized(result)) => {
                self.looked_up(self.codes(0, result), function, result).val
            }
            (_, Storage::Float(_)) => float::function(function, self.operand(0)),
            _ => self.rounded(float::function(function, self.float32(0))),
        }
    }

    /// With a warning if tables cannot follow the function.
    pub(super) fn looked_up(&self, x: Codes<'e>, function: &Function, result: Quantization) -> Codes<'e> {
        let (y, missed) = x.map(function, result);
        self.warnings.borrow_mut().extend(missed.map(|steps| {
            self.refusal(format!("is off by up to {steps:.0} steps"))
                .limit("it changes faster over its input's range than 16-bit tables can follow")
                .help("give its input a narrower range, or make that int8, whose tables are exact")
        }));
        y
    }

    /// A float result, in the storage that the plan chose.
    pub(super) fn rounded(&self, x: Val<'e>) -> Val<'e> {
        self.context.computed(x, Storage::Float(x.dtype())).stored_as(self.storage)
    }

    pub(super) fn binary(&self, op: BinaryOp) -> Lowering<Val<'e>> {
        if !self.node.ty.dtype.is_float() {
            return self.integer_binary(op);
        }
        match (self.fixed_point(), self.storage) {
            (Some(result), _) => self.fixed_binary(op, result),
            (None, Storage::Float(DType::Fp32)) if op == BinaryOp::Div && self.meets_jump => {
                Ok(float::divide_sharply(self.operand(0), self.operand(1)))
            }
            (None, Storage::Float(_)) => Ok(float::binary(op, self.operand(0), self.operand(1))),
            (None, _) => Ok(self.rounded(float::binary(op, self.float32(0), self.float32(1)))),
        }
    }

    pub(super) fn compare(&self, comparison: Comparison) -> Val<'e> {
        let stored = || self.operands.iter().filter_map(Value::storage);
        let storage = stored().find(|storage| matches!(storage, Storage::Float(_))).or(stored().next());
        match storage.unwrap_or(self.context.integers()) {
            Storage::Quantized(quantization) => self.fixed_compare(comparison, quantization),
            storage => {
                self.operands[0].stored_as(storage).compare(comparison, self.operands[1].stored_as(storage))
            }
        }
    }

    pub(super) fn select(&self) -> Val<'e> {
        self.operands[0].stored_as(Storage::Bool).select(self.operand(1), self.operand(2))
    }

    pub(super) fn cast(&self) -> Val<'e> {
        let x = &self.operands[0];
        if !self.node.ty.dtype.is_integer() {
            return self.operand(0);
        }
        let whole = match x.storage() {
            Some(Storage::Quantized(quantization)) => self.codes(0, quantization).truncate(),
            Some(Storage::Float(_)) if !x.is_whole() => {
                self.rounded(float::function(&Function::Trunc, self.float32(0)))
            }
            _ => self.operand(0),
        };
        self.wrapped(whole, x.magnitude)
    }

    /// The cast of a weight that is to stay narrow in the file.
    pub(super) fn widen_weight(&self, weight: &Tensor) -> Val<'e> {
        let narrow = self.operands[0].stored_as(self.context.storage(Repr::Float, weight.dtype()));
        let (from, to) = (narrow.dtype(), self.storage.dtype());
        let first = if tosa::Target::EXTENDED.allows(OpKind::Cast, from, to) && to.is_float() {
            to
        } else {
            DType::Fp32
        };
        self.rounded(self.context.emitter.add_unfolded(Op::Cast, &[narrow], first, &narrow.shape()))
    }

    pub(super) fn fake_quant(&self, grid: &Grid) -> Lowering<Val<'e>> {
        let in_float =
            |operation: &Self| Ok(operation.rounded(float::fake_quant(grid, operation.float32(0))));
        match (self.storage, grid.axis) {
            (Storage::Float(_), Some(_)) => in_float(self),
            (Storage::Float(_), None) => self.pointwise(in_float),
            _ => self.pointwise(|operation| Ok(operation.operand(0))),
        }
    }
}
