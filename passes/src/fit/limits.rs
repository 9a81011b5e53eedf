//! What each family of NPUs cannot run, as Vela 5.2 compiles TOSA.
//!
//! Vela itself splits batches, high ranks, long axes and dilations, so they are no limits here.

use std::fmt;

use itertools::Itertools;
use tosa::{DType, Graph, Op, OpKind, Operator, ResizeMode, TensorId};

use super::flow::Flow;
use super::hazards::{self, PADDING};
use super::resize::Axis;
use super::{sums, views};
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
    convolution: Kernel,
    /// Whether sums carry over from one operation to the next, so that Vela can split any stride.
    keeps_sums: bool,
    /// Whether a MATMUL, and a RESCALE from or to int32, are operations of their own. If not, Vela builds them from others.
    whole_products: bool,
    /// Whether both operands can broadcast, at any rank.
    any_broadcast: bool,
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
/// The longest dilation that any NPU takes in one operation.
const DILATION: usize = 2;
/// The longest side of an average pool with padding. Vela builds larger ones for an Ethos-U85, but misplaces their sums.
const PADDED_AVERAGE: usize = 8;
/// The most axes of one operation.
const RANK: usize = 4;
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
    convolution: CONVOLUTION,
    keeps_sums: false,
    whole_products: false,
    any_broadcast: false,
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
    convolution: Kernel { height: AXIS, area: AXIS },
    keeps_sums: true,
    whole_products: true,
    any_broadcast: true,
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
    PaddedAverage,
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
    /// Vela would read the operand at this place, a view of another tensor, at the wrong addresses.
    OperandView(usize),
    ResultView,
    ScalarRank,
    Twin,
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
    pub(super) fn excess(&self, flow: &Flow<'_>, operator: &Operator) -> Option<Excess> {
        (self.shortfall(flow, operator))
            .or_else(|| self.oversized_window(flow, operator))
            .or_else(|| self.hazard(flow, operator))
            .or_else(|| self.misplaced_view(flow, operator))
    }

    /// Why `operator` is rebuilt: for an [excess](Self::excess), or to spare Vela from splitting it.
    pub(super) fn reason_to_rebuild(&self, flow: &Flow<'_>, operator: &Operator) -> Option<Excess> {
        (self.shortfall(flow, operator))
            .or_else(|| split_by_vela(flow, operator))
            .or_else(|| self.excess(flow, operator))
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
            Op::Conv2d { .. } if input.shape[3] > AXIS => Some(Excess::ConvolvedChannels),
            Op::DepthwiseConv2d { .. } | Op::AvgPool2d { .. } | Op::MaxPool2d { .. }
                if input.shape[3] > AXIS =>
            {
                Some(Excess::PooledChannels)
            }
            Op::DepthwiseConv2d { .. } if !self.interleaves(&graph[*output].shape, input.shape[3]) => {
                Some(Excess::Multiplier)
            }
            Op::ReduceSum { axis } if input.shape[axis] > AXIS => Some(Excess::LongSum),
            Op::AvgPool2d { kernel, pad, .. } if pad != [0; 4] && exceeds(&kernel, PADDED_AVERAGE) => {
                Some(Excess::PaddedAverage)
            }
            // Vela misplaces the sums of one that it splits.
            Op::AvgPool2d { stride, pad, .. } if pad != [0; 4] && exceeds(&stride, STRIDE) => {
                Some(Excess::Stride)
            }
            Op::Conv2d { stride, .. }
            | Op::DepthwiseConv2d { stride, .. }
            | Op::AvgPool2d { stride, .. }
            | Op::MaxPool2d { stride, .. }
                if !self.keeps_sums && exceeds(&stride, STRIDE) =>
            {
                Some(Excess::Stride)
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
            Op::Conv2d { pad, dilation, .. } => (self.convolution, weights(1), pad, dilation),
            Op::DepthwiseConv2d { pad, dilation, .. } => (self.convolution, weights(0), pad, dilation),
            Op::AvgPool2d { kernel, pad, .. } | Op::MaxPool2d { kernel, pad, .. } => {
                (POOL, kernel, pad, [1; 2])
            }
            _ => return None,
        };
        // Vela deals the pixels of a dilation over 2 out to several operations, and their padding with them.
        let room = dilation.map(|dilation| if dilation > DILATION { dilation * PADDING } else { PADDING });
        let is_heavy = || {
            let weights =
                graph.constant(operator.inputs[1]).filter(|it| it.count() * 128 > WEIGHT * it.shape()[0]);
            weights.and_then(|weights| sums::heaviest(&operator.op, weights)) > Some(WEIGHT as i64)
        };
        if pad.chunks(2).zip(room).any(|(amounts, room)| exceeds(amounts, room)) {
            Some(Excess::Padding)
        } else if !most.holds(kernel) {
            Some(Excess::Kernel(most))
        } else {
            (!self.keeps_sums && operator.op.kind() == OpKind::Conv2d && is_heavy()).then_some(Excess::Weight)
        }
    }

    /// What Vela compiles to something else.
    fn hazard(&self, flow: &Flow<'_>, operator: &Operator) -> Option<Excess> {
        if let Some(place) = operator.inputs.iter().position(|&id| hazards::is_returned_mask(flow, id)) {
            return Some(Excess::ReturnedMask(place));
        }
        match operator.op {
            Op::Rescale { .. } if !self.any_gain && hazards::has_wrong_gain(flow, operator) => {
                Some(Excess::Gain)
            }
            Op::Rescale { .. } => hazards::saturates_wrongly(flow, operator).then_some(Excess::Fusion),
            Op::Table if !self.table_memory && flow[operator.output].dtype == DType::Int8 => {
                hazards::ends_in_transpose(flow, operator.inputs[0]).then_some(Excess::Fusion)
            }
            Op::Conv2d { .. } | Op::DepthwiseConv2d { .. } => {
                let fusion = hazards::absorbs_pad_wrongly(flow, operator).then_some(Excess::Fusion);
                fusion.or_else(|| hazards::has_twin(flow, operator).then_some(Excess::Twin))
            }
            _ => None,
        }
    }

    /// What Vela gives the wrong addresses.
    fn misplaced_view(&self, flow: &Flow<'_>, operator: &Operator) -> Option<Excess> {
        let (Operator { op, inputs, output, .. }, &first) = (operator, operator.inputs.first()?);
        let either = |misreads: bool, miswrites: bool| {
            misreads.then_some(Excess::OperandView(0)).or(miswrites.then_some(Excess::ResultView))
        };
        match op {
            Op::Select => inputs
                .iter()
                .position(|&id| views::has_other_shape(flow, id, &flow[id].shape))
                .map(Excess::OperandView),
            Op::MatMul if !self.whole_products => {
                either(views::is_slice(flow, first), views::is_joined(flow, *output))
            }
            Op::Rescale { .. } if !self.whole_products && views::becomes_product(flow, operator) => either(
                views::is_in_parts(flow, first),
                views::is_joined(flow, *output) || views::is_shared_out(flow, *output),
            ),
            Op::Add
            | Op::Sub
            | Op::Mul
            | Op::Maximum { .. }
            | Op::Minimum { .. }
            | Op::ArithmeticRightShift { .. }
            | Op::LogicalLeftShift
                if !self.any_broadcast =>
            {
                let has_scalar = inputs[..2].iter().any(|&id| flow[id].count() == 1);
                let rank = (has_scalar && flow[*output].shape.len() > RANK).then_some(Excess::ScalarRank);
                rank.or(either(views::broadcasts_wrongly(flow, operator), false))
            }
            _ => either(
                views::splits_slice_wrongly(flow, operator, [STRIDE, DILATION, AXIS]),
                views::has_multiplier(flow, operator) && views::is_joined(flow, *output),
            ),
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

/// What Vela runs on an Ethos-U85 as many operations that share their sums. That is slow, and in some shapes wrong.
fn split_by_vela(graph: &Graph, operator: &Operator) -> Option<Excess> {
    let is_variable = || operator.inputs[1..].iter().any(|&id| graph.constant(id).is_none());
    let (stride, unrolls) = match operator.op {
        Op::Conv3d { .. } => return Some(Excess::Operator),
        Op::Conv2d { .. } | Op::DepthwiseConv2d { .. } if is_variable() => {
            return Some(Excess::VariableWeights);
        }
        Op::Conv2d { stride, pad, dilation, .. } => (stride, pad == [0; 4] && dilation == [1; 2]),
        Op::AvgPool2d { stride, pad, .. } | Op::MaxPool2d { stride, pad, .. } => (stride, pad == [0; 4]),
        Op::DepthwiseConv2d { stride, .. } => (stride, false),
        _ => return None,
    };
    let pixels: usize = graph[operator.output].shape[..3].iter().product();
    (exceeds(&stride, STRIDE) && !(unrolls && pixels <= UNROLLED_PIXELS)).then_some(Excess::Stride)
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
            Self::OperandView(_) => {
                write!(f, "reads the wrong elements of a sliced, joined or reshaped operand")
            }
            Self::ResultView => {
                write!(f, "computes the wrong elements if the result is sliced, joined or padded")
            }
            Self::ScalarRank => write!(f, "broadcasts a single number to at most {RANK} axes"),
            Self::Twin => {
                write!(f, "takes the bias of an earlier convolution with the same weights and scales")
            }
            Self::VariableWeights => write!(f, "convolves only with a constant weight and bias"),
            Self::Accumulator(bits) => {
                write!(f, "holds sums of int16 products in {bits} bits, until their RESCALE")
            }
            Self::Stride => write!(f, "takes strides up to {STRIDE}"),
            Self::ConvolvedChannels => write!(f, "convolves up to {AXIS} channels"),
            Self::PooledChannels => write!(f, "pools, or convolves depthwise, up to {AXIS} channels"),
            Self::Multiplier => write!(f, "gives several outputs for each channel only in a smaller image"),
            Self::LongSum => write!(f, "sums up to {AXIS} elements"),
            Self::ResizedChannels => write!(f, "resizes up to {AXIS} channels"),
            Self::PaddedAverage => write!(f, "pads average pools only up to {PADDED_AVERAGE} wide"),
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
