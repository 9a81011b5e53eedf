//! Which part of the NPU each kind of layer waits for.

use super::*;
use crate::{Accelerator, Family};

fn convolution(family: Family, side: usize, channels: usize, bits: u32, weights: Weights) -> Cost {
    let image = Image::new(&[side, side, channels], bits);
    let work = Convolution {
        input: image,
        result: image,
        taps: 9,
        is_depthwise: false,
        weights,
        ends_in_table: false,
    };
    Machine::new(Accelerator { family, macs: 256 }, Memory::External).cost(Work::Convolution(work))
}

const DENSE: Weights = Weights { bits: 8.0, is_sparse: false };

#[test]
fn a_large_image_keeps_every_multiplier_busy() {
    let products = f64::from(56 * 56 * 9 * 64 * 64);
    let per_cycle = |family, bits, weights| {
        (products / convolution(family, 56, 64, bits, weights).cycles() / 8.0).round() * 8.0
    };
    assert_eq!([8, 16].map(|bits| per_cycle(Family::U55, bits, DENSE)), [256.0, 128.0]);
    let sparse = Weights { is_sparse: true, ..DENSE };
    assert_eq!([Family::U55, Family::U85].map(|npu| per_cycle(npu, 8, sparse)), [256.0, 512.0]);
}

#[test]
fn a_small_image_waits_for_its_weights() {
    let cycles = |bits| convolution(Family::U55, 2, 512, 8, Weights { bits, ..DENSE }).cycles();
    assert!((0.5..0.51).contains(&(cycles(4.0) / cycles(8.0))));
}
