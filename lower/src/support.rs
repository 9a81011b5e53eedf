//! What the lowering can do in int16 on each target, and at what cost. The quantizer plans by these answers.

use ethos::cost::Memory;
use graph::{BinaryOp, Graph, Op, Reduction, ValueId};
use quant::{Form, Precision, Support, Use};
use tosa::Feature;

use crate::Target;
use crate::target::WideProducts;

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
                WideProducts::Rebuilt if place == 0 => Support::Dear,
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

    /// A target that is no NPU has no cycles of its own, so a large NPU stands in for it.
    fn cycles(&self, graph: &Graph, id: ValueId, form: &Form<'_>) -> u64 {
        let npu = if self.accelerator().is_some() {
            *self
        } else {
            "ethos-u85-256".parse().expect("it is a target")
        };
        npu.cycles(graph, id, form, Memory::External)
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
