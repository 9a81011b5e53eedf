//! Runs the command streams of Ethos-U55, U65 and U85 NPUs, bit for bit.
//!
//! It reads the stream and the memory regions, and knows nothing of the graph that they were compiled from.
//! `decode` turns register writes into whole commands, and `execute` runs those in order while it checks what order
//! would hide: bytes that nothing wrote, and transfers that nothing waited for.
//!
//! Arm publishes the registers but not the formulas. So a formula here changes only for a reason in Arm's source, or
//! in a test against TFLite Micro, and never to make a graph of tosaic's pass. This crate is a part of tosaic, and
//! its interface follows tosaic's needs.

mod accelerator;
mod arithmetic;
mod command;
mod decode;
mod execute;
mod fault;
mod memory;
mod mode;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use accelerator::{Accelerator, Family};
pub use fault::Fault;
pub use memory::Memory;
pub use mode::Mode;

/// A command stream, decoded and ready to run.
pub struct Simulator {
    stream: command::Stream,
    constants: Arc<[u8]>,
    weights: execute::WeightCache,
}

impl Simulator {
    /// `payload` is what the driver is given, and `constants` is the read-only region that holds the weights.
    pub fn load(payload: &[u8], constants: &[u8]) -> Result<Self, Fault> {
        Ok(Self {
            stream: decode::stream(payload)?,
            constants: constants.into(),
            weights: Default::default(),
        })
    }

    /// The NPU that the stream was compiled for.
    pub fn accelerator(&self) -> Accelerator {
        self.stream.accelerator
    }

    /// Every mode of the hardware that the stream uses.
    pub fn modes(&self) -> BTreeSet<Mode> {
        self.stream.commands.iter().flat_map(|located| mode::used_by(&located.command)).collect()
    }

    /// Memory that nothing has written yet. Without a `cache` of its own, the fast region is the arena.
    pub fn memory(&self, arena: usize, cache: usize) -> Memory {
        Memory::new(self.constants.clone(), arena, cache, self.accelerator().on_chip_bytes())
    }

    /// One inference.
    pub fn run(&self, memory: &mut Memory) -> Result<(), Fault> {
        execute::run(&self.stream, &self.weights, memory)
    }
}
