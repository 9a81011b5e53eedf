//! RESCALE with 32-bit multipliers, in a loop without branches.

use itertools::izip;
use rayon::prelude::*;

use super::Kernel;
use crate::execute::rescale::{DOUBLE_ROUND, Rescale};
use crate::{DType, Element, Tensor};

/// The scales are repeated to at least this length, so that few channels still fill the vectors.
const MIN_RUN: usize = 256;
/// About how many elements one task takes.
const BLOCK: usize = 32 * 1024;

pub(in crate::execute) fn rescale(rescale: &Rescale, x: &Tensor, kernel: Kernel) -> Option<Tensor> {
    if kernel == Kernel::PLAIN || !rescale.scale32 {
        return None;
    }
    match rescale.dtype {
        DType::Int8 => to::<i8>(rescale, x, kernel),
        DType::Int16 => to::<i16>(rescale, x, kernel),
        _ => to::<i32>(rescale, x, kernel),
    }
}

fn to<O: Element>(rescale: &Rescale, x: &Tensor, kernel: Kernel) -> Option<Tensor> {
    let repeats = MIN_RUN.div_ceil(rescale.shifts.len());
    let multipliers =
        Vec::from_iter(rescale.multipliers.iter().map(|&multiplier| multiplier as i32)).repeat(repeats);
    let shifts = Vec::from_iter(rescale.shifts.iter().map(|&shift| shift as u32)).repeat(repeats);
    let (wide, run) = (x.cast(DType::Int32), shifts.len());
    let block = BLOCK.next_multiple_of(run);
    let mut results = vec![O::default(); x.count()];
    let defined =
        results.par_chunks_mut(block).zip(wide.values().par_chunks(block)).all(|(results, values)| {
            izip!(results.chunks_mut(run), values.chunks(run)).all(|(results, values)| {
                kernel.vectorised(
                    #[inline(always)]
                    || scale(rescale, results, values, &multipliers, &shifts),
                )
            })
        });
    defined.then(|| Tensor::new(x.shape(), results))
}

/// False if a value is too wide for its shift.
#[inline(always)]
fn scale<O: Element>(
    rescale: &Rescale,
    results: &mut [O],
    values: &[i32],
    multipliers: &[i32],
    shifts: &[u32],
) -> bool {
    let [mask, input_zp, output_zp, min, max] =
        [rescale.input_mask, rescale.input_zp, rescale.output_zp, rescale.min, rescale.max]
            .map(|value| value as i32);
    let nudge = if rescale.double_round { DOUBLE_ROUND as i32 } else { 0 };
    let mut excess = 0;
    for (result, &value, &multiplier, &shift) in izip!(results, values, multipliers, shifts) {
        let value = (value & mask).wrapping_sub(input_zp);
        let sign = value >> 31;
        excess |= (value ^ sign) >> (shift.wrapping_sub(1)).min(31);
        let nudge = if shift > 31 { (nudge ^ sign).wrapping_sub(sign) } else { 0 };
        let product = i64::from(value) * i64::from(multiplier) + i64::from(nudge);
        // A value within its shift gives a result of 31 bits, so its double fits too.
        let halves = (product >> (shift.wrapping_sub(1) & 63)) as i32;
        let scaled = (halves >> 1) + (halves & 1);
        *result = O::from_int((scaled + output_zp).max(min).min(max).into());
    }
    excess == 0
}
