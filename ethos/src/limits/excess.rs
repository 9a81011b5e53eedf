//! The ways in which an operator can be more than an NPU runs, and how each is told to the user.

use std::fmt;

use super::hardware::{AXIS, Kernel, PADDED_AVERAGE, POOL, RANK, STRIDE, WEIGHT};
use crate::faults::hazards::PADDING;

/// The limit that an operator exceeds, with its figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Excess {
    Bool,
    Operator,
    FlooringShift,
    WrappingCast,
    VariableWeights,
    Kernel(Kernel),
    PoolKernel,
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
    LongPadding,
    ReducedView,
    ScalarRank,
    /// An earlier convolution has the same weights.
    Twin,
    /// The next operation might not wait for a GATHER or a SCATTER.
    Race,
    /// A batch of exactly two.
    Pair,
    TransposedAxis(usize),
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
            Self::PoolKernel => Self::Kernel(POOL).fmt(f),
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
                write!(f, "computes the wrong elements if the result is sliced, joined, padded or reshaped")
            }
            Self::ScalarRank => write!(f, "broadcasts a single number to at most {RANK} axes"),
            Self::Race => write!(f, "may overwrite the indices while it still reads them"),
            Self::Pair => write!(f, "may overwrite the second of two images while it still works on it"),
            Self::ReducedView => {
                write!(f, "reduces the wrong elements along this axis, beside a slice, a join or a sum")
            }
            Self::LongPadding => write!(f, "pads a batch of int32 in runs of up to {}", AXIS / 2),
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
    pub(crate) fn help(self) -> &'static str {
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
