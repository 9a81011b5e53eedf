//! Pointwise operators and reductions on handles. Operands broadcast as in NumPy; their types must agree.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use super::Val;
use crate::{BinaryOp, Comparison, DType, Function, Op, Reduction};

/// A value, or a number that becomes a constant of its partner's type.
pub trait Operand<'b>: Copy {
    fn beside(self, partner: Val<'b>) -> Val<'b>;
}

impl<'b> Operand<'b> for Val<'b> {
    fn beside(self, _: Val<'b>) -> Val<'b> {
        self
    }
}

impl<'b> Operand<'b> for f64 {
    fn beside(self, partner: Val<'b>) -> Val<'b> {
        partner.builder.scalar(partner.dtype(), self)
    }
}

impl<'b> Val<'b> {
    fn broadcasting(op: Op, operands: &[Self]) -> Self {
        let rank = operands.iter().map(|operand| operand.rank()).max().unwrap_or(0);
        let operands: Vec<_> = operands.iter().map(|operand| operand.with_rank(rank)).collect();
        operands[0].builder.add(op, &operands)
    }

    pub fn map(self, function: Function) -> Self {
        self.apply(Op::Map(function))
    }

    pub fn binary(self, op: BinaryOp, other: impl Operand<'b>) -> Self {
        Self::broadcasting(Op::Binary(op), &[self, other.beside(self)])
    }

    pub fn min(self, other: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::Min, other)
    }

    pub fn max(self, other: impl Operand<'b>) -> Self {
        self.binary(BinaryOp::Max, other)
    }

    pub fn compare(self, comparison: Comparison, other: impl Operand<'b>) -> Self {
        Self::broadcasting(Op::Compare(comparison), &[self, other.beside(self)])
    }

    /// `if_true` where this bool is true, and `if_false` elsewhere.
    pub fn select(self, if_true: Self, if_false: impl Operand<'b>) -> Self {
        Self::broadcasting(Op::Select, &[self, if_true, if_false.beside(if_true)])
    }

    pub fn cast(self, dtype: DType) -> Self {
        if self.dtype() == dtype { self } else { self.apply(Op::Cast(dtype)) }
    }

    /// Both operands have at least two axes.
    pub fn matmul(self, other: Self) -> Self {
        Self::broadcasting(Op::MatMul, &[self, other])
    }

    /// The reduced axes keep length 1.
    pub fn reduce(self, reduction: Reduction, axes: &[usize]) -> Self {
        let mut axes = axes.to_vec();
        axes.sort_unstable();
        self.apply(Op::Reduce { reduction, axes })
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident),*) => {$(
        impl<'b, T: Operand<'b>> $name<T> for Val<'b> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<'b> $name<Val<'b>> for f64 {
            type Output = Val<'b>;

            fn $method(self, other: Val<'b>) -> Val<'b> {
                self.beside(other).binary(BinaryOp::$op, other)
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.dtype().is_float() { self.map(Function::Neg) } else { 0.0 - self }
    }
}

impl Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self ^ -1.0
    }
}
