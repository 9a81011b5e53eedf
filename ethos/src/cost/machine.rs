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
    /// How many sums of 32 bits it holds. That is the size of a block, for each of which it reads the weights anew.
    pub(super) accumulators: usize,
    /// How many weights the decoder gives in a cycle.
    pub(super) decoded: f64,
    /// The cycles in which the output stage scales one int8.
    pub(super) output: f64,
    /// Bytes in a cycle.
    pub(super) sram: f64,
    pub(super) constants: f64,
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
        let (accumulators, sram, external, latency) = match family {
            Family::U55 => (macs.max(64) * 16, 8.0, 1.0, 64.0),
            Family::U65 => (macs * 16, 16.0, 3.75, 500.0),
            // DRAM is faster than this, but the NPU has room for only so many reads under way.
            Family::U85 => (macs * 16, 32.0, 3.3 * (size / 256.0).clamp(1.0, 4.0), 500.0),
        };
        let (constants, latency) = match memory {
            Memory::External => (external, latency),
            Memory::Sram => (sram, 32.0),
        };
        let decoded = 8.0 * (size / 256.0).clamp(1.0, 4.0);
        let accumulators = accumulators as usize;
        Self { family, step, accumulators, decoded, output: 64.0 / size, sram, constants, latency }
    }
}
