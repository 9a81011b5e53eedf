//! RESCALE.

use itertools::{Itertools, izip};

use super::elementwise::collect_defined;
use super::{Outcome, single};
use crate::{DType, Graph, Op, Operator, Rounding, Tensor};

/// What double rounding adds, away from zero, where the shift is over 31.
pub(super) const DOUBLE_ROUND: i64 = 1 << 30;

/// `value / 2^shift` to the nearest integer, with ties upwards.
pub(super) fn round_shift(value: i64, shift: u32) -> i64 {
    (value + (1 << (shift - 1))) >> shift
}

#[derive(Debug)]
pub(super) struct Rescale {
    /// One for all channels, or one for each; the same goes for `shifts`.
    pub(super) multipliers: Vec<i64>,
    pub(super) shifts: Vec<i64>,
    pub(super) scale32: bool,
    pub(super) double_round: bool,
    /// Keeps the input's own bits if it is unsigned, and all bits otherwise.
    pub(super) input_mask: i64,
    pub(super) input_zp: i64,
    pub(super) output_zp: i64,
    pub(super) min: i64,
    pub(super) max: i64,
    pub(super) dtype: DType,
}

impl Rescale {
    /// `None` for another operator. Inexact rounding is done as single rounding, which is within its bound.
    pub(super) fn new(graph: &Graph, operator: &Operator) -> Option<Self> {
        let Op::Rescale { rounding, input_unsigned, output_unsigned, .. } = operator.op else { return None };
        let constants = operator.inputs[1..].iter().map_while(|&id| graph.constant(id));
        let [multipliers, shifts, input_zp, output_zp] = constants.collect_array()?;
        let mask = |zp: &Tensor, unsigned| if unsigned { (1 << zp.dtype().bits()) - 1 } else { -1 };
        let (input_mask, output_mask) = (mask(input_zp, input_unsigned), mask(output_zp, output_unsigned));
        let half = 1 << (output_zp.dtype().bits() - 1);
        let (min, max) = if output_unsigned { (0, output_mask) } else { (-half, half - 1) };
        Some(Self {
            multipliers: multipliers.to_ints(),
            shifts: shifts.to_ints(),
            scale32: multipliers.dtype() == DType::Int32,
            double_round: rounding == Rounding::Double,
            input_mask,
            input_zp: single(input_zp) & input_mask,
            output_zp: single(output_zp) & output_mask,
            min,
            max,
            dtype: output_zp.dtype(),
        })
    }

    pub(super) fn apply(&self, x: &Tensor) -> Outcome {
        let wide = x.cast(DType::Int48);
        let values = wide.values::<i64>().iter().map(|value| (value & self.input_mask) - self.input_zp);
        let scaled = izip!(values, izip!(&self.multipliers, &self.shifts).cycle());
        let results =
            collect_defined(scaled, |(value, (&multiplier, &shift))| self.one(value, multiplier, shift));
        let results = results.map_err(|(value, (multiplier, shift))| match self.scale32 {
            true => format!("{value} has more than the {shift} bits that a shift of {shift} allows"),
            false => format!("{value} * {multiplier} >> {shift} overflows int32"),
        })?;
        Ok(Tensor::new(x.shape(), results).cast(self.dtype))
    }

    fn one(&self, value: i64, multiplier: i64, shift: i64) -> Option<i32> {
        let half = 1 << (shift - 1);
        if self.scale32 && !(-half..half).contains(&value) {
            return None;
        }
        let nudge = if self.double_round && shift > 31 { DOUBLE_ROUND } else { 0 };
        let product = value * multiplier + if value >= 0 { nudge } else { -nudge };
        let scaled = i32::try_from(round_shift(product, shift as u32)).ok()?;
        Some(scaled.checked_add(self.output_zp as i32)?.clamp(self.min as i32, self.max as i32))
    }
}
