//! Element types and tensor types.

use std::fmt;
use std::ops::RangeInclusive;

use float8::{F8E4M3, F8E5M2};
use half::{bf16, f16};
use itertools::Itertools;

/// PyTorch's element types. float64 is imported as float32, and so is bfloat16 for a target that lacks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum DType {
    Bool,
    U8,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    BF16,
    F8E4M3,
    F8E5M2,
}

impl DType {
    pub fn is_float(self) -> bool {
        self.range().is_none()
    }

    pub fn is_float8(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F8E5M2)
    }

    /// The largest finite value.
    pub fn largest(self) -> f64 {
        match self {
            Self::F32 => f32::MAX.into(),
            Self::F16 => f16::MAX.into(),
            Self::BF16 => bf16::MAX.into(),
            Self::F8E4M3 => 448.0,
            Self::F8E5M2 => 57344.0,
            Self::Bool | Self::U8 | Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                self.range().map_or(0.0, |range| *range.end() as f64)
            }
        }
    }

    /// What is left of a float after a cast to this float type. In PyTorch only the type without infinities saturates.
    #[inline]
    pub fn round(self, value: f32) -> f32 {
        // Half a step beyond the largest value.
        const E5M2_OVERFLOW: f32 = 61440.0;
        match self {
            Self::F16 => f16::from_f32(value).to_f32(),
            Self::BF16 => bf16::from_f32(value).to_f32(),
            Self::F8E4M3 => F8E4M3::from_f32(value).to_f32(),
            Self::F8E5M2 if value.abs() >= E5M2_OVERFLOW => f32::INFINITY.copysign(value),
            Self::F8E5M2 => F8E5M2::from_f32(value).to_f32(),
            Self::F32 | Self::Bool | Self::U8 | Self::I8 | Self::I16 | Self::I32 | Self::I64 => value,
        }
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
    }

    /// The values of an integer type or of bool; `None` for a float type.
    pub fn range(self) -> Option<RangeInclusive<i64>> {
        match self {
            Self::Bool => Some(0..=1),
            Self::U8 => Some(0..=u8::MAX.into()),
            Self::I8 => Some(i8::MIN.into()..=i8::MAX.into()),
            Self::I16 => Some(i16::MIN.into()..=i16::MAX.into()),
            Self::I32 => Some(i32::MIN.into()..=i32::MAX.into()),
            Self::I64 => Some(i64::MIN..=i64::MAX),
            Self::F16 | Self::F32 | Self::BF16 | Self::F8E4M3 | Self::F8E5M2 => None,
        }
    }

    /// What is left of an integer after a cast to this type.
    #[inline]
    pub fn wrap(self, value: i64) -> i64 {
        match self {
            Self::Bool => (value != 0).into(),
            Self::U8 => (value as u8).into(),
            Self::I8 => (value as i8).into(),
            Self::I16 => (value as i16).into(),
            Self::I32 => (value as i32).into(),
            Self::I64 | Self::F16 | Self::F32 | Self::BF16 | Self::F8E4M3 | Self::F8E5M2 => value,
        }
    }
}

/// Every shape is static.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Type {
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.dtype, self.shape.iter().format(","))
    }
}

/// The number of elements of a shape that may come from a damaged file. It saturates.
pub fn product(lengths: &[usize]) -> usize {
    lengths.iter().fold(1, |size, &length| size.saturating_mul(length))
}

/// As `product`, but an empty axis does not hide the others, over which a loop may still run.
pub fn nonzero_size(lengths: &[usize]) -> usize {
    lengths.iter().fold(1, |size, &length| size.saturating_mul(length.max(1)))
}

/// The order that undoes a permutation.
pub fn inverse(order: &[usize]) -> Vec<usize> {
    (0..order.len()).sorted_by_key(|&axis| order[axis]).collect()
}

/// The entries for some axes, in the order of those.
pub fn permuted<T: Clone>(entries: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&axis| entries[axis].clone()).collect()
}
