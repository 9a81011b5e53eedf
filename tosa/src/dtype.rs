//! Element types.

use std::ops::RangeInclusive;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum DType {
    /// A truth value, one byte in a file.
    Bool,
    /// A weight from -7 to 7.
    Int4,
    /// An 8-bit integer.
    Int8,
    /// A 16-bit integer.
    Int16,
    /// A 32-bit integer.
    Int32,
    /// The accumulator of 16-bit convolutions.
    Int48,
    /// IEEE half precision.
    Fp16,
    /// IEEE single precision.
    Fp32,
    /// What CONST_SHAPE gives: a list of sizes, offsets or factors.
    Shape,
    /// bfloat16: the upper half of a single-precision float.
    Bf16,
    /// An 8-bit float with four exponent bits. It reaches 448, and has NaN but no infinities.
    Fp8E4M3,
    /// An 8-bit float with five exponent bits: the upper half of a half-precision float.
    Fp8E5M2,
}

impl DType {
    /// How many bits an element takes in a file.
    pub const fn bits(self) -> usize {
        match self {
            Self::Int4 => 4,
            Self::Bool | Self::Int8 | Self::Fp8E4M3 | Self::Fp8E5M2 => 8,
            Self::Int16 | Self::Fp16 | Self::Bf16 => 16,
            Self::Int32 | Self::Fp32 => 32,
            Self::Int48 => 48,
            Self::Shape => 64,
        }
    }

    /// How many bytes `count` elements take in a file.
    pub const fn bytes(self, count: usize) -> usize {
        count.saturating_mul(self.bits()).div_ceil(8)
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        self.range().is_none()
    }

    /// The values that an integer type or a bool may hold; `None` for a float.
    pub const fn range(self) -> Option<RangeInclusive<i64>> {
        match self {
            Self::Fp16 | Self::Fp32 | Self::Bf16 | Self::Fp8E4M3 | Self::Fp8E5M2 => None,
            Self::Bool => Some(0..=1),
            Self::Int4 => Some(-7..=7),
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int48 | Self::Shape => {
                let max = i64::MAX >> (64 - self.bits());
                Some(-max - 1..=max)
            }
        }
    }
}
