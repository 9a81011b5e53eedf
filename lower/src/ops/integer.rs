//! Exact arithmetic on integers and bools.

use emit::Val;
use graph::{BinaryOp, Comparison};
use tosa::{DType, Op};

use super::Lowering;
use super::operation::Operation;
use crate::float;
use crate::value::Storage;

const LAST_BIT: f64 = 31.0;

impl<'e> Operation<'_, 'e> {
    pub(super) fn integer_binary(&self, op: BinaryOp) -> Lowering<Val<'e>> {
        use BinaryOp::*;
        let (a, b) = (self.operand(0), self.operand(1));
        let uniform = |index: usize| self.operands[index].constant().and_then(graph::Tensor::uniform);
        let all_ones =
            |value: Option<f64>| value == Some(if self.storage == Storage::Bool { 1.0 } else { -1.0 });
        let in_float = matches!(self.storage, Storage::Float(_));
        let result = match op {
            And | Or | Xor | ShiftLeft | ShiftRight | Pow if in_float => {
                let refusal = self.refusal(format!("computes `{op}` of integers"));
                let refusal = refusal.limit("the FP profile alone has no exact form of it");
                return Err(refusal.help("add the INT profile: --target TOSA-1.0+INT+FP").into());
            }
            _ if in_float => float::binary(op, a, b),
            Add => a + b,
            Sub => a - b,
            Mul => a * b,
            Min => a.min(b),
            Max => a.max(b),
            And => a & b,
            Or => a | b,
            Xor if all_ones(uniform(1)) && a.size() >= b.size() => !a,
            Xor => a ^ b,
            TruncDiv | FloorDiv | Fmod | Remainder => divide(op, a, b),
            // TOSA leaves a shift beyond the type's width unpredictable; PyTorch shifts every bit out.
            ShiftLeft => {
                let amount = b.clamp(0.0, LAST_BIT);
                amount.equal(b).select(a.binary(Op::LogicalLeftShift, amount), 0.0)
            }
            ShiftRight => {
                let amount = b.less(0.0).select(b.like(LAST_BIT), b.min(LAST_BIT));
                a.binary(Op::ArithmeticRightShift { round: false }, amount)
            }
            Pow => match uniform(1) {
                Some(exponent) if exponent >= 1.0 && a.size() >= b.size() => {
                    constant_power(a, exponent as u32)
                }
                _ => power(a, b, self.operands[1].magnitude),
            },
            Div | Atan2 => unreachable!("{op} takes floats"),
        };
        let keeps_range = matches!(op, Min | Max | And | Or | Xor | Remainder | Fmod | ShiftRight);
        Ok(if keeps_range { result } else { self.wrapped(result, f64::INFINITY) })
    }

    /// An integer of at most `magnitude`, wrapped into the result's type as PyTorch's overflow wraps it.
    pub(super) fn wrapped(&self, x: Val<'e>, magnitude: f64) -> Val<'e> {
        let (bits, min) = match self.node.ty.dtype {
            graph::DType::U8 => (8, 0.0),
            graph::DType::I8 => (8, i8::MIN.into()),
            graph::DType::I16 => (16, i16::MIN.into()),
            _ => return x,
        };
        let period = f64::from(1 << bits);
        if magnitude < -min {
            x
        } else if x.dtype().is_float() {
            x - ((x - min) * period.recip()).unary(Op::Floor) * period
        } else if min == 0.0 {
            x & (period - 1.0)
        } else {
            x.cast(if bits == 8 { DType::Int8 } else { DType::Int16 }).cast(DType::Int32)
        }
    }
}

/// One of the two whole quotients, or what it leaves.
pub(super) fn divide<'e>(op: BinaryOp, a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let quotient = a.binary(Op::IntDiv, b);
    let rest = a - quotient * b;
    let overshot = (!rest.equal(0.0) & (rest.less(0.0) ^ b.less(0.0))).cast(DType::Int32);
    match op {
        BinaryOp::TruncDiv => quotient,
        BinaryOp::FloorDiv => quotient - overshot,
        BinaryOp::Fmod => rest,
        BinaryOp::Remainder => rest + overshot * b,
        _ => unreachable!("{op} is no whole division"),
    }
}

fn constant_power(base: Val<'_>, exponent: u32) -> Val<'_> {
    match exponent {
        1 => base,
        _ if exponent.is_multiple_of(2) => constant_power(base * base, exponent / 2),
        _ => base * constant_power(base, exponent - 1),
    }
}

/// Squaring, once for each bit that the exponent can have.
fn power<'e>(base: Val<'e>, exponent: Val<'e>, largest_exponent: f64) -> Val<'e> {
    let bits = (largest_exponent + 1.0).log2().ceil().clamp(1.0, LAST_BIT) as i32;
    let (mut result, mut square) = (base.like(1.0), base);
    for bit in 0..bits {
        result = (exponent & 2f64.powi(bit)).equal(0.0).select(result, result * square);
        square = square * square;
    }
    // A negative power of anything but ±1 is a fraction, which truncates to zero.
    let is_unit = base.equal(1.0) | base.equal(-1.0);
    (exponent.compare(Comparison::Ge, 0.0) | is_unit).select(result, 0.0)
}
