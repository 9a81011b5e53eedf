//! RESCALE with 32-bit multipliers, in loops without branches.

use itertools::{Itertools, izip};

use super::{Blocks, Kernel};
use crate::element::{Stored, with_values};
use crate::execute::rescale::{DOUBLE_ROUND, Rescale};
use crate::{DType, Element, Tensor};

/// The scales are repeated to at least this length, so that few channels still fill the vectors.
const MIN_RUN: usize = 512;
/// About how many elements one task takes.
const BLOCK: usize = 8192;

pub(in crate::execute) fn rescale(rescale: &Rescale, x: &Tensor, kernel: Kernel) -> Option<Tensor> {
    let widen = |start: usize, block: &mut [i32]| {
        with_values!(x.data(), values => izip!(block, &values[start..]).for_each(|(to, from)| *to = from.to_int() as i32));
    };
    let length = BLOCK.next_multiple_of(rescale.shifts.len());
    of_blocks(rescale, &Blocks { count: x.count(), length, fill: Box::new(widen) }, x.shape(), kernel)
}

pub(super) fn of_blocks(
    rescale: &Rescale,
    blocks: &Blocks<'_, i32>,
    shape: &[usize],
    kernel: Kernel,
) -> Option<Tensor> {
    if kernel == Kernel::PLAIN || !rescale.scale32 {
        return None;
    }
    let scales = Scales::new(rescale);
    Some(match rescale.dtype {
        DType::Int8 => Tensor::new::<i8>(shape, scales.apply(blocks, kernel)?),
        DType::Int16 => Tensor::new::<i16>(shape, scales.apply(blocks, kernel)?),
        _ => Tensor::new::<i32>(shape, scales.apply(blocks, kernel)?),
    })
}

/// Each shift is split into one of 32 and a correction before or after it, which 32-bit lanes can do.
struct Scales<'a> {
    rescale: &'a Rescale,
    multipliers: Vec<i32>,
    before: Vec<i32>,
    after: Vec<i32>,
    /// What double rounding adds to the product of a positive value.
    nudges: Vec<i32>,
    /// As after most convolutions: signed, with no zero point and nothing to correct before the product.
    takes_values_as_they_are: bool,
}

impl<'a> Scales<'a> {
    fn new(rescale: &'a Rescale) -> Self {
        let repeats = MIN_RUN.div_ceil(rescale.shifts.len());
        let run = |values: &[i64], lane: fn(i64) -> i64| {
            values.iter().map(|&value| lane(value) as i32).collect_vec().repeat(repeats)
        };
        Self {
            rescale,
            multipliers: run(&rescale.multipliers, |multiplier| multiplier),
            before: run(&rescale.shifts, |shift| (32 - shift).max(0)),
            after: run(&rescale.shifts, |shift| (shift - 32).max(0)),
            nudges: run(&rescale.shifts, |shift| if shift > 31 { DOUBLE_ROUND } else { 0 }),
            takes_values_as_they_are: (rescale.input_mask as i32, rescale.input_zp) == (-1, 0)
                && rescale.shifts.iter().all(|&shift| shift >= 32),
        }
    }

    fn apply<O: Element>(&self, blocks: &Blocks<'_, i32>, kernel: Kernel) -> Option<Vec<O>> {
        let run = self.multipliers.len();
        blocks.convert(|values, results| {
            izip!(values.chunks_mut(run), results.chunks_mut(run)).all(|(values, results)| {
                kernel.vectorised(
                    #[inline(always)]
                    || self.scale(values, results),
                )
            })
        })
    }

    /// False if a value is too wide for its shift. The loops are apart, since the widest type in a loop
    /// sets how many elements a vector takes.
    #[inline(always)]
    fn scale<O: Element>(&self, values: &mut [i32], results: &mut [O]) -> bool {
        let &Rescale { input_mask, input_zp, output_zp, min, max, double_round, .. } = self.rescale;
        let [mask, input_zp, output_zp, min, max] =
            [input_mask, input_zp, output_zp, min, max].map(|v| v as i32);
        let mut lost_bits = 0;
        if !self.takes_values_as_they_are {
            for (value, &before) in izip!(&mut *values, &self.before) {
                let centred = (*value & mask) - input_zp;
                *value = centred << (before & 31);
                lost_bits |= (*value >> (before & 31)) ^ centred;
            }
        }
        // One bit of the shift is left for the rounding.
        let in_halves = |value: i32, multiplier: i32, nudge: i32| {
            ((i64::from(value) * i64::from(multiplier) + i64::from(nudge)) >> 31) as i32
        };
        if double_round {
            for (value, &multiplier, &nudge) in izip!(&mut *values, &self.multipliers, &self.nudges) {
                *value = in_halves(*value, multiplier, if *value < 0 { -nudge } else { nudge });
            }
        } else {
            for (value, &multiplier) in izip!(&mut *values, &self.multipliers) {
                *value = in_halves(*value, multiplier, 0);
            }
        }
        for (result, &value, &after) in izip!(results, &*values, &self.after) {
            let halves = value >> (after & 31);
            *result = O::from_int(((halves >> 1) + (halves & 1) + output_zp).max(min).min(max).into());
        }
        lost_bits == 0
    }
}
