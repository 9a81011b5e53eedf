//! A U85's resize, which follows TOSA's.

use std::array;

use super::block::Block;
use crate::command::{Resampling, Shape, Steps};

/// Vela adds so much to the output's shift.
const FRACTION_BITS: u32 = 16;

pub(super) fn run(input: &Block, shape: Shape, resampling: Resampling, steps: [Steps; 2]) -> Block {
    let mut results = Block::filled(shape, 0);
    for (result, sums) in results.pixels_mut() {
        let [rows, columns] =
            array::from_fn(|axis| neighbours(resampling, steps[axis], result[axis], input.shape[axis]));
        for (y, row_weight) in rows {
            for (x, column_weight) in columns {
                let weight = (row_weight * column_weight) << FRACTION_BITS;
                for (sum, value) in sums.iter_mut().zip(input.pixel(y, x)) {
                    *sum = sum.wrapping_add(value.wrapping_mul(weight));
                }
            }
        }
    }
    results
}

/// The two places around a result along one axis, each with its weight.
fn neighbours(resampling: Resampling, steps: Steps, result: usize, size: usize) -> [(usize, i64); 2] {
    let position = result as i64 * steps.step + steps.offset;
    let (whole, fraction) = (position.div_euclid(steps.unit), position.rem_euclid(steps.unit));
    let [before, after] = [whole, whole + 1].map(|at| at.clamp(0, size as i64 - 1) as usize);
    match resampling {
        Resampling::Bilinear => [(before, steps.unit - fraction), (after, fraction)],
        Resampling::Nearest if 2 * fraction < steps.unit => [(before, 1), (after, 0)],
        Resampling::Nearest => [(before, 0), (after, 1)],
    }
}
