//! Races between transfers and operations.
//!
//! The NPU runs both at once, and only a wait orders one after the other. The simulator finishes each command before
//! the next, so it keeps the list of those that the hardware might not have finished.

use std::collections::VecDeque;

use crate::accelerator::Accelerator;
use crate::fault::{Place, Problem};
use crate::memory::{Memory, Span};

/// How many operations can be under way at once. A chain counts as one.
const OPERATION_QUEUE: usize = 2;

/// The memory that a command touched.
#[derive(Default)]
pub(super) struct Accesses {
    pub(super) reads: Vec<Span>,
    pub(super) writes: Vec<Span>,
}

impl Accesses {
    fn conflict(&self, earlier: &Self, memory: &Memory) -> Option<Span> {
        let first = |ours: &[Span], theirs: &[Span]| {
            ours.iter().copied().find(|&our| theirs.iter().any(|&their| memory.overlap(our, their)))
        };
        first(&self.reads, &earlier.writes)
            .or_else(|| first(&self.writes, &earlier.reads))
            .or_else(|| first(&self.writes, &earlier.writes))
    }
}

#[derive(Default)]
pub(super) struct Queue(VecDeque<(Place, Accesses)>);

impl Queue {
    /// Commands finish in the order in which they began.
    pub(super) fn wait_until(&mut self, remaining: usize) {
        self.0.drain(..self.0.len().saturating_sub(remaining));
    }

    fn check(&self, accesses: &Accesses, memory: &Memory) -> Result<(), Problem> {
        match self.0.iter().find_map(|(place, earlier)| Some((place, accesses.conflict(earlier, memory)?))) {
            Some((place, span)) => Err(Problem::Access(format!("it uses {span} without a wait for {place}"))),
            None => Ok(()),
        }
    }
}

#[derive(Default)]
pub(super) struct UnderWay {
    pub(super) operations: Queue,
    pub(super) transfers: Queue,
    /// Whether the last operation handed its result to the next one of a chain.
    chain_is_open: bool,
}

impl UnderWay {
    /// The hardware orders operations among themselves.
    pub(super) fn start_operation(
        &mut self,
        place: Place,
        accesses: Accesses,
        feeds_chain: bool,
        memory: &Memory,
    ) -> Result<(), Problem> {
        self.transfers.check(&accesses, memory)?;
        match self.operations.0.back_mut() {
            Some((_, chain)) if self.chain_is_open => {
                chain.reads.extend(accesses.reads);
                chain.writes.extend(accesses.writes);
            }
            _ => self.operations.0.push_back((place, accesses)),
        }
        self.operations.wait_until(OPERATION_QUEUE);
        self.chain_is_open = feeds_chain;
        Ok(())
    }

    pub(super) fn start_transfer(
        &mut self,
        place: Place,
        accesses: Accesses,
        accelerator: Accelerator,
        memory: &Memory,
    ) -> Result<(), Problem> {
        self.transfers.wait_until(accelerator.transfer_queue() - 1);
        self.transfers.check(&accesses, memory)?;
        self.operations.check(&accesses, memory)?;
        self.transfers.0.push_back((place, accesses));
        Ok(())
    }
}
