//! The element types that ONNX and TFLite files store, and their little-endian bytes.

use std::ops::RangeInclusive;

use graph::{DType, Tensor, product};
use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Element {
    Bool,
    Int4,
    Uint4,
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Int64,
    Float16,
    Bfloat16,
    Float32,
    Float64,
}

impl Element {
    /// The type that holds its values in the core IR.
    pub(crate) fn dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::Int4 | Self::Int8 => DType::I8,
            Self::Uint4 | Self::Uint8 => DType::U8,
            Self::Int16 => DType::I16,
            Self::Uint16 | Self::Int32 => DType::I32,
            Self::Int64 => DType::I64,
            Self::Float16 => DType::F16,
            Self::Bfloat16 | Self::Float32 | Self::Float64 => DType::F32,
        }
    }

    /// The values of an integer type or of bool.
    pub(crate) fn range(self) -> Option<RangeInclusive<i64>> {
        match self {
            Self::Int4 => Some(-8..=7),
            Self::Uint4 => Some(0..=15),
            Self::Uint16 => Some(0..=u16::MAX.into()),
            _ => self.dtype().range(),
        }
    }

    /// Whether it wraps sooner than its core type, and so is good only for the codes of a quantized tensor.
    pub(crate) fn is_only_for_codes(self) -> bool {
        self.range() != self.dtype().range()
    }

    /// What the user is told of a float type that is read as another.
    pub(crate) fn note(self) -> Option<String> {
        matches!(self, Self::Bfloat16 | Self::Float64)
            .then(|| format!("the model's {self} tensors are read as float32"))
    }

    pub(crate) fn bits(self) -> usize {
        match self {
            Self::Int4 | Self::Uint4 => 4,
            Self::Bool | Self::Int8 | Self::Uint8 => 8,
            Self::Int16 | Self::Uint16 | Self::Float16 | Self::Bfloat16 => 16,
            Self::Int32 | Self::Float32 => 32,
            Self::Int64 | Self::Float64 => 64,
        }
    }

    pub(crate) fn byte_count(self, shape: &[usize]) -> usize {
        product(shape).saturating_mul(self.bits()).div_ceil(8)
    }

    /// `None` unless there are exactly the bytes for `shape`. Of two 4-bit elements, the first is the low one.
    pub(crate) fn decode(self, shape: &[usize], bytes: &[u8]) -> Option<Tensor> {
        fn each<const N: usize, T>(bytes: &[u8], element: impl Fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks().0.iter().map(|&chunk| element(chunk)).collect()
        }
        if bytes.len() != self.byte_count(shape) {
            return None;
        }
        let (ints, floats) = (|values| Tensor::ints(shape, values), |values| Tensor::floats(shape, values));
        let nibbles = bytes.iter().flat_map(|&byte| [byte << 4, byte]).take(product(shape));
        let tensor = match self {
            Self::Int4 => ints(nibbles.map(|high| (high as i8 >> 4).into()).collect()),
            Self::Uint4 => ints(nibbles.map(|high| (high >> 4).into()).collect()),
            Self::Bool | Self::Int8 | Self::Uint8 => ints(each(bytes, |[byte]| byte.into())),
            Self::Int16 | Self::Uint16 => ints(each(bytes, |bytes| u16::from_le_bytes(bytes).into())),
            Self::Int32 => ints(each(bytes, |bytes| i32::from_le_bytes(bytes).into())),
            Self::Int64 => ints(each(bytes, i64::from_le_bytes)),
            Self::Float16 => floats(each(bytes, |bytes| f16::from_le_bytes(bytes).into())),
            Self::Bfloat16 => floats(each(bytes, |bytes| bf16::from_le_bytes(bytes).into())),
            Self::Float32 => floats(each(bytes, f32::from_le_bytes)),
            Self::Float64 => floats(each(bytes, |bytes| narrowed(f64::from_le_bytes(bytes)))),
        };
        Some(tensor.cast(self.dtype()))
    }
}

/// A finite number stays one, as the least float64 must where it is a mask.
fn narrowed(x: f64) -> f32 {
    if x.is_finite() { (x as f32).clamp(f32::MIN, f32::MAX) } else { x as f32 }
}
