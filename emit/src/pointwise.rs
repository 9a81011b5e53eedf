//! Pointwise operators and reductions on handles. Operands have equal ranks, and broadcast.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Neg, Not, Sub};

use graph::Comparison;
use tosa::{DType, NanMode, Op, OpKind, Target, Tensor};

use super::Val;

/// A tensor, or a number that becomes a constant of its partner's type.
pub trait Operand<'e>: Copy {
    fn beside(self, partner: Val<'e>) -> Val<'e>;
}

impl<'e> Operand<'e> for Val<'e> {
    fn beside(self, _: Val<'e>) -> Val<'e> {
        self
    }
}

impl<'e> Operand<'e> for f64 {
    fn beside(self, partner: Val<'e>) -> Val<'e> {
        partner.like(self)
    }
}

fn broadcast(operands: &[Val<'_>]) -> Vec<usize> {
    let wider = |a: Vec<usize>, b: Vec<usize>| a.into_iter().zip(b).map(|(a, b)| a.max(b)).collect();
    operands.iter().map(|operand| operand.shape()).reduce(wider).unwrap_or_default()
}

impl<'e> Val<'e> {
    /// An operator whose result has this tensor's type and shape, such as EXP.
    pub fn unary(self, op: Op) -> Self {
        self.emitter.add(op, &[self], self.dtype(), &self.shape())
    }

    /// An operator of two operands whose result has their type, such as POW.
    pub fn binary(self, op: Op, other: impl Operand<'e>) -> Self {
        let operands = [self, other.beside(self)];
        self.emitter.add(op, &operands, self.dtype(), &broadcast(&operands))
    }

    /// A reduction that keeps `axis`, such as REDUCE_SUM.
    pub fn reduce(self, op: Op, axis: usize) -> Self {
        let mut shape = self.shape();
        if std::mem::replace(&mut shape[axis], 1) == 1 {
            return self;
        }
        self.emitter.add(op, &[self], self.dtype(), &shape)
    }

    pub fn abs(self) -> Self {
        self.unary(Op::Abs)
    }

    pub fn min(self, other: impl Operand<'e>) -> Self {
        self.binary(Op::Minimum { nan_mode: NanMode::Propagate }, other)
    }

    pub fn max(self, other: impl Operand<'e>) -> Self {
        self.binary(Op::Maximum { nan_mode: NanMode::Propagate }, other)
    }

    /// CLAMP, or MAXIMUM and MINIMUM for int32, which lacks it.
    pub fn clamp(self, min: f64, max: f64) -> Self {
        if self.dtype() == DType::Int32 {
            return self.max(min).min(max);
        }
        self.unary(Op::Clamp { min, max, nan_mode: NanMode::Propagate })
    }

    /// The product, shifted right with rounding. Only int32 takes a shift, and every integer type gives int32.
    pub fn mul_shifted(self, other: impl Operand<'e>, shift: u32) -> Self {
        let other = other.beside(self);
        let dtype = if self.dtype().is_float() { self.dtype() } else { DType::Int32 };
        let shift = self.emitter.number(DType::Int8, 1, shift.into());
        self.emitter.add(Op::Mul, &[self, other, shift], dtype, &broadcast(&[self, other]))
    }

    pub fn compare(self, comparison: Comparison, other: impl Operand<'e>) -> Self {
        let other = other.beside(self);
        let (op, operands) = match comparison {
            Comparison::Eq => (Op::Equal, [self, other]),
            Comparison::Ne => return !self.compare(Comparison::Eq, other),
            Comparison::Gt => (Op::Greater, [self, other]),
            Comparison::Ge => (Op::GreaterEqual, [self, other]),
            Comparison::Lt => (Op::Greater, [other, self]),
            Comparison::Le => (Op::GreaterEqual, [other, self]),
        };
        self.emitter.add(op, &operands, DType::Bool, &broadcast(&operands))
    }

    pub fn equal(self, other: impl Operand<'e>) -> Self {
        self.compare(Comparison::Eq, other)
    }

    pub fn less(self, other: impl Operand<'e>) -> Self {
        self.compare(Comparison::Lt, other)
    }

    pub fn greater(self, other: impl Operand<'e>) -> Self {
        self.compare(Comparison::Gt, other)
    }

    /// `if_true` where this bool is true, and `if_false` elsewhere.
    pub fn select(self, if_true: Self, if_false: impl Operand<'e>) -> Self {
        let operands = [self, if_true, if_false.beside(if_true)];
        self.emitter.add(Op::Select, &operands, if_true.dtype(), &broadcast(&operands))
    }

    /// From a float to an integer CAST rounds and saturates; between integers it keeps the low bits.
    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype {
            return self;
        }
        // Some of the narrow floats meet only through float32, which holds each of them exactly.
        let has = |from, to| Target::EXTENDED.allows(OpKind::Cast, from, to);
        if !has(self.dtype(), dtype) && has(self.dtype(), DType::Fp32) && has(DType::Fp32, dtype) {
            return self.cast(DType::Fp32).cast(dtype);
        }
        self.emitter.add(Op::Cast, &[self], dtype, &self.shape())
    }

    /// TABLE. An int16 one interpolates, and gives int32 with seven fraction bits.
    pub fn table(self, entries: Tensor) -> Self {
        let dtype = if self.dtype() == DType::Int8 { DType::Int8 } else { DType::Int32 };
        self.emitter.add(Op::Table, &[self, self.emitter.constant(entries)], dtype, &self.shape())
    }

    /// The logical operator for bools, and the bitwise one for integers.
    fn logical(self, logical: Op, bitwise: Op, other: impl Operand<'e>) -> Self {
        self.binary(if self.dtype() == DType::Bool { logical } else { bitwise }, other)
    }
}

macro_rules! operators {
    ($($name:ident::$method:ident($a:ident, $b:ident) = $body:expr;)*) => {$(
        impl<'e, T: Operand<'e>> $name<T> for Val<'e> {
            type Output = Self;

            fn $method(self, $b: T) -> Self {
                let $a = self;
                $body
            }
        }

        impl<'e> $name<Val<'e>> for f64 {
            type Output = Val<'e>;

            fn $method(self, other: Val<'e>) -> Val<'e> {
                other.like(self).$method(other)
            }
        }
    )*};
}

operators! {
    Add::add(a, b) = a.binary(Op::Add, b);
    Sub::sub(a, b) = a.binary(Op::Sub, b);
    Mul::mul(a, b) = a.mul_shifted(b, 0);
    BitAnd::bitand(a, b) = a.logical(Op::LogicalAnd, Op::BitwiseAnd, b);
    BitOr::bitor(a, b) = a.logical(Op::LogicalOr, Op::BitwiseOr, b);
    BitXor::bitxor(a, b) = a.logical(Op::LogicalXor, Op::BitwiseXor, b);
}

impl Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        let zero = self.zero_point(0);
        self.emitter.add(Op::Negate, &[self, zero, zero], self.dtype(), &self.shape())
    }
}

impl Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(if self.dtype() == DType::Bool { Op::LogicalNot } else { Op::BitwiseNot })
    }
}
