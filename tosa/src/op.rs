//! The operators and their attributes.

use crate::{DType, Tensor};

/// What a maximum or minimum makes of NaN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum NanMode {
    /// Any NaN operand gives NaN, as in PyTorch.
    #[default]
    Propagate,
    /// NaN only if every operand is.
    Ignore,
}

/// How RESCALE rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// Once, with ties upwards.
    #[default]
    Single,
    /// As the device likes, within a bound. Needs the `inexactround` extension.
    Inexact,
    /// As TensorFlow Lite does. Needs the `doubleround` extension.
    Double,
}

/// How RESIZE samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResizeMode {
    /// The nearest pixel.
    Nearest,
    /// A weighted sum of four pixels, which integers leave scaled by both numerators.
    Bilinear,
}

/// An operator with its attributes. Each variant lists its operands, in the specification's order,
/// unless they are just one tensor, or two that broadcast.
///
/// Zero points (`zp`) are constants of shape `[1]`. A `pad` is top, bottom, left, right (front and
/// back first, in three dimensions); `kernel`, `stride` and `dilation` go outermost first.
#[derive(Clone, Debug, PartialEq, strum::EnumDiscriminants)]
#[strum_discriminants(name(OpKind), doc = "An [`Op`] without its attributes. Prints as the specification names it.")]
#[strum_discriminants(derive(Hash, PartialOrd, Ord, strum::Display, strum::IntoStaticStr, strum::EnumIter, strum::EnumString))]
#[strum_discriminants(strum(serialize_all = "SCREAMING_SNAKE_CASE"), non_exhaustive, allow(missing_docs))]
#[allow(missing_docs, reason = "the specification defines each operator and attribute")]
#[non_exhaustive]
#[rustfmt::skip]
pub enum Op {
    /// The result lacks `axis`.
    #[strum_discriminants(strum(serialize = "ARGMAX"))]
    ArgMax { axis: usize, nan_mode: NanMode },
    /// `input[N,H,W,C], input_zp, output_zp`
    AvgPool2d { kernel: [usize; 2], stride: [usize; 2], pad: [usize; 4], acc_type: DType },
    /// `input[N,H,W,IC], weight[OC,KH,KW,IC], bias[OC or 1], input_zp, weight_zp`
    Conv2d { pad: [usize; 4], stride: [usize; 2], dilation: [usize; 2], acc_type: DType, local_bound: bool },
    /// `input[N,D,H,W,IC], weight[OC,KD,KH,KW,IC], bias[OC or 1], input_zp, weight_zp`
    Conv3d { pad: [usize; 6], stride: [usize; 3], dilation: [usize; 3], acc_type: DType, local_bound: bool },
    /// `input[N,H,W,C], weight[KH,KW,C,M], bias[C*M or 1], input_zp, weight_zp`
    DepthwiseConv2d { pad: [usize; 4], stride: [usize; 2], dilation: [usize; 2], acc_type: DType, local_bound: bool },
    /// `a[N,H,C], b[N,C,W], a_zp, b_zp`
    #[strum_discriminants(strum(serialize = "MATMUL"))]
    MatMul,
    /// `input[N,H,W,C]`
    MaxPool2d { kernel: [usize; 2], stride: [usize; 2], pad: [usize; 4], nan_mode: NanMode },
    /// `input[N,H,W,IC], weight[OC,KH,KW,IC], bias[OC or 1], input_zp, weight_zp`
    TransposeConv2d { out_pad: [isize; 4], stride: [usize; 2], acc_type: DType, local_bound: bool },
    /// The bounds of an integer tensor are whole numbers in its range.
    Clamp { min: f64, max: f64, nan_mode: NanMode },
    Erf,
    Sigmoid,
    Tanh,
    Add,
    ArithmeticRightShift { round: bool },
    BitwiseAnd,
    BitwiseOr,
    BitwiseXor,
    #[strum_discriminants(strum(serialize = "INTDIV"))]
    IntDiv,
    LogicalAnd,
    LogicalLeftShift,
    LogicalRightShift,
    LogicalOr,
    LogicalXor,
    Maximum { nan_mode: NanMode },
    Minimum { nan_mode: NanMode },
    /// `a, b, shift: int8[1]`
    Mul,
    Pow,
    Sub,
    /// `input, table: int8[256] or int16[513]`
    Table,
    Abs,
    BitwiseNot,
    Ceil,
    Clz,
    Cos,
    Exp,
    Floor,
    Log,
    LogicalNot,
    /// `input, input_zp, output_zp`
    Negate,
    Reciprocal,
    Rsqrt,
    Sin,
    /// `condition, if_true, if_false`
    Select,
    Equal,
    Greater,
    GreaterEqual,
    /// Every reduction keeps `axis`, with size 1.
    ReduceAll { axis: usize },
    ReduceAny { axis: usize },
    ReduceMax { axis: usize, nan_mode: NanMode },
    ReduceMin { axis: usize, nan_mode: NanMode },
    ReduceProduct { axis: usize },
    ReduceSum { axis: usize },
    /// One or more tensors.
    Concat { axis: usize },
    /// `input, padding: shape[2*rank], value[1]`
    Pad,
    /// `input, shape: shape[rank]`
    Reshape,
    Reverse { axis: usize },
    /// `input, start: shape[rank], size: shape[rank]`
    Slice,
    /// `input, multiples: shape[rank]`
    Tile,
    /// Axis `i` of the result is axis `perms[i]` of the input.
    Transpose { perms: Vec<usize> },
    /// `values[N,K,C], indices[N,W]`
    Gather,
    /// `values[N,K,C], indices[N,W], updates[N,W,C]`
    Scatter,
    /// `input[N,H,W,C], scale: shape[y_n,y_d,x_n,x_d], offset: shape[y,x], border: shape[y,x]`
    Resize { mode: ResizeMode },
    Cast,
    /// `input, multiplier: int32 if scale32, else int16, shift: int8, input_zp, output_zp`
    Rescale { scale32: bool, rounding: Rounding, per_channel: bool, input_unsigned: bool, output_unsigned: bool },
    /// No operands.
    Const(Tensor),
    Identity,
    /// No operands. The result has the type [`DType::Shape`].
    ConstShape(Vec<i64>),
    /// `real[N,H,W], imaginary[N,H,W]`. Gives two such parts, and scales neither way.
    Fft2d { inverse: bool, local_bound: bool },
    /// `real[N,H,W]`. Gives the real and the imaginary part, each `[N,H,W/2+1]`.
    Rfft2d { local_bound: bool },
    /// `condition`, and then the inputs of its two regions: the one for true, and the one for false.
    CondIf,
    /// The first inputs of its two regions: the condition, and the body, whose outputs are the next inputs of both.
    WhileLoop,
    /// `variable`
    VariableRead,
    /// `value`. What stands for its result is the variable.
    VariableWrite,
}

impl Op {
    /// Which operator this is.
    pub fn kind(&self) -> OpKind {
        self.into()
    }

    /// The specification's name, such as `DEPTHWISE_CONV2D`.
    pub fn name(&self) -> &'static str {
        self.kind().into()
    }

    /// Whether this is CONST or CONST_SHAPE.
    pub fn is_constant(&self) -> bool {
        matches!(self, Self::Const(_) | Self::ConstShape(_))
    }
}
