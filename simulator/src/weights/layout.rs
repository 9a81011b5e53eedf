//! What the registers say about the weights of an operation.

use std::ops::Range;

use crate::accelerator::{Accelerator, Family};
use crate::fault::Problem;

/// The NPU cuts a kernel into subkernels that span at most this many inputs each way.
const SUBKERNEL_SPAN: usize = 8;

/// The order in which the NPU goes through a kernel and its input channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Traversal {
    DepthFirst,
    PartKernelFirst,
    Depthwise,
}

/// Which decoder reads the weights. Only the U85 has the fast one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Compression {
    Standard,
    Fast,
}

/// The registers on which the order of weights depends. Pairs are `[height, width]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Layout {
    /// `OFM_DEPTH_M1` + 1.
    pub(crate) output_channels: usize,
    /// `IFM_DEPTH_M1` + 1. A depthwise operation ignores it.
    pub(crate) input_channels: usize,
    /// The count of taps: `KERNEL_HEIGHT_M1` and `KERNEL_WIDTH_M1` over the dilation, + 1.
    pub(crate) kernel: [usize; 2],
    /// From `KERNEL_STRIDE`.
    pub(crate) dilation: [usize; 2],
    /// From `KERNEL_STRIDE`.
    pub(crate) stride: [usize; 2],
    /// From the operation, and for a convolution from the weight order in `KERNEL_STRIDE`.
    pub(crate) traversal: Traversal,
    /// From `IFM_PRECISION`.
    pub(crate) input_bits: u32,
    /// `OFM_BLK_DEPTH_M1` + 1.
    pub(crate) block_depth: usize,
    /// From `ACC_FORMAT`, on the U85 alone.
    pub(crate) micro_block: [usize; 2],
    /// From `WEIGHT_FORMAT` on the U85, and otherwise standard.
    pub(crate) compression: Compression,
    /// Whether the U85's `WEIGHT_FORMAT` promises two zeros in each four input channels.
    pub(crate) sparse: bool,
}

impl Layout {
    pub(super) fn check(&self) -> Result<(), Problem> {
        let channels = [self.output_channels, self.kernel_depth()];
        let sizes = [channels, self.kernel, self.dilation, self.stride];
        if sizes.as_flattened().contains(&0)
            || self.block_depth == 0
            || self.dilation.iter().any(|&step| step > SUBKERNEL_SPAN)
        {
            return Err(Problem::Malformed("the kernel has an impossible shape".into()));
        }
        if !matches!(self.input_bits, 8 | 16) {
            return Err(Problem::Unknown(format!("weights for a {}-bit input", self.input_bits)));
        }
        Ok(())
    }

    /// How many input channels each output channel reads.
    pub(super) fn kernel_depth(&self) -> usize {
        match self.traversal {
            Traversal::DepthFirst | Traversal::PartKernelFirst => self.input_channels,
            Traversal::Depthwise => 1,
        }
    }

    /// The kernel's rows, in the groups that make subkernels.
    pub(super) fn subkernel_rows(&self) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
        blocks(0..self.kernel[0], SUBKERNEL_SPAN / self.dilation[0])
    }

    /// The kernel's columns, in the groups that make subkernels.
    pub(super) fn subkernel_columns(&self) -> impl Iterator<Item = Range<usize>> + Clone + use<> {
        blocks(0..self.kernel[1], SUBKERNEL_SPAN / self.dilation[1])
    }
}

/// Cuts `range` into blocks of `size`, of which the last may be shorter.
pub(super) fn blocks(
    range: Range<usize>,
    size: usize,
) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start + size))
}

/// How many standard weight decoders share the output channels, each with a stream of its own.
pub(crate) fn decoders(accelerator: Accelerator) -> usize {
    match (accelerator.family, accelerator.macs) {
        (Family::U65 | Family::U85, 512) => 2,
        (Family::U85, 1024..) => 4,
        _ => 1,
    }
}
