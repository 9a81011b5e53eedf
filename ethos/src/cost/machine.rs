//! How fast each part of an NPU is, in the systems of Arm's reference designs.

use crate::{Accelerator, Family};

/// Where the weights and the other constants are. Feature maps are taken to be in SRAM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Memory {
    /// Flash beside an Ethos-U55, and DRAM beside the others.
    #[default]
    External,
    Sram,
}

/// An NPU in its system.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub(super) family: Family,
    /// The rows, columns and channels of the outputs that the multipliers work on together.
    pub(super) step: [usize; 3],
    /// How many sums of 32 bits make a block. It reads the weights and the scales anew for each.
    pub(super) block: usize,
    /// The bytes of input that it holds.
    pub(super) buffer: f64,
    /// How many weights the decoder gives in a cycle.
    pub(super) decoded: f64,
    /// The cycles in which the output stage scales one int8.
    pub(super) output: f64,
    /// Bytes in a cycle.
    pub(super) sram: f64,
    pub(super) constants: f64,
    pub(super) scales: f64,
    /// The cycles until the first byte of a constant arrives.
    pub(super) latency: f64,
}

impl Machine {
    pub fn new(Accelerator { family, macs }: Accelerator, memory: Memory) -> Self {
        let step = match (family, macs) {
            (_, ..=32) => [1, 1, 4],
            (_, ..=64) => [1, 1, 8],
            (_, ..=128) => [1, 2, 8],
            _ => [2, 2, macs as usize / 32],
        };
        let size = f64::from(macs);
        let cores = (size / 256.0).clamp(1.0, 4.0);
        let (block, sram, external, latency) = match family {
            Family::U55 => (16 * macs.max(64), 8.0, 1.0, 64.0),
            Family::U65 => (16 * macs, 16.0, 3.75, 500.0),
            // DRAM is faster than this, but the NPU has room for only so many reads under way.
            Family::U85 => (8 * macs, 32.0, 3.3 * cores, 500.0),
        };
        let (constants, scales, latency) = match (memory, family) {
            (Memory::Sram, _) => (sram, sram, 32.0),
            // For scales it has room for two.
            (Memory::External, Family::U85) => (external, 0.41, latency),
            (Memory::External, Family::U55 | Family::U65) => (external, external, latency),
        };
        let (block, buffer) = (block as usize, 64.0 * size.min(256.0));
        Self {
            family,
            step,
            block,
            buffer,
            decoded: 8.0 * cores,
            output: 64.0 / size,
            sram,
            constants,
            scales,
            latency,
        }
    }
}
