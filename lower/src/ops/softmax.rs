//! Softmax, in float and in fixed point. Masked rows cost work per row, not per element.

use emit::Val;
use graph::{EmptyRow, Reduction};
use quant::{Quantization, Width};
use tosa::Op;

use super::operation::Operation;
use super::short_softmax::short_softmax;
use crate::fixed::{Codes, Wide};
use crate::reductions::fold_axes;
use crate::value::Storage;

/// `exp` of anything lower rounds to zero in 16 bits.
const LOWEST_EXPONENT: f64 = -11.1;

impl<'e> Operation<'_, 'e> {
    pub(super) fn softmax(&self, axis: usize, log: bool, empty_row: EmptyRow) -> Val<'e> {
        let mask = self.operands.get(1).map(|mask| mask.stored_as(Storage::Bool));
        match self.fixed_point() {
            Some(result) => self.fixed_softmax(axis, log, empty_row, mask, result).val,
            None => self.rounded(float_softmax(self.float32(0), axis, log, empty_row, mask)),
        }
    }

    fn fixed_softmax(
        &self,
        axis: usize,
        log: bool,
        empty_row: EmptyRow,
        mask: Option<Val<'e>>,
        result: Quantization,
    ) -> Codes<'e> {
        let (x, lookup) = (self.codes(0, result), self.lookup(result.width));
        if self.takes_shortcuts
            && !log
            && mask.is_none()
            && let Some(npu) = self.context.target.accelerator()
            && let Some(shares) = short_softmax(x, axis, result, npu.family)
        {
            return shares;
        }
        let width = x.quantization.width;
        let number = |value: i32| self.context.emitter.number(x.val.dtype(), x.val.rank(), value.into());
        // A masked score must not be its row's maximum, or the others might all round to zero.
        let ceiling = mask.map(|mask| mask.select(number(width.max_code()), number(width.min_code())));
        let x = ceiling.map_or(x, |ceiling| x.pick(Codes { val: ceiling, ..x }, Val::min));
        let largest = x.largest(axis, self.context.target);
        let span = f64::from(width.max_code() - width.min_code());
        let below = || Wide { bound: span, ..x.wide().minus(largest.wide()) };

        // A whole number of steps, so that the table's first entry is for all that lies below it.
        let lowest = (LOWEST_EXPONENT / x.quantization.scale).floor().max(-span) * x.quantization.scale;
        let shares = Quantization::covering(Width::Int16, 0.0, 1.0);
        let mut powers = below().look_up([lowest, 0.0], f64::exp, 1.0, lookup).narrow(shares);
        let counted = mask.map(|mask| match empty_row {
            EmptyRow::Uniform => mask | !fold_axes(mask, Reduction::Max, &[axis]),
            EmptyRow::Zeros | EmptyRow::Nan => mask,
        });
        if let Some(counted) = counted {
            let top = self.context.emitter.number(powers.val.dtype(), x.val.rank(), shares.max.into());
            powers = powers.pick(Codes { val: counted.select(top, 0.0), ..powers }, Val::min);
        }
        // The maximum itself adds 1, so only a row with nothing left has less.
        let sum = powers.wide().sum(&[axis]);
        let sum = if mask.is_some() { sum.at_least(1.0) } else { sum };

        if !log {
            let inverse = sum.reciprocal(1.0, lookup);
            let inverse = match result.width {
                // A row whose largest share is far beyond the result's range saturates anyway.
                Width::Int8 => inverse.in_16_bits((64.0 * result.real(result.max)).clamp(1e-6, 1.0)),
                Width::Int16 => inverse,
            };
            return powers.wide().times_rows(inverse, 2.0, result);
        }
        let logs = below().plus(sum.log(lookup).negated()).narrow(result);
        let Some(counted) = counted else { return logs };
        Codes { val: counted.select(logs.val, f64::from(result.min)), ..logs }
    }
}

fn float_softmax<'e>(
    x: Val<'e>,
    axis: usize,
    log: bool,
    empty_row: EmptyRow,
    mask: Option<Val<'e>>,
) -> Val<'e> {
    let lowest = f64::from(f32::MIN);
    let x = match (mask, empty_row) {
        (None, EmptyRow::Nan | EmptyRow::Zeros) => x,
        (None, EmptyRow::Uniform) => x.max(lowest),
        (Some(mask), EmptyRow::Nan | EmptyRow::Zeros) => mask.select(x, f64::NEG_INFINITY),
        (Some(mask), EmptyRow::Uniform) => mask.select(x, lowest),
    };
    // A row of -inf has no NaN once its maximum is finite and its sum is not zero. Other sums are at least 1.
    let bounded = |x: Val<'e>, least| if empty_row == EmptyRow::Zeros { x.max(least) } else { x };
    let below = x - bounded(fold_axes(x, Reduction::Max, &[axis]), lowest);
    let powers = below.unary(Op::Exp);
    let sum = bounded(fold_axes(powers, Reduction::Sum, &[axis]), 0.5);
    if log { below - sum.unary(Op::Log) } else { powers * sum.unary(Op::Reciprocal) }
}
