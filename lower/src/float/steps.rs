//! The small steps that float recipes are written in.

use emit::Val;
use tosa::{DType, NanMode, Op};

pub(super) trait Steps {
    fn exp(self) -> Self;

    fn ln(self) -> Self;

    fn recip(self) -> Self;

    /// Unlike `x * rsqrt(x)`, this is right at zero and at infinity.
    fn sqrt(self) -> Self;

    fn times(self, factor: f64) -> Self;

    /// In float32. A constant stays one, since a recipe may be shorter for its value.
    fn widened(self) -> Self;

    /// A clamp that takes NaN to one of its bounds.
    fn confine(self, min: f64, max: f64) -> Self;

    /// This value, negated where `x` is negative: what makes an odd function of one for `|x|`.
    fn odd_in(self, x: Self) -> Self;

    /// Where the sign bit is set. The reciprocal tells the two zeros apart.
    fn sign_bit(self) -> Self;

    /// In Horner's form, from at least two coefficients, the constant one first.
    fn polynomial(self, coefficients: &[f64]) -> Self;
}

impl Steps for Val<'_> {
    fn exp(self) -> Self {
        self.unary(Op::Exp)
    }

    fn ln(self) -> Self {
        self.unary(Op::Log)
    }

    fn recip(self) -> Self {
        self.unary(Op::Reciprocal)
    }

    fn sqrt(self) -> Self {
        self.unary(Op::Rsqrt).recip()
    }

    fn times(self, factor: f64) -> Self {
        if factor == 1.0 { self } else { self * factor }
    }

    fn widened(self) -> Self {
        match self.as_constant().filter(|constant| constant.dtype() == DType::Fp16) {
            Some(constant) => self.emitter().constant(tosa::Tensor::from_floats(
                DType::Fp32,
                &self.shape(),
                constant.to_floats(),
            )),
            None => self.cast(DType::Fp32),
        }
    }

    fn confine(self, min: f64, max: f64) -> Self {
        self.unary(Op::Clamp { min, max, nan_mode: NanMode::Ignore })
    }

    fn odd_in(self, x: Self) -> Self {
        x.less(0.0).select(-self, self)
    }

    fn sign_bit(self) -> Self {
        (self + self.recip()).less(0.0)
    }

    fn polynomial(self, coefficients: &[f64]) -> Self {
        let [constant, middle @ .., highest] = coefficients else {
            unreachable!("a polynomial has a degree")
        };
        middle.iter().rev().fold(self * *highest, |sum, &coefficient| (sum + coefficient) * self) + *constant
    }
}
