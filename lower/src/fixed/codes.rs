//! Quantized tensors.

use emit::Val;
use quant::{Quantization, Width};
use tosa::{DType, Op};

pub(crate) fn code_type(width: Width) -> DType {
    match width {
        Width::Int8 => DType::Int8,
        Width::Int16 => DType::Int16,
    }
}

/// An int8 or int16 tensor, and the reals that it stands for.
#[derive(Clone, Copy)]
pub(crate) struct Codes<'e> {
    pub(crate) val: Val<'e>,
    pub(crate) quantization: Quantization,
}

impl<'e> Codes<'e> {
    pub(crate) fn new(val: Val<'e>, quantization: Quantization) -> Self {
        Self { val, quantization }
    }

    /// Cuts `val` to the quantization's range, where that is narrower than its type's.
    pub(super) fn saturated(val: Val<'e>, quantization: Quantization) -> Self {
        let Quantization { width, min, max, .. } = quantization;
        let is_whole = (min, max) == (width.min_code(), width.max_code());
        Self::new(if is_whole { val } else { val.clamp(min.into(), max.into()) }, quantization)
    }

    pub(crate) fn from_float(x: Val<'e>, quantization: Quantization) -> Self {
        let steps = x.cast(DType::Fp32) * quantization.scale.recip() + f64::from(quantization.zero_point);
        // A cast of NaN is unpredictable.
        let (min, max) = (quantization.min.into(), quantization.max.into());
        let steps = steps.unary(Op::Clamp { min, max, nan_mode: tosa::NanMode::Ignore });
        Self::new(steps.cast(code_type(quantization.width)), quantization)
    }

    pub(crate) fn to_float(self) -> Val<'e> {
        (self.val.cast(DType::Fp32) - f64::from(self.quantization.zero_point)) * self.quantization.scale
    }

    /// The furthest that a code of this type can be from the zero point.
    pub(crate) fn reach(self) -> f64 {
        reach(self.quantization)
    }

    /// The largest real that a code of this type can stand for.
    pub(crate) fn range(self) -> f64 {
        self.reach() * self.quantization.scale
    }
}

pub(crate) fn reach(quantization: Quantization) -> f64 {
    let Quantization { width, zero_point, .. } = quantization;
    (width.max_code() - zero_point).max(zero_point - width.min_code()).into()
}
