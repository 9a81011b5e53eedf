//! PyTorch's element types.

use graph::DType;
use serde::Deserialize;

/// An element type, by its number in the export schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct ScalarType(i64);

impl ScalarType {
    pub(super) const BYTE: Self = Self(1);
    pub(super) const CHAR: Self = Self(2);
    pub(super) const SHORT: Self = Self(3);
    pub(super) const INT: Self = Self(4);
    pub(super) const LONG: Self = Self(5);
    pub(super) const HALF: Self = Self(6);
    pub(super) const FLOAT: Self = Self(7);
    pub(super) const DOUBLE: Self = Self(8);
    const COMPLEX_FLOAT: Self = Self(10);
    const COMPLEX_DOUBLE: Self = Self(11);
    pub(super) const BOOL: Self = Self(12);
    pub(super) const BFLOAT16: Self = Self(13);
    pub(super) const FLOAT8_E4M3FN: Self = Self(29);
    pub(super) const FLOAT8_E5M2: Self = Self(30);

    /// The type of a storage class of `torch`, such as `FloatStorage`.
    pub(super) fn of_storage(class: &str) -> Option<Self> {
        Some(match class.strip_suffix("Storage")? {
            "Byte" => Self::BYTE,
            "Char" => Self::CHAR,
            "Short" => Self::SHORT,
            "Int" => Self::INT,
            "Long" => Self::LONG,
            "Half" => Self::HALF,
            "Float" => Self::FLOAT,
            "Double" => Self::DOUBLE,
            "ComplexFloat" => Self::COMPLEX_FLOAT,
            "ComplexDouble" => Self::COMPLEX_DOUBLE,
            "Bool" => Self::BOOL,
            "BFloat16" => Self::BFLOAT16,
            _ => return None,
        })
    }

    /// The type of each part, if this one is complex.
    pub(crate) fn part(self) -> Option<Self> {
        match self {
            Self::COMPLEX_FLOAT => Some(Self::FLOAT),
            Self::COMPLEX_DOUBLE => Some(Self::DOUBLE),
            _ => None,
        }
    }

    /// The type that stands for this one in the core IR, or else the name of its kind.
    pub(crate) fn imported(self) -> Result<DType, &'static str> {
        match self.part().unwrap_or(self) {
            Self::BYTE => Ok(DType::U8),
            Self::CHAR => Ok(DType::I8),
            Self::SHORT => Ok(DType::I16),
            Self::INT => Ok(DType::I32),
            Self::LONG => Ok(DType::I64),
            Self::HALF => Ok(DType::F16),
            Self::FLOAT | Self::DOUBLE => Ok(DType::F32),
            Self::BFLOAT16 => Ok(DType::BF16),
            Self::FLOAT8_E4M3FN => Ok(DType::F8E4M3),
            Self::FLOAT8_E5M2 => Ok(DType::F8E5M2),
            Self::BOOL => Ok(DType::Bool),
            Self(9) => Err("complex32"),
            Self(31..=33) => Err("float8"),
            Self(28 | 34 | 35) => Err("wide unsigned"),
            Self(_) => Err("unknown"),
        }
    }

    /// As [`Self::imported`], for a target that has only these narrow floats.
    pub(crate) fn among(self, narrow_floats: &[DType]) -> Result<DType, &'static str> {
        match self.imported()? {
            dtype if narrow_floats.contains(&dtype) => Ok(dtype),
            DType::BF16 => Ok(DType::F32),
            DType::F8E4M3 => Err("float8_e4m3fn"),
            DType::F8E5M2 => Err("float8_e5m2"),
            dtype => Ok(dtype),
        }
    }

    /// The bytes of one element, for the types that are imported.
    pub(super) fn width(self) -> usize {
        match self {
            Self::LONG | Self::DOUBLE => 8,
            Self::INT | Self::FLOAT => 4,
            Self::SHORT | Self::HALF | Self::BFLOAT16 => 2,
            _ => 1,
        }
    }

    /// The name of a float type that is imported as float32 without being it.
    pub(crate) fn replaced(self, narrow_floats: &[DType]) -> Option<&'static str> {
        match self.part().unwrap_or(self) {
            Self::DOUBLE => Some("float64"),
            Self::BFLOAT16 if !narrow_floats.contains(&DType::BF16) => Some("bfloat16"),
            _ => None,
        }
    }
}
