//! The tensors that callers hand over and get back.

use graph::{DType, Tensor};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// An element type. Its text is NumPy's word for it, or else PyTorch's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are NumPy's")]
pub enum ElementType {
    Bool,
    Uint8,
    Int8,
    Int16,
    Int32,
    Int64,
    Float16,
    Float32,
    Bfloat16,
    #[serde(rename = "float8_e4m3fn")]
    #[strum(serialize = "float8_e4m3fn")]
    Float8E4M3,
    #[serde(rename = "float8_e5m2")]
    #[strum(serialize = "float8_e5m2")]
    Float8E5M2,
}

impl ElementType {
    pub(crate) fn of_core(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            DType::U8 => Self::Uint8,
            DType::I8 => Self::Int8,
            DType::I16 => Self::Int16,
            DType::I32 => Self::Int32,
            DType::I64 => Self::Int64,
            DType::F16 => Self::Float16,
            DType::F32 => Self::Float32,
            DType::BF16 => Self::Bfloat16,
            DType::F8E4M3 => Self::Float8E4M3,
            DType::F8E5M2 => Self::Float8E5M2,
        }
    }

    /// The narrowest type that holds a TOSA type.
    pub(crate) fn of_tosa(dtype: tosa::DType) -> Self {
        match dtype {
            tosa::DType::Bool => Self::Bool,
            tosa::DType::Int4 | tosa::DType::Int8 => Self::Int8,
            tosa::DType::Int16 => Self::Int16,
            tosa::DType::Int32 => Self::Int32,
            tosa::DType::Fp16 => Self::Float16,
            tosa::DType::Bf16 => Self::Bfloat16,
            tosa::DType::Fp8E4M3 => Self::Float8E4M3,
            tosa::DType::Fp8E5M2 => Self::Float8E5M2,
            float if float.is_float() => Self::Float32,
            _ => Self::Int64,
        }
    }

    pub(crate) fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::Uint8 | Self::Int8 | Self::Float8E4M3 | Self::Float8E5M2 => 1,
            Self::Int16 | Self::Float16 | Self::Bfloat16 => 2,
            Self::Int32 | Self::Float32 => 4,
            Self::Int64 => 8,
        }
    }

    pub(crate) fn core(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::Uint8 => DType::U8,
            Self::Int8 => DType::I8,
            Self::Int16 => DType::I16,
            Self::Int32 => DType::I32,
            Self::Int64 => DType::I64,
            Self::Float16 => DType::F16,
            Self::Float32 => DType::F32,
            Self::Bfloat16 => DType::BF16,
            Self::Float8E4M3 => DType::F8E4M3,
            Self::Float8E5M2 => DType::F8E5M2,
        }
    }
}

/// A row-major tensor. Clones share their elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Array(pub(crate) Tensor);

impl Array {
    /// A float32 array. Fails unless there is one value for each place of `shape`.
    pub fn from_floats(shape: &[usize], values: Vec<f32>) -> Result<Self> {
        check_count(shape, values.len()).map(|()| Self(Tensor::floats(shape, values)))
    }

    /// An int64 array, which also serves for a narrower integer input or a bool one.
    pub fn from_ints(shape: &[usize], values: Vec<i64>) -> Result<Self> {
        check_count(shape, values.len()).map(|()| Self(Tensor::ints(shape, values)))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> ElementType {
        ElementType::of_core(self.0.dtype())
    }

    /// The elements of a float array.
    pub fn as_floats(&self) -> Option<&[f32]> {
        self.0.as_floats()
    }

    /// The elements of an integer array, or those of a bool one as 0 and 1.
    pub fn as_ints(&self) -> Option<&[i64]> {
        self.0.as_ints()
    }
}

fn check_count(shape: &[usize], count: usize) -> Result<()> {
    let size = shape.iter().try_fold(1usize, |size, &length| size.checked_mul(length));
    if size == Some(count) {
        Ok(())
    } else {
        Err(Error::new(format!("{count} values do not fill the shape {shape:?}")))
    }
}

/// The elements of `parts`, one part after another, as a tensor of this type and shape.
pub(crate) fn joined(dtype: DType, shape: &[usize], parts: &[Tensor]) -> Tensor {
    if let [whole] = parts {
        return whole.cast(dtype).reshape(shape);
    }
    let parts: Vec<_> = parts.iter().map(|part| part.cast(dtype)).collect();
    let whole = if dtype.is_float() {
        Tensor::floats(shape, parts.iter().filter_map(Tensor::as_floats).collect::<Vec<_>>().concat())
    } else {
        Tensor::ints(shape, parts.iter().filter_map(Tensor::as_ints).collect::<Vec<_>>().concat())
    };
    whole.cast(dtype)
}
