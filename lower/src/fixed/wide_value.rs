//! The values that the plan keeps in int32: squares, and what is summed from them.
//!
//! None is calibrated. Each has the finest scale at which its worst case fits, so none can saturate.

use emit::{Emitter, Val};
use graph::Reduction;
use quant::{Quantization, WideGrid, Width};
use tosa::{DType, Op, Tensor};

use super::codes::Codes;
use super::rescale::WIDE_BOUND;
use super::wide::Wide;
use crate::reductions::fold_axes;

/// The largest element: the sum of two squares of int16, which just fits.
pub(crate) const LIMIT: f64 = 2.0 * 32767.0 * 32767.0;
const HALF_BITS: u32 = 16;

/// An element stands for what it does in `steps`, plus `offset`.
#[derive(Clone, Copy)]
pub(crate) struct WideValue<'e> {
    pub(crate) steps: Wide<'e>,
    /// Kept apart, since an epsilon may be less than a step.
    pub(crate) offset: f64,
    /// Whether an element may be negative.
    pub(crate) is_signed: bool,
    /// A constant that tells for each channel how many bits finer its steps are.
    pub(crate) finer: Option<Val<'e>>,
}

impl<'e> From<Codes<'e>> for WideValue<'e> {
    fn from(codes: Codes<'e>) -> Self {
        Self::new(codes.wide(), codes.quantization.zero_point != codes.quantization.width.min_code())
    }
}

impl<'e> WideValue<'e> {
    pub(crate) fn new(steps: Wide<'e>, is_signed: bool) -> Self {
        Self { steps, offset: 0.0, is_signed, finer: None }
    }

    /// With `is_symmetric`, the lowest int16 counts as the one above it. Two squares then add up with no rounding.
    pub(crate) fn square(x: Codes<'e>, is_symmetric: bool) -> Self {
        let top = f64::from(Width::Int16.max_code());
        let (x, reach) = match is_symmetric && x.reach() > top {
            true => (Codes { val: x.val.clamp(-top, top), ..x }, top),
            false => (x, x.reach()),
        };
        Self::new(Wide { bound: reach * reach, ..x.wide().times(x.wide(), 1.0) }, false)
    }

    /// The elements must be finite.
    pub(crate) fn constant(emitter: &'e Emitter, shape: &[usize], reals: &[f64]) -> Self {
        let top = reals.iter().fold(f64::from(f32::MIN_POSITIVE), |top, x| x.abs().max(top));
        let scale = top / WIDE_BOUND;
        let val = emitter.constant(Tensor::from_floats(DType::Int32, shape, reals.iter().map(|x| x / scale)));
        Self::new(Wide { val, scale, bound: WIDE_BOUND }, reals.iter().any(|&x| x < 0.0))
    }

    pub(crate) fn grid(self) -> WideGrid {
        let gains = self.finer_bits().into_iter().map(|bits| bits.exp2() as f32).collect();
        WideGrid { scale: self.steps.scale, offset: self.offset, gains }
    }

    pub(super) fn finer_bits(self) -> Vec<f64> {
        self.finer.and_then(Val::as_constant).map_or(Vec::new(), |bits| bits.to_floats())
    }

    /// Other elements that stand for reals in the same way.
    pub(crate) fn with(self, val: Val<'e>) -> Self {
        Self { steps: self.steps.with(val, 1.0), ..self }
    }

    /// With one scale for all channels.
    pub(crate) fn uniform(self) -> Self {
        let Some(finer) = self.finer else { return self };
        let bits = finer.reshape(&[vec![1; self.steps.val.rank() - 1], vec![finer.size()]].concat());
        Self {
            finer: None,
            ..self.with(self.steps.val.binary(Op::ArithmeticRightShift { round: true }, bits))
        }
    }

    /// With one scale, and the offset in its elements.
    pub(crate) fn plain(self) -> Self {
        let x = self.uniform();
        let offset = x.offset;
        if offset.abs() < x.steps.scale / 2.0 {
            return Self { offset: 0.0, ..x };
        }
        let steps = x.at_scale(x.steps.scale.max((x.steps.range() + offset.abs()) / LIMIT)).steps;
        let (val, bound) = (steps.val + offset / steps.scale, steps.bound + offset.abs() / steps.scale);
        Self::new(Wide { val, bound, ..steps }, x.is_signed || offset < 0.0)
    }

    /// At a scale that the caller knows to leave room. A RESCALE gives at most 30 bits, and a MUL all of them.
    fn at_scale(self, scale: f64) -> Self {
        let (steps, factor) = (self.steps, self.steps.scale / scale);
        if factor == 1.0 || steps.bound * factor <= WIDE_BOUND {
            return Self { steps: steps.at_scale(scale), ..self };
        }
        let shift = (30.0 - factor.log2().ceil().max(0.0)).max(0.0);
        let val = steps.val.mul_shifted(factor * shift.exp2(), shift as u32);
        Self { steps: Wide { val, scale, bound: steps.bound * factor }, ..self }
    }

    /// Values at one scale, where an element can stand for `range`. If that loses little, one of them stays as it is.
    pub(crate) fn aligned(all: &[Self], range: f64) -> Vec<Self> {
        let scales = || all.iter().map(|x| x.steps.scale);
        let (coarsest, least) = (scales().fold(0.0, f64::max), range / LIMIT);
        let suits = coarsest <= 4.0 * least || scales().all(|scale| scale == coarsest);
        // The margin is for the rounding of `least`.
        let scale = if suits && coarsest >= least * (1.0 - 1e-9) { coarsest } else { least };
        all.iter().map(|x| x.uniform().at_scale(scale)).collect()
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        let both = Self::aligned(&[self, other], self.steps.range() + other.steps.range());
        let (a, b) = (both[0].steps, both[1].steps);
        let sum = Wide { val: a.val + b.val, scale: a.scale, bound: a.bound + b.bound };
        Self { offset: self.offset + other.offset, ..Self::new(sum, self.is_signed || other.is_signed) }
    }

    /// Times any number but zero.
    pub(crate) fn scaled(self, factor: f64) -> Self {
        let steps = if factor < 0.0 { self.steps.negated() } else { self.steps }.scaled(factor.abs());
        Self { steps, offset: self.offset * factor, is_signed: self.is_signed || factor < 0.0, ..self }
    }

    pub(crate) fn times(self, other: Self) -> Self {
        let (a, b) = (self.plain().steps, other.plain().steps);
        let shift = (a.bound * b.bound / LIMIT).log2().ceil().max(0.0);
        let (scale, bound) = (a.scale * b.scale * shift.exp2(), a.bound * b.bound / shift.exp2());
        let is_signed = [self, other].iter().any(|x| x.is_signed || x.offset < 0.0);
        Self::new(Wide { val: a.val.mul_shifted(b.val, shift as u32), scale, bound }, is_signed)
    }

    pub(crate) fn abs(self) -> Self {
        if !self.is_signed && self.offset >= 0.0 {
            return self;
        }
        let x = self.plain();
        Self { is_signed: false, ..x.with(x.steps.val.abs()) }
    }

    /// The floor becomes the offset, so that it is exact however small it is.
    pub(crate) fn at_least(self, floor: f64) -> Self {
        if floor == f64::NEG_INFINITY || !self.is_signed && floor <= self.offset {
            return self;
        }
        let excess = Self { offset: self.offset - floor, ..self };
        let excess = match excess.offset < -self.steps.range() {
            true => self.uniform().with(self.steps.val * 0.0),
            false => excess.plain(),
        };
        Self { offset: floor, is_signed: false, ..excess.with(excess.steps.val.max(0.0)) }
    }

    /// The elements without their lowest `bits`, rounded, and what that leaves.
    fn split(self, bits: u32) -> [Wide<'e>; 2] {
        let (Wide { val, scale, bound }, unit) = (self.steps, f64::from(bits).exp2());
        let high = val.binary(Op::ArithmeticRightShift { round: true }, f64::from(bits));
        [
            Wide { val: high, scale: scale * unit, bound: (bound / unit).ceil() },
            Wide { val: val - high * unit, scale, bound: unit / 2.0 },
        ]
    }

    /// Two int16 tensors that add up to the steps exactly.
    pub(crate) fn halves(self) -> [Codes<'e>; 2] {
        let halves = self.uniform().split(HALF_BITS);
        halves.map(|half| half.narrow(Quantization::new(Width::Int16, half.scale, 0)))
    }

    /// Reduces each of `axes` to length 1. The bits that must go to make room are summed apart, so that small
    /// elements still count.
    pub(crate) fn sum(self, axes: &[usize]) -> Self {
        let count: f64 = axes.iter().map(|&axis| self.steps.val.shape()[axis] as f64).product();
        let total = |x: Wide<'e>| x.with(fold_axes(x.val, Reduction::Sum, axes), count);
        let mut x = self.uniform();
        if x.steps.bound * count <= LIMIT {
            return Self { steps: total(x.steps), offset: x.offset * count, ..x };
        }
        if x.steps.bound * count / LIMIT > f64::from(HALF_BITS - 1).exp2() {
            // Rounding so many bits up could pass the largest int32.
            x = x.at_scale(2.0 * x.steps.scale);
        }
        // Rounding adds up to one for each element, and the low bits half as much again.
        let bits =
            (x.steps.bound * count / (LIMIT - 1.5 * count).max(LIMIT / 2.0)).log2().ceil().clamp(1.0, 30.0);
        let [high, low] = x.split(bits as u32);
        let val = total(high).val + low.sum(axes).at_scale(high.scale).val;
        let bound = x.steps.bound * count / bits.exp2() + 1.0;
        Self { steps: Wide { val, scale: high.scale, bound }, offset: x.offset * count, ..x }
    }

    pub(crate) fn narrow(self, result: Quantization) -> Codes<'e> {
        self.plain().steps.narrow(result)
    }

    /// In int16, over all that it can be.
    pub(crate) fn in_16_bits(self) -> Codes<'e> {
        self.narrow(Quantization::covering(Width::Int16, 0.0, self.steps.range() + self.offset.abs()))
    }

    pub(crate) fn to_float(self) -> Val<'e> {
        let Wide { val, scale, .. } = self.uniform().steps;
        val.cast(DType::Fp32) * scale + self.offset
    }
}
