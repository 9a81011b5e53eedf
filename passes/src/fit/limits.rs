//! What each family of NPUs cannot run, as Vela 5.2 compiles TOSA.
//!
//! Vela itself splits batches, high ranks, long axes, large kernels and dilations, so they are no limits here.

use std::fmt;

use itertools::Itertools;
use tosa::{DType, Graph, Op, OpKind, Operator, ResizeMode, TensorId};

use super::resize::Axis;
use crate::Family;

pub(super) struct Limits {
    /// Whether a tensor may be bool. Without, there are no comparisons and no SELECT either.
    pub(super) bools: bool,
    /// Operators, and the types of their first operand, that are missing.
    missing: &'static [(OpKind, &'static [DType])],
    variable_weights: bool,
    /// Of the sums that TOSA keeps in int48, where that is fewer. They cannot leave the NPU then.
    accumulator_bits: Option<u32>,
    /// Of a convolution or a pool.
    stride: usize,
    /// The kernel of an average pool with padding.
    padded_average: usize,
    /// The factors by which RESIZE repeats each pixel, where it does nothing else.
    resize_factors: Option<&'static [usize]>,
    /// The length of the last axis, where ARGMAX takes only that one, and only int8.
    argmax: Option<usize>,
    reversed_channels: bool,
    /// The longest axis of a TRANSPOSE in int8 or int16, and in int32.
    pub(super) transposed_axis: [usize; 2],
}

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
        (OpKind::ReduceMin, &[DType::Int32]),
        (OpKind::MatMul, &[DType::Int16]),
        (OpKind::Conv3d, INTEGERS),
        // Vela takes a few strides, but the lowering builds every transposed convolution from CONV2D.
        (OpKind::TransposeConv2d, INTEGERS),
    ],
    variable_weights: false,
    accumulator_bits: Some(40),
    stride: 3,
    padded_average: 8,
    resize_factors: Some(&[2, 4, 8]),
    argmax: Some(127),
    reversed_channels: false,
    transposed_axis: [1 << 16, 1 << 14],
};

const U85: Limits = Limits {
    bools: true,
    missing: &[],
    variable_weights: true,
    accumulator_bits: None,
    stride: usize::MAX,
    padded_average: usize::MAX,
    resize_factors: None,
    argmax: None,
    reversed_channels: true,
    transposed_axis: [usize::MAX; 2],
};

/// The limit that an operator exceeds, with its figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Excess {
    Bool,
    Operator,
    VariableWeights,
    Accumulator(u32),
    Stride(usize),
    PaddedAverage(usize),
    Resize,
    ArgMax(usize),
    ReversedChannels,
    TransposedAxis(usize),
}

impl Limits {
    pub(super) fn of(family: Family) -> &'static Self {
        match family {
            Family::U55 | Family::U65 => &U55,
            Family::U85 => &U85,
        }
    }

    pub(super) fn lacks(&self, kind: OpKind, dtype: DType) -> bool {
        self.missing.iter().any(|(missing, types)| *missing == kind && types.contains(&dtype))
    }

    /// The first limit that `operator` exceeds.
    pub(super) fn excess(&self, graph: &Graph, operator: &Operator) -> Option<Excess> {
        let Operator { op, inputs, output, .. } = operator;
        if !self.bools && inputs.iter().chain([output]).any(|&id| graph[id].dtype == DType::Bool) {
            return Some(Excess::Bool);
        }
        let input = &graph[*inputs.first()?];
        if self.lacks(op.kind(), input.dtype) {
            return Some(Excess::Operator);
        }
        if let Some(bits) = self.accumulator_bits.filter(|&bits| overflows(graph, operator, bits)) {
            return Some(Excess::Accumulator(bits));
        }
        let is_variable = |&id: &TensorId| graph.constant(id).is_none();
        let is_last = |axis: usize| axis + 1 == input.shape.len();
        match *op {
            Op::Conv2d { .. } | Op::DepthwiseConv2d { .. }
                if !self.variable_weights && inputs[1..].iter().any(is_variable) =>
            {
                Some(Excess::VariableWeights)
            }
            Op::Conv3d { .. } | Op::TransposeConv2d { .. } if inputs[1..].iter().any(is_variable) => {
                Some(Excess::Operator)
            }
            Op::AvgPool2d { kernel, pad, .. } if pad != [0; 4] && exceeds(&kernel, self.padded_average) => {
                Some(Excess::PaddedAverage(self.padded_average))
            }
            Op::Conv2d { stride, .. }
            | Op::DepthwiseConv2d { stride, .. }
            | Op::AvgPool2d { stride, .. }
            | Op::MaxPool2d { stride, .. } => {
                exceeds(&stride, self.stride).then_some(Excess::Stride(self.stride))
            }
            Op::Resize { mode } => {
                let axes = Axis::pair(
                    [1, 2, 3].map(|operand| graph.shape_constant(inputs[operand]).unwrap_or_default()),
                );
                let repeats = self.resize_factors?.iter().any(|&factor| axes == [Axis::repeating(factor); 2]);
                let is_one_image = input.shape[0] == 1 && !input.shape[1..3].contains(&1);
                (mode != ResizeMode::Nearest || !repeats || !is_one_image).then_some(Excess::Resize)
            }
            Op::ArgMax { axis, .. } => {
                let most = self.argmax?;
                let plain = is_last(axis) && axis < 3 && input.dtype == DType::Int8;
                (!plain || input.shape[axis] > most).then_some(Excess::ArgMax(most))
            }
            Op::Reverse { axis } => {
                (!self.reversed_channels && is_last(axis)).then_some(Excess::ReversedChannels)
            }
            Op::Transpose { .. } => self.transposed(input.dtype, &input.shape),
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

    /// The NPU transposes three axes. Vela views more as three, and may merge all but any two of them for that.
    fn transposed(&self, dtype: DType, shape: &[usize]) -> Option<Excess> {
        let most = self.transposed_axis[usize::from(dtype == DType::Int32)];
        let merged: usize = shape.iter().filter(|&&length| length > 1).sorted().skip(2).product();
        (exceeds(shape, most) || merged > most).then_some(Excess::TransposedAxis(most))
    }

    pub(super) fn repeats_by(factor: usize) -> bool {
        U55.resize_factors.is_some_and(|factors| factors.contains(&factor))
    }
}

/// Whether an int48 result is an output, or is a convolution's and may need more than `bits`.
fn overflows(graph: &Graph, operator: &Operator, bits: u32) -> bool {
    let largest_sum = || {
        let (weights, bias) =
            (graph.constant(operator.inputs[1])?, graph.constant(*operator.inputs.get(2)?)?);
        let depth = weights.count() / graph[operator.output].shape.last()?;
        let weight = weights.as_slice::<i8>()?.iter().map(|weight| i64::from(weight.unsigned_abs())).max()?;
        Some(bias.to_ints().into_iter().map(i64::abs).max()? - depth as i64 * weight * i64::from(i16::MIN))
    };
    graph[operator.output].dtype == DType::Int48
        && (graph.outputs().contains(&operator.output)
            || operator.inputs.len() > 1 && largest_sum() >= Some(1 << (bits - 1)))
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
            Self::VariableWeights => write!(f, "convolves only with a constant weight and bias"),
            Self::Accumulator(bits) => {
                write!(f, "holds sums of int16 products in {bits} bits, until their RESCALE")
            }
            Self::Stride(most) => write!(f, "takes strides up to {most}"),
            Self::PaddedAverage(most) => write!(f, "pads average pools only up to {most} wide"),
            Self::Resize => write!(f, "resizes only by repeating each pixel 2, 4 or 8 times"),
            Self::ArgMax(most) => {
                write!(f, "finds the largest of up to {most} int8 values, on the last axis")
            }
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
