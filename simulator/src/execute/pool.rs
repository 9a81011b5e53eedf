//! Pools and reductions.

use super::block::Block;
use crate::command::{Pooling, Window};

/// What the accumulators hold before anything is pooled into them.
pub(super) fn neutral(pooling: Pooling) -> i64 {
    match pooling {
        Pooling::Max => i32::MIN.into(),
        Pooling::Min => i32::MAX.into(),
        Pooling::Sum | Pooling::Average | Pooling::SumOverDepth | Pooling::Argmax => 0,
    }
}

pub(super) fn run(sums: &mut Block, input: &Block, window: &Window, pooling: Pooling) {
    for (result, sums) in sums.pixels_mut() {
        match pooling {
            Pooling::Max => _ = fold(sums, input, window, result, i64::max),
            Pooling::Min => _ = fold(sums, input, window, result, i64::min),
            Pooling::Sum => _ = fold(sums, input, window, result, i64::wrapping_add),
            Pooling::Average => {
                let count = fold(sums, input, window, result, i64::wrapping_add).max(1);
                // Halves go away from zero, in TFLite and in TOSA.
                sums.iter_mut().for_each(|sum| *sum = sum.wrapping_add(sum.signum() * (count / 2)) / count);
            }
            Pooling::SumOverDepth => window.each_tap(result, |_, [y, x]| {
                sums[0] = input.pixel(y, x).iter().copied().fold(sums[0], i64::wrapping_add);
            }),
            Pooling::Argmax => argmax(sums, input, window, result),
        }
    }
}

/// Gives the number of taps that were not padding.
fn fold(
    sums: &mut [i64],
    input: &Block,
    window: &Window,
    result: [usize; 2],
    join: impl Fn(i64, i64) -> i64,
) -> i64 {
    let mut count = 0;
    window.each_tap(result, |_, [y, x]| {
        sums.iter_mut().zip(input.pixel(y, x)).for_each(|(sum, &value)| *sum = join(*sum, value));
        count += 1;
    });
    count
}

/// The first largest value's place goes above its 16 bits, and Vela has the output stage shift those out.
fn argmax(sums: &mut [i64], input: &Block, window: &Window, result: [usize; 2]) {
    let mut largest = vec![i64::MIN; sums.len()];
    window.each_tap(result, |tap, [y, x]| {
        for ((sum, largest), &value) in sums.iter_mut().zip(&mut largest).zip(input.pixel(y, x)) {
            if value > *largest {
                (*sum, *largest) = ((tap as i64) << 16 | value & 0xffff, value);
            }
        }
    });
}
