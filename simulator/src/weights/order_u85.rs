//! The order in which the U85 takes its weights.

use std::ops::Range;

use itertools::{Either, iproduct};

use super::dense::Filler;
use super::layout::{Layout, Traversal, blocks, decoders};
use crate::accelerator::{Accelerator, Family};
use crate::fault::Problem;

/// The decoders take turns at this many output channels each.
const CHANNELS_PER_TURN: usize = 4;

pub(super) struct Order<'a> {
    layout: &'a Layout,
    decoders: usize,
    /// The output channels of a micro-block.
    micro_depth: usize,
    input_block_depth: usize,
    /// How many input channels go with each tap.
    tap_depth: usize,
    /// How many input channels of one output channel lie together.
    run: usize,
    /// A subkernel's taps are taken in groups of this size, and the last group is padded.
    group: usize,
    /// How many taps of padding follow every group.
    gap: usize,
}

impl<'a> Order<'a> {
    pub(super) fn new(accelerator: Accelerator, layout: &'a Layout) -> Result<Self, Problem> {
        let Accelerator { family, macs } = accelerator;
        let micro_depth = match (family, macs, layout.micro_block) {
            (Family::U85, 128, [1, 2]) | (Family::U85, 256, [1, 4] | [2, 2]) => 8,
            (Family::U85, 128, [1, 1])
            | (Family::U85, 256, [1, 2])
            | (Family::U85, 512, [1, 4] | [2, 2])
            | (Family::U85, 1024, [2, 4])
            | (Family::U85, 2048, [4, 4]) => 16,
            (Family::U85, 1024, [1, 4] | [2, 2]) => 32,
            (Family::U85, 2048, [1, 4] | [2, 2]) => 64,
            (_, _, [height, width]) => {
                let complaint = format!("this NPU has no micro-block of {height} × {width}");
                return Err(Problem::Malformed(complaint));
            }
        };
        let (wide, sparse) = (layout.input_bits == 16, layout.sparse);
        let (input_block_depth, tap_depth, group) = match layout.traversal {
            Traversal::DepthFirst if sparse && !wide => (128, 128, 1),
            Traversal::DepthFirst if !sparse && macs <= 256 && micro_depth == 16 => (32, 32, 1),
            Traversal::DepthFirst => (64, 64, 1),
            Traversal::PartKernelFirst if sparse => (16, 16, 10),
            Traversal::PartKernelFirst if wide => (16, 8, 10),
            Traversal::PartKernelFirst => (16, 16, 5),
            Traversal::Depthwise if sparse => {
                return Err(Problem::Unknown("sparse weights for a depthwise convolution".into()));
            }
            Traversal::Depthwise => (1, 1, 10),
        };
        let gap = match (layout.traversal, macs) {
            (Traversal::DepthFirst | Traversal::PartKernelFirst, _) => 0,
            (Traversal::Depthwise, ..=256) if !wide => 0,
            (Traversal::Depthwise, ..=512) => 2,
            (Traversal::Depthwise, _) => 6,
        };
        Ok(Self {
            layout,
            decoders: decoders(accelerator),
            micro_depth,
            input_block_depth,
            tap_depth,
            run: tap_depth.min(if sparse { 16 } else { 8 }),
            group,
            gap,
        })
    }

    /// How many weights in a row a fast stream holds for each decoder's channels.
    pub(super) fn fast_turn(&self) -> Result<usize, Problem> {
        if self.layout.traversal == Traversal::Depthwise {
            return Err(Problem::Unknown("fast weights for a depthwise convolution".into()));
        }
        Ok(self.group * self.weights_per_tap())
    }

    /// Places the weights of one decoder.
    pub(super) fn fill(&self, decoder: usize, filler: &mut Filler) -> Result<(), Problem> {
        let layout = self.layout;
        let subkernels = iproduct!(layout.subkernel_columns(), layout.subkernel_rows());
        let subkernels: Vec<_> = subkernels.map(|(columns, rows)| self.taps(rows, columns)).collect();
        for (index, outputs) in blocks(0..layout.output_channels, layout.block_depth).enumerate() {
            // Each block of outputs starts with the inputs that the last one ended with.
            for inputs in back_and_forth(index, blocks(0..layout.kernel_depth(), self.input_block_depth)) {
                for taps in &subkernels {
                    for first_input in inputs.clone().step_by(self.tap_depth) {
                        for first_output in outputs.clone().step_by(self.micro_depth) {
                            self.fill_subkernel(decoder, first_output, first_input, taps, filler)?;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn fill_subkernel(
        &self,
        decoder: usize,
        first_output: usize,
        first_input: usize,
        taps: &[[usize; 2]],
        filler: &mut Filler,
    ) -> Result<(), Problem> {
        let turns = (first_output + decoder * CHANNELS_PER_TURN..first_output + self.micro_depth)
            .step_by(CHANNELS_PER_TURN * self.decoders);
        for group in taps.chunks(self.group) {
            for &tap in group {
                for input in (first_input..first_input + self.tap_depth).step_by(self.run) {
                    for turn in turns.clone() {
                        for output in turn..turn + CHANNELS_PER_TURN {
                            filler.place(output, tap, input, self.run)?;
                        }
                    }
                }
            }
            filler.pad((self.group - group.len() + self.gap) * self.weights_per_tap())?;
        }
        Ok(())
    }

    /// A subkernel's taps in order. Those a stride apart read the same inputs, and so come
    /// together, along a path that turns back at the end of each row.
    fn taps(&self, rows: Range<usize>, columns: Range<usize>) -> Vec<[usize; 2]> {
        let [down, across] = match self.layout.traversal {
            Traversal::DepthFirst => [1, 1],
            Traversal::PartKernelFirst | Traversal::Depthwise => self.layout.stride,
        };
        let mut taps = Vec::new();
        for (top, left) in iproduct!(rows.clone().take(down), columns.clone().take(across)) {
            for (index, row) in (top..rows.end).step_by(down).enumerate() {
                let columns = back_and_forth(index, (left..columns.end).step_by(across));
                taps.extend(columns.map(|column| [row, column]));
            }
        }
        taps
    }

    fn weights_per_tap(&self) -> usize {
        self.tap_depth * self.micro_depth / self.decoders
    }
}

/// Forwards on an even pass, and backwards on an odd one.
fn back_and_forth<I: DoubleEndedIterator>(pass: usize, items: I) -> impl Iterator<Item = I::Item> {
    if pass.is_multiple_of(2) { Either::Left(items) } else { Either::Right(items.rev()) }
}
