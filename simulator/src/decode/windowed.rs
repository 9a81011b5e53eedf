//! Operations that move a window over their input: convolutions, matrix products, pools and resizes.

use std::array;

use itertools::Itertools;

use super::maps::{IFM, IFM2, block_shape, result_shape};
use super::registers::Register::*;
use super::registers::{Registers, unknown};
use crate::accelerator::Family;
use crate::arithmetic::Type;
use crate::command::{Convolution, Input, Pooling, Resampling, Steps, Upscale, Window, Work};
use crate::fault::Problem;
use crate::weights::{self, Compression, Layout, Traversal};

/// The largest kernel that Vela gives a pool.
const MOST_TAPS: usize = 1 << 16;

pub(super) fn convolution(registers: &Registers, is_depthwise: bool) -> Result<Work, Problem> {
    let [.., output_channels] = result_shape(registers)?;
    let input_channels = if is_depthwise { output_channels } else { registers.size(IfmDepthM1)? };
    let (input, window) = windowed_input(registers, input_channels)?;
    let (micro_block, compression, sparse) = match registers.family() {
        Family::U55 | Family::U65 => ([1, 1], Compression::Standard, false),
        Family::U85 => {
            let format = registers.get(WeightFormat)?;
            let compression = if format.flag(0) { Compression::Fast } else { Compression::Standard };
            (micro_block(registers)?, compression, format.flag(4))
        }
    };
    let layout = Layout {
        output_channels,
        input_channels,
        kernel: window.taps,
        dilation: window.dilation,
        stride: window.stride,
        traversal: match (is_depthwise, registers.get(KernelStride)?.flag(2)) {
            (true, _) => Traversal::Depthwise,
            (false, true) => Traversal::PartKernelFirst,
            (false, false) => Traversal::DepthFirst,
        },
        input_bits: input.ty.bits,
        block_depth: block_shape(registers)?[2],
        micro_block,
        compression,
        sparse,
    };
    let pairs = [
        [WeightBase, WeightLength],
        [Weight1Base, Weight1Length],
        [Weight2Base, Weight2Length],
        [Weight3Base, Weight3Length],
    ];
    let pairs = &pairs[..weights::decoders(registers.accelerator)];
    let streams = pairs.iter().map(|&pair| registers.stream(WeightRegion, pair)).try_collect()?;
    Ok(Work::Convolution(Convolution { input, window, layout, streams }))
}

fn micro_block(registers: &Registers) -> Result<[usize; 2], Problem> {
    let code = registers.get(AccFormat)?.field(8, 3);
    let sizes = [[1, 1], [1, 2], [1, 4], [2, 2], [2, 4], [4, 4]];
    sizes.get(code as usize).copied().ok_or_else(|| unknown(AccFormat, "micro-block", code))
}

/// A convolution of one tap, whose weights are IFM2.
pub(super) fn matmul(registers: &Registers) -> Result<Work, Problem> {
    let ([height, width, columns], depth) = (result_shape(registers)?, registers.size(IfmDepthM1)?);
    let (left, window) = windowed_input(registers, depth)?;
    if window.taps != [1, 1] || window.is_padded() || left.shape != [height, width, depth] {
        return Err(Problem::unknown("a matrix product with a kernel"));
    }
    Ok(Work::MatMul { left, right: IFM2.input(registers, [1, columns, depth])? })
}

pub(super) fn pool(registers: &Registers, mode: u32) -> Result<Work, Problem> {
    let pooling = match (registers.family(), mode) {
        (_, 0) => Pooling::Max,
        (_, 1) => Pooling::Average,
        (_, 2) => Pooling::SumOverDepth,
        (Family::U85, 3) => Pooling::Sum,
        (Family::U85, 4) => return Ok(Work::Nothing),
        (Family::U85, 5) => Pooling::Min,
        (Family::U85, 6 | 7) => Pooling::Argmax,
        _ => return Err(Problem::unknown(format!("the pooling mode {mode}"))),
    };
    let depth = match (pooling, result_shape(registers)?) {
        (Pooling::SumOverDepth, [_, _, 1]) => registers.size(IfmDepthM1)?,
        (Pooling::SumOverDepth, _) => return Err(Problem::malformed("a sum over depth has one channel")),
        (_, [.., depth]) => depth,
    };
    let (input, window) = windowed_input(registers, depth)?;
    if input.ty.bits > 32 {
        return Err(Problem::unknown("pools of 64 bits"));
    }
    // A U55 or U65 divides only where there is padding. Elsewhere Vela puts the division into the output's scale.
    let only_sums = pooling == Pooling::Average && registers.family() != Family::U85 && !window.is_padded();
    Ok(Work::Pool(if only_sums { Pooling::Sum } else { pooling }, input, window))
}

/// The kernel's registers hold the size of the input.
pub(super) fn resize(registers: &Registers, mode: u32) -> Result<Work, Problem> {
    let resampling = match mode {
        0 => Resampling::Bilinear,
        2 => Resampling::Nearest,
        _ => return Err(Problem::unknown(format!("the resize mode {mode}"))),
    };
    let steps = |unit, step, offset| {
        let (unit, step) = (i64::from(registers.get(unit)?.field(0, 11)) + 1, registers.get(step)?);
        Ok::<_, Problem>(Steps {
            unit,
            step: i64::from(step.field(0, 4)) * unit + i64::from(step.field(16, 11)),
            offset: Type::signed(12).wrap(registers.number(offset)? as i64),
        })
    };
    let steps =
        [steps(ResizeYScaleNM1, ResizeY, ResizeYOffset)?, steps(ResizeXScaleNM1, ResizeX, ResizeXOffset)?];
    let shape =
        [registers.size(KernelHeightM1)?, registers.size(KernelWidthM1)?, result_shape(registers)?[2]];
    Ok(Work::Resize(resampling, IFM.input(registers, shape)?, steps))
}

/// The input is as large as the results need, less the padding.
fn windowed_input(registers: &Registers, depth: usize) -> Result<(Input, Window), Problem> {
    let pair =
        |[height, width]: [_; 2]| Ok::<_, Problem>([registers.number(height)?, registers.number(width)?]);
    let last_tap = pair([KernelHeightM1, KernelWidthM1])?;
    let (pad_before, pad_after) = (pair([IfmPadTop, IfmPadLeft])?, pair([IfmPadBottom, IfmPadRight])?);
    let kernel = registers.get(KernelStride)?;
    if kernel.flag(5) {
        return Err(unknown(KernelStride, "decomposition", 1));
    }
    let stride =
        [(1, 9), (0, 6)].map(|(low, high)| (1 + kernel.field(low, 1) + 2 * kernel.field(high, 1)) as usize);
    let dilation = [4, 3].map(|at| 1 + kernel.field(at, 1) as usize);
    let taps: [usize; 2] = array::from_fn(|axis| last_tap[axis] / dilation[axis] + 1);
    if taps[0] * taps[1] > MOST_TAPS {
        return Err(Problem::malformed(format!("a kernel of {taps:?} is too large")));
    }
    let results = result_shape(registers)?;
    let extent: [usize; 2] = array::from_fn(|axis| {
        ((results[axis] - 1) * stride[axis] + last_tap[axis] + 1)
            .saturating_sub(pad_before[axis] + pad_after[axis])
    });
    let upscale = match registers.get(IfmUpscale)?.field(0, 2) {
        0 => None,
        1 => Some(Upscale::Nearest),
        2 => Some(Upscale::Zeros),
        other => return Err(unknown(IfmUpscale, "mode", other)),
    };
    let [height, width] = extent.map(|size| if upscale.is_some() { size.div_ceil(2) } else { size });
    let window = Window { taps, stride, dilation, pad_before, pad_after, extent, upscale };
    Ok((IFM.input(registers, [height, width, depth])?, window))
}
