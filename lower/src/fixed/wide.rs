//! int32 values between two roundings. Each carries a bound, from which the next step picks a safe scale.

use emit::{Val, rescale};
use graph::Reduction;
use quant::{Quantization, Width};
use tosa::{DType, Op};

use super::codes::Codes;
use super::rescale::{Channel, WIDE_BOUND, narrow_channels};
use crate::Target;
use crate::reductions::fold_axes;

/// The largest sum or product that is made, which leaves room to add two.
const SUM_BOUND: f64 = (1 << 30) as f64;
/// A longer sum is made of partial ones, since room for all of its terms would round each too coarsely.
const MOST_TERMS: usize = 1024;

/// An element stands for `element * scale`, and none is larger than `bound`.
#[derive(Clone, Copy)]
pub(crate) struct Wide<'e> {
    pub(crate) val: Val<'e>,
    pub(crate) scale: f64,
    pub(crate) bound: f64,
}

impl<'e> Wide<'e> {
    /// Tensors at one scale, fine enough to lose nothing that matters, with room to add `count` elements.
    pub(crate) fn summands<const N: usize>(all: [Codes<'e>; N], count: f64) -> [Self; N] {
        let largest = |measure: &dyn Fn(Codes<'e>) -> f64| all.into_iter().map(measure).fold(0.0, f64::max);
        let coarsest = largest(&|x| x.quantization.scale);
        // These are the forms that an Ethos-U adds in one step: equal scales as they are, and otherwise the
        // coarser operand shifted left by 19 bits, or by 14 from int16.
        let gain = |width| if width == Width::Int8 { 19f64.exp2() } else { 14f64.exp2() };
        let are_alike = all.iter().all(|x| x.quantization.scale == coarsest);
        let finest = if are_alike {
            coarsest
        } else {
            largest(&|x| x.quantization.scale / gain(x.quantization.width))
        };
        let roomy = largest(&Codes::range) * count / SUM_BOUND;
        all.map(|x| x.widen(finest.max(roomy)))
    }

    /// The largest real that an element can stand for.
    pub(crate) fn range(self) -> f64 {
        self.bound * self.scale
    }

    /// Other elements at this scale, up to `growth` times as large.
    pub(crate) fn with(self, val: Val<'e>, growth: f64) -> Self {
        Self { val, scale: self.scale, bound: self.bound * growth }
    }

    /// Times a positive number, which takes no operator.
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self { scale: self.scale * factor, ..self }
    }

    pub(crate) fn negated(self) -> Self {
        self.with(0.0 - self.val, 1.0)
    }

    pub(crate) fn narrow(self, result: Quantization) -> Codes<'e> {
        narrow_channels(self.val, &[Channel { scale: self.scale, bound: self.bound }], result)
    }

    /// At a scale that the caller knows to leave room.
    pub(crate) fn at_scale(self, scale: f64) -> Self {
        if scale == self.scale {
            return self;
        }
        let factor = self.scale / scale;
        Self { val: rescale(self.val, 0, &[factor], DType::Int32, 0), scale, bound: self.bound * factor }
    }

    /// At a scale where the elements can grow `growth` times.
    pub(crate) fn with_room(self, growth: f64) -> Self {
        if self.bound * growth <= SUM_BOUND {
            self
        } else {
            self.at_scale(self.range() * growth.max(4.0) / SUM_BOUND)
        }
    }

    /// Reduces each of `axes` to length 1.
    pub(crate) fn sum(self, axes: &[usize]) -> Self {
        axes.iter().rev().fold(self, |x, &axis| x.sum_along(axis))
    }

    fn sum_along(self, axis: usize) -> Self {
        let (mut shape, [outer, length, _]) = (self.val.shape(), self.val.around_shape(axis));
        if length <= MOST_TERMS || self.bound * length as f64 <= SUM_BOUND {
            let x = self.with_room(length as f64);
            return x.with(fold_axes(x.val, Reduction::Sum, &[axis]), length as f64);
        }
        // Parts that divide the axis spare a padded copy.
        let fewest = length.div_ceil(MOST_TERMS);
        let parts = (fewest..2 * fewest).find(|&parts| length.is_multiple_of(parts)).unwrap_or(fewest);
        let terms = length.div_ceil(parts);
        let padded = Self { val: self.val.pad_axis(axis, [0, parts * terms - length], 0.0), ..self };
        let rows = |count, length| [&[count, length], &shape[axis + 1..]].concat();
        let partial = padded.reshape(&rows(outer * parts, terms)).sum_along(1);
        let total = partial.reshape(&rows(outer, parts)).sum_along(1);
        shape[axis] = 1;
        total.reshape(&shape)
    }

    fn reshape(self, shape: &[usize]) -> Self {
        Self { val: self.val.reshape(shape), ..self }
    }

    /// The difference from a tensor at the same scale.
    pub(crate) fn minus(self, other: Self) -> Self {
        Self { val: self.val - other.val, scale: self.scale, bound: self.bound + other.bound }
    }

    /// The sum with a tensor at any scale.
    pub(crate) fn plus(self, other: Self) -> Self {
        let is_direct = self.scale == other.scale && self.bound + other.bound <= SUM_BOUND;
        let scale = if is_direct { self.scale } else { self.range().max(other.range()) / WIDE_BOUND };
        let (a, b) = (self.at_scale(scale), other.at_scale(scale));
        Self { val: a.val + b.val, scale, bound: a.bound + b.bound }
    }

    /// Plus a positive number, rounded up to a whole step.
    pub(crate) fn plus_constant(self, real: f64) -> Self {
        let x = if real / self.scale < WIDE_BOUND {
            self
        } else {
            self.at_scale(real.max(self.range()) / WIDE_BOUND)
        };
        let steps = (real / x.scale).ceil();
        Self { val: x.val + steps, scale: x.scale, bound: x.bound + steps }
    }

    pub(crate) fn at_least(self, real: f64) -> Self {
        self.with(self.val.max((real / self.scale).round().max(1.0)), 1.0)
    }

    /// The product, with room for a [`Self::sum`] of `count` of its elements.
    pub(crate) fn times(self, other: Self, count: f64) -> Self {
        let bound = self.bound * other.bound;
        let shift = (bound * count.min(MOST_TERMS as f64) / SUM_BOUND).log2().ceil().max(0.0);
        let val = self.val.mul_shifted(other.val, shift as u32);
        Self { val, scale: self.scale * other.scale * shift.exp2(), bound: bound / shift.exp2() }
    }

    /// Times one factor for each row, where no product passes `largest`, rounded to `result`.
    ///
    /// Vela fuses a RESCALE into a MUL that shifts only if it does nothing but saturate. So the factors, which are
    /// few, take the change of scale.
    pub(crate) fn times_rows(self, factor: Self, largest: f64, result: Quantization) -> Codes<'e> {
        let unit = result.scale / self.scale;
        let (shift, bound) = ((unit / factor.scale).log2().floor(), largest / result.scale);
        if self.bound * factor.bound <= SUM_BOUND || !(0.0..32.0).contains(&shift) || bound > WIDE_BOUND {
            return self.times(factor, 1.0).narrow(result);
        }
        let val = self.val.mul_shifted(factor.at_scale(unit / shift.exp2()).val, shift as u32);
        Self { val, scale: result.scale, bound }.narrow(result)
    }

    /// A positive factor in 16 bits, cut at `ceiling`. An NPU multiplies those several times as fast as 32.
    pub(crate) fn in_16_bits(self, ceiling: f64) -> Self {
        self.narrow(Quantization::covering(Width::Int16, 0.0, ceiling)).wide()
    }
}

/// Folding a row this short saves nothing.
const SHORT_ROW: usize = 4;

impl<'e> Codes<'e> {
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
        // Rounding to a 256th first, or to a step if that is finer, keeps a whole number whole, though its code is a
        // hair below it.
        let finest = self.quantization.scale.recip().max(256.0);
        let unit = (WIDE_BOUND / self.range()).min(finest).log2().floor().exp2();
        let fine = self.widen(unit.recip()).val;
        if unit >= 1.0 { fine.binary(Op::IntDiv, unit) } else { fine * unit.recip() }
    }
}
