//! The order in which the U55 and the U65 take their weights.

use std::ops::Range;

use itertools::iproduct;

use super::dense::Filler;
use super::layout::{Layout, Traversal, blocks, decoders};
use crate::accelerator::Accelerator;
use crate::fault::Problem;

/// How many input channels the multipliers take at once.
const INPUT_MICRO_DEPTH: usize = 8;

/// Places the weights of one core. With two cores, each has every other output channel.
pub(super) fn fill(
    accelerator: Accelerator,
    layout: &Layout,
    core: usize,
    filler: &mut Filler,
) -> Result<(), Problem> {
    let cores = decoders(accelerator);
    let share = |channels: usize| (channels + cores - 1 - core) / cores;
    if layout.block_depth < cores {
        return Err(Problem::Malformed("the block has fewer channels than there are cores".into()));
    }
    let micro_depth = if accelerator.macs == 32 { 4 } else { 8 };
    let wide = layout.input_bits == 16;
    // The depth of a block of inputs, how many of them go with each tap, and the multiple to
    // which a subkernel's taps are padded.
    let (input_block_depth, tap_depth, tap_multiple) = match layout.traversal {
        Traversal::DepthFirst if wide => (16, 16, 1),
        Traversal::DepthFirst => (32, 32, 1),
        Traversal::PartKernelFirst => (16, INPUT_MICRO_DEPTH, if wide { 2 } else { 4 }),
        Traversal::Depthwise => (1, 1, 4),
    };
    let run = tap_depth.min(INPUT_MICRO_DEPTH);

    let mut subkernel = |first_output, first_input, rows: &Range<usize>, columns: &Range<usize>| {
        for (row, column) in iproduct!(rows.clone(), columns.clone()) {
            for input in (first_input..first_input + tap_depth).step_by(run) {
                for output in first_output..first_output + micro_depth {
                    filler.place(output * cores + core, [row, column], input, run)?;
                }
            }
        }
        let taps = rows.len() * columns.len();
        filler.pad((taps.next_multiple_of(tap_multiple) - taps) * tap_depth * micro_depth)
    };

    for outputs in blocks(0..share(layout.output_channels), share(layout.block_depth)) {
        for inputs in blocks(0..layout.kernel_depth(), input_block_depth) {
            for (rows, columns) in iproduct!(layout.subkernel_rows(), layout.subkernel_columns()) {
                for first_input in inputs.clone().step_by(tap_depth) {
                    for first_output in outputs.clone().step_by(micro_depth) {
                        subkernel(first_output, first_input, &rows, &columns)?;
                    }
                }
            }
        }
    }
    Ok(())
}
