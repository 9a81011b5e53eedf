//! What the lowering can do in int16 on each target, and at what cost. The quantizer plans by these answers.

use std::collections::BTreeMap;

use emit::Emitter;
use graph::{BinaryOp, Function, Graph, Op, Reduction, ValueId};
use quant::{Plan, Precision, Quantization, Support, Use, WideGrid};
use tosa::{Executor, Feature, Tensor};

use crate::Target;
use crate::fixed::{Codes, code_type};
use crate::target::WideProducts;
use crate::walk::walk;

impl quant::Target for Target {
    fn has(&self, precision: Precision) -> bool {
        match precision {
            Precision::Int8 | Precision::Int32 => true,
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

    fn wide_grids(&self, graph: &Graph, plan: &Plan) -> BTreeMap<ValueId, WideGrid> {
        walk(graph, plan, *self).0.wide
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
