//! Which types each operator takes, and on which targets.

use crate::DType::{self, Bf16, Bool, Fp8E4M3, Fp8E5M2, Fp16, Fp32, Int4, Int8, Int16, Int32, Int48, Shape};
use crate::{Feature, OpKind, Target};

/// The features that a target must have. With none, either profile will do.
pub(crate) type Need = Target;

pub(crate) const ANY: Need = Target::NONE;
const INT: Need = Target::INT;
const FP: Need = Target::FP;
const INT16: Need = ANY.with(Feature::Int16);
const INT4: Need = ANY.with(Feature::Int4);
const BF16: Need = ANY.with(Feature::Bf16);
const E4M3: Need = ANY.with(Feature::Fp8E4M3);
const E5M2: Need = ANY.with(Feature::Fp8E5M2);

/// One combination of types.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Row {
    pub(crate) input: DType,
    pub(crate) weight: Option<DType>,
    pub(crate) accumulator: Option<DType>,
    pub(crate) output: DType,
    pub(crate) need: Need,
}

const fn to(input: DType, output: DType, need: Need) -> Row {
    Row { input, weight: None, accumulator: None, output, need }
}

const fn same(dtype: DType, need: Need) -> Row {
    to(dtype, dtype, need)
}

const fn pool(dtype: DType, accumulator: DType, need: Need) -> Row {
    Row { accumulator: Some(accumulator), ..same(dtype, need) }
}

const fn conv(input: DType, weight: DType, accumulator: DType, output: DType, need: Need) -> Row {
    Row { input, weight: Some(weight), accumulator: Some(accumulator), output, need }
}

/// Constant rows live for ever, though functions make them.
macro_rules! rows {
    ($($row:expr),* $(,)?) => {
        const { &[$($row),*] as &[Row] }
    };
}

#[rustfmt::skip]
pub(crate) fn rows(kind: OpKind) -> impl Iterator<Item = &'static Row> {
    use OpKind as K;
    const NONE: &[Row] = &[];
    const FLOATS: &[Row] = &[same(Fp16, FP), same(Fp32, FP), same(Bf16, BF16)];
    const FP8: &[Row] = &[same(Fp8E4M3, E4M3), same(Fp8E5M2, E5M2)];
    const INTS: &[Row] = &[same(Int8, INT), same(Int16, INT), same(Int32, INT)];
    const ANY_INTS: &[Row] = &[same(Int8, ANY), same(Int16, ANY), same(Int32, ANY)];
    const BOOL: &[Row] = &[same(Bool, ANY)];

    let groups: [&[Row]; 3] = match kind {
        K::ArgMax => [rows![to(Int8, Int32, INT), to(Int16, Int32, INT16), to(Fp16, Int32, FP), to(Fp32, Int32, FP)], NONE, NONE],
        K::AvgPool2d => [
            rows![pool(Int8, Int32, INT), pool(Int16, Int32, INT16)],
            rows![pool(Fp16, Fp16, FP), pool(Fp16, Fp32, FP), pool(Fp32, Fp32, FP)],
            NONE,
        ],
        K::Conv2d | K::Conv3d | K::DepthwiseConv2d | K::TransposeConv2d => [
            rows![conv(Int8, Int8, Int32, Int32, INT)],
            rows![conv(Int8, Int4, Int32, Int32, INT4), conv(Int16, Int8, Int48, Int48, INT16)],
            rows![conv(Fp16, Fp16, Fp16, Fp16, FP), conv(Fp16, Fp16, Fp32, Fp16, FP), conv(Fp32, Fp32, Fp32, Fp32, FP)],
        ],
        K::MatMul => [rows![to(Int8, Int32, INT), to(Int16, Int48, INT16), to(Fp16, Fp32, FP)], rows![same(Fp16, FP), same(Fp32, FP)], NONE],
        K::MaxPool2d | K::Clamp => [rows![same(Int8, INT), same(Int16, INT16)], FLOATS, NONE],
        K::Erf | K::Sigmoid | K::Tanh | K::Pow | K::Ceil | K::Cos | K::Exp | K::Floor | K::Log | K::Reciprocal
        | K::Rsqrt | K::Sin | K::ReduceProduct => [FLOATS, NONE, NONE],
        K::Add | K::Sub => [rows![same(Int32, ANY)], FLOATS, NONE],
        K::ArithmeticRightShift | K::BitwiseAnd | K::BitwiseOr | K::BitwiseXor | K::BitwiseNot => [INTS, NONE, NONE],
        K::IntDiv => [rows![same(Int32, ANY)], NONE, NONE],
        K::LogicalAnd | K::LogicalOr | K::LogicalXor | K::LogicalNot | K::ReduceAll | K::ReduceAny => [BOOL, NONE, NONE],
        K::LogicalLeftShift | K::LogicalRightShift => [ANY_INTS, NONE, NONE],
        K::Maximum | K::Minimum | K::Abs | K::ReduceSum => [rows![same(Int32, INT)], FLOATS, NONE],
        K::Mul => [rows![to(Int8, Int32, INT), to(Int16, Int32, INT), same(Int32, ANY)], FLOATS, NONE],
        K::Table => [rows![same(Int8, INT), to(Int16, Int32, INT16)], NONE, NONE],
        K::Clz => [rows![same(Int32, INT)], NONE, NONE],
        K::Negate | K::ReduceMax | K::ReduceMin | K::Gather | K::Scatter => [INTS, FLOATS, NONE],
        K::Select | K::Pad | K::Reshape | K::Reverse | K::Slice | K::Tile | K::Transpose => [BOOL, INTS, FLOATS],
        K::Equal | K::Greater | K::GreaterEqual => [rows![to(Int32, Bool, INT), to(Fp16, Bool, FP), to(Fp32, Bool, FP)], NONE, NONE],
        K::Concat => [BOOL, rows![same(Int8, INT), same(Int16, INT16), same(Int32, INT)], FLOATS],
        K::Resize => [rows![same(Int8, INT), to(Int8, Int32, INT)], rows![same(Int16, INT16), to(Int16, Int48, INT16)], FLOATS],
        K::Cast => [
            rows![
                to(Bool, Int8, INT), to(Bool, Int16, INT), to(Bool, Int32, INT),
                to(Int8, Bool, INT), to(Int8, Int16, INT), to(Int8, Int32, INT),
                to(Int16, Bool, INT), to(Int16, Int8, INT), to(Int16, Int32, INT),
                to(Int32, Bool, INT), to(Int32, Int8, INT), to(Int32, Int16, INT),
            ],
            rows![
                to(Int8, Fp16, FP), to(Int16, Fp16, FP), to(Int32, Fp16, FP), to(Fp32, Fp16, FP),
                to(Int8, Fp32, FP), to(Int16, Fp32, FP), to(Int32, Fp32, FP), to(Fp16, Fp32, FP),
            ],
            rows![
                to(Fp16, Int8, FP), to(Fp16, Int16, FP), to(Fp16, Int32, FP),
                to(Fp32, Int8, FP), to(Fp32, Int16, FP), to(Fp32, Int32, FP),
            ],
        ],
        K::Rescale => [
            INTS,
            rows![
                to(Int8, Int16, INT), to(Int8, Int32, INT), to(Int16, Int8, INT),
                to(Int16, Int32, INT), to(Int32, Int8, INT), to(Int32, Int16, INT),
            ],
            rows![to(Int48, Int8, INT16), to(Int48, Int16, INT16), to(Int48, Int32, INT16)],
        ],
        K::Const | K::Identity => [rows![same(Bool, ANY), same(Int4, INT4), same(Int48, INT16)], ANY_INTS, FLOATS],
        K::ConstShape => [rows![same(Shape, ANY)], NONE, NONE],
        K::Fft2d | K::Rfft2d => [rows![same(Fp32, ANY.with(Feature::Fft))], NONE, NONE],
        K::VariableRead | K::VariableWrite => [
            rows![same(Int8, INT.with(Feature::Variable))],
            rows![same(Fp16, FP.with(Feature::Variable)), same(Fp32, FP.with(Feature::Variable))],
            NONE,
        ],
        // They pass on whatever their regions can take.
        K::CondIf | K::WhileLoop => [NONE; 3],
    };
    // What the narrow floats add, beyond bfloat16's place in `FLOATS`.
    let narrow = match kind {
        K::ArgMax => rows![to(Bf16, Int32, BF16), to(Fp8E4M3, Int32, E4M3), to(Fp8E5M2, Int32, E5M2)],
        K::AvgPool2d => rows![pool(Bf16, Fp32, BF16), pool(Fp8E4M3, Fp16, E4M3), pool(Fp8E5M2, Fp16, E5M2)],
        K::Conv2d | K::Conv3d | K::DepthwiseConv2d | K::TransposeConv2d => rows![
            conv(Bf16, Bf16, Fp32, Bf16, BF16),
            conv(Fp8E4M3, Fp8E4M3, Fp16, Fp16, E4M3),
            conv(Fp8E5M2, Fp8E5M2, Fp16, Fp16, E5M2),
        ],
        K::MatMul => rows![to(Bf16, Fp32, BF16), to(Fp8E4M3, Fp16, E4M3), to(Fp8E5M2, Fp16, E5M2)],
        K::Equal | K::Greater | K::GreaterEqual => rows![to(Bf16, Bool, BF16)],
        K::MaxPool2d | K::Concat | K::Pad | K::Reshape | K::Reverse | K::Slice | K::Tile | K::Transpose | K::Gather
        | K::Scatter | K::Const | K::Identity => FP8,
        K::Cast => rows![
            to(Int8, Bf16, BF16), to(Int16, Bf16, BF16), to(Int32, Bf16, BF16), to(Fp32, Bf16, BF16),
            to(Bf16, Int8, BF16), to(Bf16, Int16, BF16), to(Bf16, Int32, BF16), to(Bf16, Fp32, BF16),
            to(Fp16, Fp8E4M3, E4M3), to(Fp32, Fp8E4M3, E4M3), to(Bf16, Fp8E4M3, E4M3.with(Feature::Bf16)),
            to(Fp8E4M3, Fp16, E4M3), to(Fp8E4M3, Fp32, E4M3), to(Fp8E4M3, Bf16, E4M3.with(Feature::Bf16)),
            to(Fp16, Fp8E5M2, E5M2), to(Fp32, Fp8E5M2, E5M2), to(Bf16, Fp8E5M2, E5M2.with(Feature::Bf16)),
            to(Fp8E5M2, Fp16, E5M2), to(Fp8E5M2, Fp32, E5M2), to(Fp8E5M2, Bf16, E5M2.with(Feature::Bf16)),
        ],
        _ => NONE,
    };
    groups.into_iter().flatten().chain(narrow)
}

impl Target {
    /// Whether the type table lets an operator turn `input` into `output` here. `input` is the type
    /// of the data: a convolution's activations, SELECT's branches, a CONST's value.
    pub fn allows(self, kind: OpKind, input: DType, output: DType) -> bool {
        rows(kind).any(|row| row.input == input && row.output == output && self.lacks(row.need).is_none())
    }
}
