//! Quantized tensors.

use graph::Reduction;
use quant::{Quantization, Width};
use tosa::{DType, Op};

use super::rescale::{Channel, narrow, rescale};
use super::wide::{WIDE_BOUND, Wide};
use crate::Target;
use crate::emit::Val;
use crate::lower::reduce::fold_axes;

/// Folding a row this short saves nothing.
const SHORT_ROW: usize = 4;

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

    pub(crate) fn convert(self, to: Quantization) -> Self {
        let from = self.quantization;
        if (from.width, from.scale, from.zero_point) != (to.width, to.scale, to.zero_point) {
            narrow(self.val, from.zero_point, &[Channel { scale: from.scale, bound: self.reach() }], to)
        } else if to.min <= from.min && from.max <= to.max {
            Self::new(self.val, to)
        } else {
            Self::saturated(self.val, to)
        }
    }

    /// In int32, without the zero point. Each call makes a RESCALE of its own, as Vela needs to fuse it.
    pub(crate) fn wide(self) -> Wide<'e> {
        self.widen(self.quantization.scale)
    }

    /// In int32 at a scale that the caller knows to leave room.
    pub(crate) fn widen(self, scale: f64) -> Wide<'e> {
        let Quantization { scale: own, zero_point, .. } = self.quantization;
        let val = rescale(self.val, zero_point, &[own / scale], DType::Int32, 0);
        Wide { val, scale, bound: self.reach() * own / scale }
    }

    /// The minimum or maximum of two tensors of one quantization.
    pub(crate) fn pick(self, other: Self, pick: fn(Val<'e>, Val<'e>) -> Val<'e>) -> Self {
        let own = self.wide();
        Wide { val: pick(own.val, other.wide().val), ..own }.narrow(self.quantization)
    }

    /// The largest element along `axis`.
    ///
    /// An NPU reduces the last axis with all but one of its lanes idle. So there the row is first folded onto
    /// itself, in halves that may overlap, by an operator that uses them all.
    pub(crate) fn largest(self, axis: usize, target: Target) -> Self {
        let length = self.val.shape()[axis];
        let half = length.div_ceil(2);
        if target.accelerator().is_none() || axis + 1 < self.val.rank() || length <= SHORT_ROW {
            return Self { val: fold_axes(self.val, Reduction::Max, &[axis]), ..self };
        }
        let [front, back] =
            [0, length - half].map(|start| Self { val: self.val.slice(axis, start, half), ..self });
        front.pick(back, Val::max).largest(axis, target)
    }

    /// The whole part of each real, as an int32.
    pub(crate) fn truncate(self) -> Val<'e> {
        // Rounding to a 256th first keeps a whole number whole, though its code is a hair below it.
        let unit = (WIDE_BOUND / self.range()).log2().floor().min(8.0).exp2();
        let fine = self.widen(unit.recip()).val;
        if unit >= 1.0 { fine.binary(Op::IntDiv, unit) } else { fine * unit.recip() }
    }
}

pub(super) fn reach(quantization: Quantization) -> f64 {
    let Quantization { width, zero_point, .. } = quantization;
    (width.max_code() - zero_point).max(zero_point - width.min_code()).into()
}
