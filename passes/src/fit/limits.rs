//! What each family of NPUs cannot run, as Vela 5.2 compiles TOSA.
//!
//! Vela itself splits batches, high ranks, long axes and dilations, so they are no limits here.

use std::fmt;

use itertools::Itertools;
use tosa::{DType, Graph, Op, OpKind, Operator, ResizeMode, TensorId};

use super::hazards::{self, PADDING};
use super::resize::Axis;
use super::sums;
use crate::{Accelerator, Family};

pub(super) struct Limits {
    /// Whether a tensor may be bool. Without, there are no comparisons and no SELECT either.
    pub(super) bools: bool,
    /// Operators, and the types of their first operand, that are missing.
    missing: &'static [(OpKind, &'static [DType])],
    variable_weights: bool,
    /// Whether a result can drop bits: the low ones in a right shift, or the high ones in a CAST. If not, it is
    /// always rounded and saturated.
    truncates: bool,
    /// Whether an ADD or a SUB scales each operand as it likes. If not, see [`hazards::fixed_gain`].
    any_gain: bool,
    /// Of the sums that TOSA keeps in int48, where that is fewer. They cannot leave the NPU then.
    accumulator_bits: Option<u32>,
    /// Whether sums carry over from one operation to the next, so that Vela can split any stride, kernel or depth.
    keeps_sums: bool,
    /// The kernel of an average pool with padding.
    padded_average: usize,
    /// Whether RESIZE does more than repeat each pixel by one of [`RESIZE_FACTORS`].
    any_resize: bool,
    /// The length of the last axis, where ARGMAX takes only that one, and only int8.
    argmax: Option<usize>,
    /// Whether REVERSE takes the last axis. The largest NPUs could, but Vela fails on it after a convolution.
    reversed_channels: bool,
    /// Whether tables have memory of their own. If not, Vela forgets to set some aside in a TRANSPOSE.
    table_memory: bool,
    /// Vela compiles int16 tables for every NPU, but users have reported wrong results from some chips.
    pub(super) trusted_int16_tables: bool,
    /// The longest axis of a TRANSPOSE in int8 or int16, and in int32.
    pub(super) transposed_axis: [usize; 2],
}

/// The longest stride of a convolution or a pool that any NPU takes in one operation.
pub(super) const STRIDE: usize = 3;
/// The longest axis that any NPU takes in one operation.
pub(super) const AXIS: usize = 1 << 16;
/// Vela runs a long stride without padding as one operation for each output pixel. Up to here that is no loss.
const UNROLLED_PIXELS: usize = 16;

/// The largest kernels of one operation.
pub(super) const CONVOLUTION: Kernel = Kernel { height: 64, area: 1 << 12 };
pub(super) const POOL: Kernel = Kernel { height: 256, area: AXIS };
/// The largest sum of the magnitudes of one output's weights, in one operation.
const WEIGHT: usize = 127 * AXIS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Kernel {
    pub(super) height: usize,
    pub(super) area: usize,
}

impl Kernel {
    pub(super) fn holds(self, [height, width]: [usize; 2]) -> bool {
        height <= self.height && height * width <= self.area
    }
}

pub(super) const RESIZE_FACTORS: [usize; 3] = [2, 4, 8];

const INTEGERS: &[DType] = &[DType::Int8, DType::Int16, DType::Int32];
const NARROW: &[DType] = &[DType::Int8, DType::Int16];

const U55: Limits = Limits {
    bools: false,
    missing: &[
        (OpKind::BitwiseAnd, INTEGERS),
        (OpKind::BitwiseOr, INTEGERS),
        (OpKind::BitwiseXor, INTEGERS),
        (OpKind::BitwiseNot, INTEGERS),
        (OpKind::ArithmeticRightShift, NARROW),
        (OpKind::LogicalLeftShift, NARROW),
        (OpKind::LogicalRightShift, INTEGERS),
        (OpKind::IntDiv, INTEGERS),
        (OpKind::Gather, INTEGERS),
        (OpKind::Scatter, INTEGERS),
        (OpKind::Reverse, &[DType::Int32]),
        (OpKind::ReduceMax, &[DType::Int32]),
        // Vela has a form for int8 and int16, but crashes on it if a RESHAPE follows.
        (OpKind::ReduceMin, INTEGERS),
        (OpKind::MatMul, &[DType::Int16]),
        (OpKind::Conv3d, INTEGERS),
        // Vela takes a few strides, but the lowering builds every transposed convolution from CONV2D.
        (OpKind::TransposeConv2d, INTEGERS),
    ],
    variable_weights: false,
    truncates: false,
    any_gain: false,
    accumulator_bits: Some(40),
    keeps_sums: false,
    padded_average: 8,
    any_resize: false,
    argmax: Some(127),
    reversed_channels: false,
    table_memory: true,
    trusted_int16_tables: false,
    transposed_axis: [AXIS, AXIS / 4],
};

const U85: Limits = Limits {
    bools: true,
    missing: &[],
    variable_weights: true,
    truncates: true,
    any_gain: true,
    accumulator_bits: None,
    keeps_sums: true,
    padded_average: usize::MAX,
    any_resize: true,
    argmax: None,
    reversed_channels: true,
    table_memory: true,
    trusted_int16_tables: true,
    transposed_axis: [usize::MAX; 2],
};

/// The limit that an operator exceeds, with its figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Excess {
    Bool,
    Operator,
    FlooringShift,
    WrappingCast,
    VariableWeights,
    Kernel(Kernel),
    Weight,
    Padding,
    MatrixRows,
    Accumulator(u32),
    Stride,
    /// Vela takes it, but slowly.
    UnrolledStride,
    PaddedAverage(usize),
    Resize,
    ResizedChannels,
    ConvolvedChannels,
    PooledChannels,
    /// Vela interleaves the outputs of each channel by a TRANSPOSE, which it does not split.
    Multiplier,
    LongSum,
    ArgMax(usize),
    ReversedChannels,
    /// Vela would fuse the operator into the one before it, and get that wrong.
    Fusion,
    Gain,
    /// The place of the operand.
    ReturnedMask(usize),
    PaddedMask,
    TransposedAxis(usize),
}

impl Limits {
    pub(super) fn of(accelerator: Accelerator) -> &'static Self {
        match (accelerator.family, accelerator.macs) {
            (Family::U55, ..=64) => &Self { table_memory: false, ..U55 },
            (Family::U55, _) => &U55,
            (Family::U65, _) => &Self { trusted_int16_tables: true, ..U55 },
            (Family::U85, 1024..) => &Self { reversed_channels: false, ..U85 },
            (Family::U85, _) => &U85,
        }
    }

    pub(super) fn lacks(&self, kind: OpKind, dtype: DType) -> bool {
        self.missing.iter().any(|(missing, types)| *missing == kind && types.contains(&dtype))
    }

    /// The first limit that `operator` exceeds.
    pub(super) fn excess(&self, graph: &Graph, operator: &Operator) -> Option<Excess> {
        (self.shortfall(graph, operator))
            .or_else(|| self.oversized_window(graph, operator))
            .or_else(|| self.hazard(graph, operator))
    }

    /// What the NPU has no operation for.
    fn shortfall(&self, graph: &Graph, operator: &Operator) -> Option<Excess> {
        let Operator { op, inputs, output, .. } = operator;
        if !self.bools && inputs.iter().chain([output]).any(|&id| graph[id].dtype == DType::Bool) {
            return Some(Excess::Bool);
        }
        let input = &graph[*inputs.first()?];
        if self.lacks(op.kind(), input.dtype) {
            return Some(Excess::Operator);
        }
        if let Some(bits) = self.accumulator_bits.filter(|&bits| sums::overflow(graph, operator, bits)) {
            return Some(Excess::Accumulator(bits));
        }
        let is_variable = |&id: &TensorId| graph.constant(id).is_none();
        let is_last = |axis: usize| axis + 1 == input.shape.len();
        match *op {
            Op::ArithmeticRightShift { round: false } if !self.truncates => Some(Excess::FlooringShift),
            Op::Cast if !self.truncates && graph[*output].dtype.bytes(1) < input.dtype.bytes(1) => {
                Some(Excess::WrappingCast)
            }
            Op::Conv2d { .. } | Op::DepthwiseConv2d { .. }
                if !self.variable_weights && inputs[1..].iter().any(is_variable) =>
            {
                Some(Excess::VariableWeights)
            }
            Op::Conv3d { .. } | Op::TransposeConv2d { .. } if inputs[1..].iter().any(is_variable) => {
                Some(Excess::Operator)
            }
            Op::Conv2d { .. } if !self.keeps_sums && input.shape[3] > AXIS => Some(Excess::ConvolvedChannels),
            Op::DepthwiseConv2d { .. } | Op::AvgPool2d { .. } | Op::MaxPool2d { .. }
                if input.shape[3] > AXIS =>
            {
                Some(Excess::PooledChannels)
            }
            Op::DepthwiseConv2d { .. } if !self.interleaves(&graph[*output].shape, input.shape[3]) => {
                Some(Excess::Multiplier)
            }
            Op::ReduceSum { axis } if input.shape[axis] > AXIS => Some(Excess::LongSum),
            Op::AvgPool2d { kernel, pad, .. } if pad != [0; 4] && exceeds(&kernel, self.padded_average) => {
                Some(Excess::PaddedAverage(self.padded_average))
            }
            Op::Conv2d { stride, pad, .. }
            | Op::DepthwiseConv2d { stride, pad, .. }
            | Op::AvgPool2d { stride, pad, .. }
            | Op::MaxPool2d { stride, pad, .. }
                if exceeds(&stride, STRIDE) =>
            {
                let pixels: usize = graph[*output].shape[..3].iter().product();
                let unrolls =
                    pad == [0; 4] && op.kind() != OpKind::DepthwiseConv2d && pixels > UNROLLED_PIXELS;
                if self.keeps_sums { unrolls.then_some(Excess::UnrolledStride) } else { Some(Excess::Stride) }
            }
            Op::Resize { .. } if input.shape[3] > AXIS => Some(Excess::ResizedChannels),
            Op::Resize { mode } if !self.any_resize => {
                let axes = Axis::pair(
                    [1, 2, 3].map(|operand| graph.shape_constant(inputs[operand]).unwrap_or_default()),
                );
                let repeats = RESIZE_FACTORS.iter().any(|&factor| axes == [Axis::repeating(factor); 2]);
                let is_one_image = input.shape[0] == 1 && !input.shape[1..3].contains(&1);
                (mode != ResizeMode::Nearest || !repeats || !is_one_image).then_some(Excess::Resize)
            }
            Op::ArgMax { axis, .. } => {
                let most = self.argmax?;
                let plain =
                    is_last(axis) && axis < 3 && input.dtype == DType::Int8 && graph[*output].count() <= AXIS;
                (!plain || input.shape[axis] > most).then_some(Excess::ArgMax(most))
            }
            Op::Reverse { axis } => {
                (!self.reversed_channels && is_last(axis)).then_some(Excess::ReversedChannels)
            }
            Op::MatMul if !self.keeps_sums && input.shape[1] > AXIS => Some(Excess::MatrixRows),
            Op::Transpose { ref perms } => {
                let idle = (0..perms.len())
                    .take_while(|&axis| perms[axis] == axis && input.shape[axis] == 1)
                    .count();
                self.transposed(input.dtype, &input.shape[idle..])
            }
            // Vela transposes for these.
            Op::MatMul => self.transposed(input.dtype, &graph[inputs[1]].shape),
            Op::ReduceSum { axis } if !is_last(axis) => {
                let (before, after) = (&input.shape[..axis], &input.shape[axis + 1..]);
                self.transposed(
                    input.dtype,
                    &[before.iter().product(), input.shape[axis], after.iter().product()],
                )
            }
            _ => None,
        }
    }

    /// A kernel, or its padding, that is too large for one operation.
    fn oversized_window(&self, graph: &Graph, operator: &Operator) -> Option<Excess> {
        let weights = |first: usize| [0, 1].map(|side| graph[operator.inputs[1]].shape[first + side]);
        let (most, kernel, pad, dilation) = match operator.op {
            Op::Conv2d { pad, dilation, .. } => (CONVOLUTION, weights(1), pad, dilation),
            Op::DepthwiseConv2d { pad, dilation, .. } => (CONVOLUTION, weights(0), pad, dilation),
            Op::AvgPool2d { kernel, pad, .. } | Op::MaxPool2d { kernel, pad, .. } => {
                (POOL, kernel, pad, [1; 2])
            }
            _ => return None,
        };
        // Vela deals the pixels of a dilation over 2 out to several operations, and their padding with them.
        let room = dilation.map(|dilation| if dilation > 2 { dilation * PADDING } else { PADDING });
        let is_heavy = || {
            let weights =
                graph.constant(operator.inputs[1]).filter(|it| it.count() * 128 > WEIGHT * it.shape()[0]);
            weights.and_then(|weights| sums::heaviest(&operator.op, weights)) > Some(WEIGHT as i64)
        };
        if pad.chunks(2).zip(room).any(|(amounts, room)| exceeds(amounts, room)) {
            Some(Excess::Padding)
        } else if self.keeps_sums {
            None
        } else if !most.holds(kernel) {
            Some(Excess::Kernel(most))
        } else {
            (operator.op.kind() == OpKind::Conv2d && is_heavy()).then_some(Excess::Weight)
        }
    }

    /// What Vela compiles to something else.
    fn hazard(&self, graph: &Graph, operator: &Operator) -> Option<Excess> {
        if let Some(place) = operator.inputs.iter().position(|&id| hazards::is_returned_mask(graph, id)) {
            return Some(Excess::ReturnedMask(place));
        }
        match operator.op {
            Op::Rescale { .. } if !self.any_gain && hazards::has_wrong_gain(graph, operator) => {
                Some(Excess::Gain)
            }
            Op::Rescale { .. } => hazards::saturates_wrongly(graph, operator).then_some(Excess::Fusion),
            Op::Table if !self.table_memory && graph[operator.output].dtype == DType::Int8 => {
                hazards::ends_in_transpose(graph, operator.inputs[0]).then_some(Excess::Fusion)
            }
            Op::Conv2d { pad: [0, 0, 0, 0], .. } | Op::DepthwiseConv2d { pad: [0, 0, 0, 0], .. } => {
                hazards::absorbs_pad_wrongly(graph, operator).then_some(Excess::Fusion)
            }
            Op::Pad => hazards::pads_with_true(graph, operator).then_some(Excess::PaddedMask),
            _ => None,
        }
    }

    /// Whether a depthwise convolution of `channels` can give a result of this shape.
    fn interleaves(&self, result: &[usize], channels: usize) -> bool {
        let (height, width, multiplier) = (result[0] * result[1], result[2], result[3] / channels);
        let merged = [height * width, height.max(width) * channels.max(multiplier)];
        multiplier == 1 || !exceeds(&merged, self.transposed_axis[0])
    }

    /// The NPU transposes three axes. Vela views more as three, and may merge all but any two of them for that.
    fn transposed(&self, dtype: DType, shape: &[usize]) -> Option<Excess> {
        let most = self.transposed_axis[usize::from(dtype == DType::Int32)];
        let merged: usize = shape.iter().sorted().skip(2).product();
        (exceeds(shape, most) || merged > most).then_some(Excess::TransposedAxis(most))
    }
}

fn exceeds(sizes: &[usize], most: usize) -> bool {
    sizes.iter().any(|&size| size > most)
}

/// Continues a sentence that begins with the NPU.
impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool => write!(f, "has no bool tensors"),
            Self::Operator => write!(f, "lacks this operator for this type"),
            Self::FlooringShift => write!(f, "shifts right only with rounding"),
            Self::WrappingCast => write!(f, "saturates where a CAST to a narrower type should wrap"),
            Self::Kernel(Kernel { height, area }) => {
                write!(f, "takes kernels up to {height} high, and of up to {area} elements")
            }
            Self::Weight => {
                write!(f, "takes weights whose magnitudes add up to at most {WEIGHT} for each output")
            }
            Self::Padding => write!(f, "pads a window by up to {PADDING}"),
            Self::MatrixRows => write!(f, "multiplies matrices of up to {AXIS} rows"),
            Self::Gain => {
                write!(f, "adds wrongly once Vela has fused two different whole factors into the sum")
            }
            Self::ReturnedMask(_) => write!(f, "reads a bool wrongly if it is also an output"),
            Self::PaddedMask => write!(f, "pads bools only with false"),
            Self::VariableWeights => write!(f, "convolves only with a constant weight and bias"),
            Self::Accumulator(bits) => {
                write!(f, "holds sums of int16 products in {bits} bits, until their RESCALE")
            }
            Self::Stride | Self::UnrolledStride => write!(f, "takes strides up to {STRIDE}"),
            Self::ConvolvedChannels => write!(f, "convolves up to {AXIS} channels"),
            Self::PooledChannels => write!(f, "pools, or convolves depthwise, up to {AXIS} channels"),
            Self::Multiplier => write!(f, "gives several outputs for each channel only in a smaller image"),
            Self::LongSum => write!(f, "sums up to {AXIS} elements"),
            Self::ResizedChannels => write!(f, "resizes up to {AXIS} channels"),
            Self::PaddedAverage(most) => write!(f, "pads average pools only up to {most} wide"),
            Self::Resize => write!(f, "resizes only by repeating each pixel 2, 4 or 8 times"),
            Self::ArgMax(most) => {
                write!(f, "finds the largest of up to {most} int8 values, on the last axis")
            }
            Self::Fusion => write!(f, "runs it wrongly once Vela has fused it with the operator before it"),
            Self::ReversedChannels => write!(f, "cannot reverse the last axis"),
            Self::TransposedAxis(most) => write!(f, "transposes axes up to {most} long in this type"),
        }
    }
}

impl Excess {
    /// What to do where the rule has no answer either.
    pub(super) fn help(self) -> &'static str {
        match self {
            Self::VariableWeights | Self::Accumulator(_) => {
                "quantize this layer to int8, or choose an Ethos-U85"
            }
            _ => {
                "a smaller layer can be built from other operators; run this one on the CPU, outside the \
                 exported model, or choose an Ethos-U85"
            }
        }
    }
}
