//! The numbers that the TOSA schema gives to types, modes and operators.

use crate::{DType, NanMode, OpKind, ResizeMode, Rounding};

pub(super) const IDENTIFIER: &str = "TOSA";
pub(super) const MAIN: &str = "main";
/// Where constants start in a file.
pub(super) const ALIGNMENT: usize = 8;

/// An enum of the schema.
pub(super) trait Coded: Copy + PartialEq + 'static {
    const WHAT: &str;
    const CODES: &[(i32, Self)];

    fn code(self) -> i32 {
        Self::CODES.iter().find(|(_, member)| *member == self).expect("every member has a code").0
    }

    fn from_code(code: i32) -> Result<Self, String> {
        let known = Self::CODES.iter().find(|(known, _)| *known == code);
        known
            .map(|&(_, member)| member)
            .ok_or_else(|| format!("TOSA 1.0 has no {} number {code}", Self::WHAT))
    }
}

impl Coded for DType {
    const WHAT: &str = "type";
    const CODES: &[(i32, Self)] = &[
        (1, Self::Bool),
        (2, Self::Int4),
        (3, Self::Int8),
        (4, Self::Int16),
        (5, Self::Int32),
        (6, Self::Int48),
        (7, Self::Fp32),
        (8, Self::Fp16),
        (9, Self::Bf16),
        (10, Self::Shape),
        (11, Self::Fp8E4M3),
        (12, Self::Fp8E5M2),
    ];
}

impl Coded for NanMode {
    const WHAT: &str = "NaN mode";
    // Some writers leave the mode unset, which stands for the specification's default.
    const CODES: &[(i32, Self)] = &[(1, Self::Propagate), (2, Self::Ignore), (0, Self::Propagate)];
}

impl Coded for ResizeMode {
    const WHAT: &str = "resize mode";
    const CODES: &[(i32, Self)] = &[(1, Self::Nearest), (2, Self::Bilinear)];
}

impl Coded for Rounding {
    const WHAT: &str = "rounding mode";
    const CODES: &[(i32, Self)] = &[(1, Self::Single), (2, Self::Inexact), (3, Self::Double)];
}

/// Every operator of TOSA 1.0, numbered from 1. Its attribute table has the same number in its union.
#[rustfmt::skip]
const OPERATORS: [&str; 75] = [
    "ARGMAX", "AVG_POOL2D", "CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "FFT2D", "MATMUL", "MAX_POOL2D", "RFFT2D",
    "TRANSPOSE_CONV2D", "CLAMP", "ERF", "SIGMOID", "TANH", "ADD", "ARITHMETIC_RIGHT_SHIFT", "BITWISE_AND",
    "BITWISE_OR", "BITWISE_XOR", "INTDIV", "LOGICAL_AND", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT",
    "LOGICAL_OR", "LOGICAL_XOR", "MAXIMUM", "MINIMUM", "MUL", "POW", "SUB", "TABLE", "ABS", "BITWISE_NOT",
    "CEIL", "CLZ", "COS", "EXP", "FLOOR", "LOG", "LOGICAL_NOT", "NEGATE", "RECIPROCAL", "RSQRT", "SIN",
    "SELECT", "EQUAL", "GREATER", "GREATER_EQUAL", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN",
    "REDUCE_PRODUCT", "REDUCE_SUM", "CONCAT", "PAD", "RESHAPE", "REVERSE", "SLICE", "TILE", "TRANSPOSE",
    "GATHER", "SCATTER", "RESIZE", "CAST", "RESCALE", "CONST", "IDENTITY", "CUSTOM", "COND_IF", "WHILE_LOOP",
    "VARIABLE", "VARIABLE_WRITE", "VARIABLE_READ", "CONST_SHAPE",
];

/// The number of the operator that declares a variable, which its tensor does already.
pub(super) const VARIABLE: i32 = 72;

pub(super) fn operator_code(kind: OpKind) -> u8 {
    let name: &str = kind.into();
    (1..).zip(OPERATORS).find(|&(_, known)| known == name).expect("every operator has a code").0
}

pub(super) fn operator_kind(code: i32) -> Result<OpKind, String> {
    let name = (1..).zip(OPERATORS).find(|&(known, _)| known == code);
    let (_, name) = name.ok_or_else(|| format!("TOSA 1.0 has no operator number {code}"))?;
    name.parse().map_err(|_| format!("the operator {name} is not supported"))
}
