//! What the lowering can do in int16 on each target, and at what cost. The quantizer plans by these answers.

use emit::Emitter;
use graph::{BinaryOp, Function, Op, Reduction};
use quant::{Precision, Quantization, Support, Use};
use tosa::{DType, Executor, Feature, OpKind, Tensor};

use crate::Target;
use crate::fixed::{Codes, code_type};

impl quant::Target for Target {
    fn has(&self, precision: Precision) -> bool {
        match precision {
            Precision::Int8 => true,
            Precision::Int16 => self.tosa().has(Feature::Int16),
            Precision::Float => self.tosa().has(Feature::Fp),
        }
    }

    fn int16(&self, usage: Use<'_>) -> Support {
        match usage {
            Use::Result(op) | Use::Operand(op, _) if widens_first(op) => Support::Free,
            // The first three end in a RESCALE, which gives int16 on every target.
            Use::Result(Op::Convolution { .. } | Op::MatMul | Op::Cast(_))
            | Use::PassedOn(Op::Reshape(_)) => Support::Free,
            Use::Operand(Op::MatMul, place) => match self.wide_products() {
                WideProducts::Native => Support::Doubled,
                WideProducts::ByBytes if place == 0 => Support::Doubled,
                WideProducts::ByBytes | WideProducts::Rebuilt => Support::Lacking,
            },
            // At worst it is two int8 tables.
            Use::Result(Op::Map(_)) => Support::Doubled,
            Use::Operand(Op::Map(_), _) => self.int16_tables(),
            Use::Result(_) | Use::PassedOn(_) | Use::Operand(..) | Use::Output => {
                match self.tosa().has(Feature::Int16) {
                    true => Support::Doubled,
                    false => Support::Lacking,
                }
            }
        }
    }

    fn look_up(&self, function: &Function, input: Quantization, result: Quantization) -> Vec<i32> {
        let (emitter, dtype) = (Emitter::default(), code_type(input.width));
        let codes = Tensor::from_ints(
            dtype,
            &[(input.min..=input.max).count()],
            (input.min..=input.max).map(i64::from),
        );
        let x = Codes::new(emitter.input("x", dtype, codes.shape()), input);
        emitter.output("y", x.map(function, result).0.val);
        let executor = Executor::new(&emitter.finish().graph).expect("a table is valid TOSA");
        let results = executor.run(&[codes]).expect("a table is defined for every code");
        results[0].to_ints().into_iter().map(|code| code as i32).collect()
    }
}

/// How a matrix product takes int16.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WideProducts {
    Native,
    /// Its left operand as two of int8, each in a product of its own.
    ByBytes,
    /// It is valid TOSA, which the NPU runs only as many smaller operators.
    Rebuilt,
}

impl Target {
    pub(crate) fn wide_products(self) -> WideProducts {
        match self.accelerator() {
            _ if !self.has(Feature::Int16) => WideProducts::ByBytes,
            Some(npu) if !ethos::has(npu, OpKind::MatMul, DType::Int16) => WideProducts::Rebuilt,
            Some(_) | None => WideProducts::Native,
        }
    }

    pub(crate) fn int16_tables(self) -> Support {
        match self.accelerator() {
            _ if !self.has(Feature::Int16) => Support::Lacking,
            Some(npu) if !ethos::trusts_int16_tables(npu) => Support::OnRequest,
            Some(_) | None => Support::Doubled,
        }
    }
}

/// Whether the operator's recipe works in int32, and so reads and writes int16 on every target.
fn widens_first(op: &Op) -> bool {
    matches!(
        op,
        Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div)
            | Op::Compare(_)
            | Op::Reduce { reduction: Reduction::Sum | Reduction::Mean, .. }
            | Op::Softmax { .. }
            | Op::Normalize { .. }
    )
}
