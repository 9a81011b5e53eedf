//! The limits of the 8K level.

use super::{Checked, Operands};
use crate::{Graph, Op, TensorInfo};

/// The limits that a level sets on a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Level {
    /// The most axes of a tensor.
    pub max_rank: usize,
    /// The largest padding, and kernel size times dilation.
    pub max_kernel: usize,
    /// The largest stride.
    pub max_stride: usize,
    /// The largest factor of RESIZE.
    pub max_scale: usize,
    /// The largest tensor, in bytes.
    pub max_bytes: usize,
    /// The most operands of CONCAT, and the most inputs or outputs of a region.
    pub max_tensor_list: usize,
    /// The most regions that lie one inside another.
    pub max_nesting: usize,
}

impl Level {
    /// The level that every [`Target`](crate::Target) has.
    pub const EIGHT_K: Self = Self {
        max_rank: 6,
        max_kernel: 8192,
        max_stride: 8192,
        max_scale: 256,
        max_bytes: (1 << 31) - 1,
        max_tensor_list: 64,
        max_nesting: 6,
    };
}

const LEVEL: Level = Level::EIGHT_K;

fn at_most(what: &str, limit: usize, values: impl IntoIterator<Item = usize>) -> Checked {
    let largest = values.into_iter().max().unwrap_or(0);
    ensure!(Level, largest <= limit, "{what} is {largest}, and TOSA level 8K allows at most {limit}");
    Ok(())
}

pub(super) fn check_tensor(info: &TensorInfo) -> Checked {
    at_most("the rank", LEVEL.max_rank, [info.shape.len()])?;
    // An int4 counts as a whole byte.
    at_most("the size in bytes", LEVEL.max_bytes, [info.bytes().max(info.count())])
}

pub(super) fn check_operator(op: &Op, operands: Operands<'_>) -> Checked {
    match op {
        Op::AvgPool2d { kernel, stride, pad, .. } | Op::MaxPool2d { kernel, stride, pad, .. } => {
            window(kernel, &[1, 1], stride, pad)
        }
        Op::Conv2d { pad, stride, dilation, .. } => window(&operands.shape(1)[1..3], dilation, stride, pad),
        Op::Conv3d { pad, stride, dilation, .. } => window(&operands.shape(1)[1..4], dilation, stride, pad),
        Op::DepthwiseConv2d { pad, stride, dilation, .. } => {
            window(&operands.shape(1)[..2], dilation, stride, pad)
        }
        Op::TransposeConv2d { out_pad, stride, .. } => {
            window(&operands.shape(1)[1..3], &[1, 1], stride, &out_pad.map(|pad| pad.max(0) as usize))
        }
        Op::Concat { .. } => at_most("the number of operands", LEVEL.max_tensor_list, [operands.ids.len()]),
        Op::Fft2d { .. } | Op::Rfft2d { .. } => {
            at_most("the length of a transform", LEVEL.max_kernel, operands.shape(0)[1..].iter().copied())
        }
        Op::Resize { .. } => {
            let scales = operands.shape_values(1).chunks(2).map(|scale| (scale[0] / scale[1]) as usize);
            at_most("the scale", LEVEL.max_scale, scales)
        }
        _ => Ok(()),
    }
}

/// For a region of an operator that lies `depth` regions deep.
pub(super) fn check_region(region: &Graph, depth: usize) -> Checked {
    at_most("the nesting of regions", LEVEL.max_nesting, [depth + 1])?;
    at_most(
        "the number of a region's tensors",
        LEVEL.max_tensor_list,
        [region.inputs().len(), region.outputs().len()],
    )
}

fn window(kernel: &[usize], dilation: &[usize], stride: &[usize], pad: &[usize]) -> Checked {
    at_most("the kernel size", LEVEL.max_kernel, kernel.iter().copied())?;
    let dilated = kernel.iter().zip(dilation).map(|(size, dilation)| size.saturating_mul(*dilation));
    at_most("the kernel size times the dilation", LEVEL.max_kernel, dilated)?;
    at_most("the stride", LEVEL.max_stride, stride.iter().copied())?;
    at_most("the padding", LEVEL.max_kernel, pad.iter().copied())
}
