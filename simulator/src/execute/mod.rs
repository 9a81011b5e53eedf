//! Running commands, one whole command at a time.

mod block;
mod elementwise;
mod hazards;
mod maps;
mod operation;
mod output;
mod pool;
mod products;
mod resize;
mod transfer;
mod weight_cache;
mod window;

use self::hazards::UnderWay;
use self::operation::Core;
pub(crate) use self::weight_cache::WeightCache;
use crate::command::{Command, Located, Storage, Stream};
use crate::fault::{Fault, Problem};
use crate::memory::Memory;

/// A loop that goes round more often than this is taken never to end.
const MOST_BACKWARD_BRANCHES: usize = 1 << 16;

pub(crate) fn run(stream: &Stream, weights: &WeightCache, memory: &mut Memory) -> Result<(), Fault> {
    let Stream { accelerator, commands } = stream;
    let (mut core, mut under_way) = (Core::new(*accelerator, weights), UnderWay::default());
    let (mut next, mut backward_branches) = (0, 0);
    while let Some(&Located { place, ref command }) = commands.get(next) {
        next += 1;
        let here = |problem: Problem| problem.at(place);
        match command {
            Command::Operation(operation) => {
                let accesses = core.run(operation, memory).map_err(here)?;
                let feeds_chain = operation
                    .output
                    .as_ref()
                    .is_some_and(|output| matches!(output.storage, Storage::Chain(_)));
                under_way.start_operation(place, accesses, feeds_chain, memory).map_err(here)?;
            }
            Command::Transfer(transfer) => {
                let accesses = transfer::run(transfer, memory).map_err(here)?;
                under_way.start_transfer(place, accesses, *accelerator, memory).map_err(here)?;
            }
            &Command::WaitForOperations(remaining) => under_way.operations.wait_until(remaining),
            &Command::WaitForTransfers(remaining) => under_way.transfers.wait_until(remaining),
            Command::Branch { only_if_true: true, .. } if !core.condition().map_err(here)? => {}
            &Command::Branch { offset, .. } => {
                next = commands.partition_point(|command| command.place.offset < offset);
                backward_branches += usize::from(offset <= place.offset);
                if backward_branches > MOST_BACKWARD_BRANCHES {
                    let problem = format!("how a loop of over {MOST_BACKWARD_BRANCHES} rounds ends");
                    return Err(here(Problem::unknown(problem)));
                }
            }
            Command::Stop => return Ok(()),
        }
    }
    Err(Problem::malformed("the command stream ends without NPU_OP_STOP").into())
}
