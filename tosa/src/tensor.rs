//! Tensor values: constants, and what the executor takes and gives.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use half::{bf16, f16};
use rayon::prelude::*;

use crate::element::{Data, Stored, with_element, with_values};
use crate::{DType, Element, rounding};

/// A typed array in row-major order. Clones share their elements.
#[derive(Clone, PartialEq)]
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    data: Arc<Data>,
}

impl Tensor {
    /// Takes over `values`, whose Rust type gives the tensor's type.
    ///
    /// # Panics
    /// If `values` does not fill `shape`.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Self {
        Self::typed(T::DTYPE, shape, values)
    }

    pub(crate) fn typed<T: Element>(dtype: DType, shape: &[usize], values: Vec<T>) -> Self {
        assert_eq!(values.len(), element_count(shape), "the values must fill the shape {shape:?}");
        Self { dtype, shape: shape.to_vec(), data: Arc::new(T::wrap(values)) }
    }

    /// A tensor of any type, from integers.
    ///
    /// # Panics
    /// If a value is outside the range of `dtype`, or `values` does not fill `shape`.
    pub fn from_ints(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = i64>) -> Self {
        let Some(range) = dtype.range() else {
            return Self::rounded(dtype, shape, values.into_iter().map(|v| v as f64));
        };
        let values = values.into_iter().inspect(|v| assert!(range.contains(v), "{v} is not an {dtype}"));
        with_element!(dtype, T => Self::typed(dtype, shape, values.map(T::from_int).collect()))
    }

    /// A tensor of any type, from floats, each rounded once to the nearest value (ties to even).
    /// An integer type saturates, and takes NaN as zero. A float type overflows to infinity, or to NaN if it has none.
    ///
    /// # Panics
    /// If `values` does not fill `shape`.
    pub fn from_floats(dtype: DType, shape: &[usize], values: impl IntoIterator<Item = f64>) -> Self {
        let values = values.into_iter();
        match dtype.range().map(|range| range.into_inner()) {
            Some((min, max)) => {
                Self::from_ints(dtype, shape, values.map(|v| (v.round_ties_even() as i64).clamp(min, max)))
            }
            None => Self::rounded(dtype, shape, values),
        }
    }

    /// `dtype` is a float type.
    fn rounded(dtype: DType, shape: &[usize], values: impl Iterator<Item = f64>) -> Self {
        match dtype {
            DType::Fp8E4M3 => Self::typed(dtype, shape, values.map(rounding::nearest_e4m3).collect()),
            DType::Fp8E5M2 => Self::typed(dtype, shape, values.map(rounding::nearest_e5m2).collect()),
            _ => with_element!(dtype, T => Self::typed(dtype, shape, values.map(T::from_float).collect())),
        }
    }

    /// `value` everywhere, rounded as by [`Tensor::from_floats`]. A zero point has the shape `[1]`.
    pub fn filled(dtype: DType, shape: &[usize], value: f64) -> Self {
        Self::from_floats(dtype, shape, std::iter::repeat_n(value, element_count(shape)))
    }

    /// Reads TOSA's encoding: little-endian, int4 two to a byte, int48 in six bytes.
    /// `None` if `bytes` has another length than the type and shape call for.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Option<Self> {
        /// Most of the time goes into touching new memory, which all cores can do at once.
        fn decode<T: Send, const N: usize>(bytes: &[u8], element: impl Fn([u8; N]) -> T + Sync) -> Vec<T> {
            bytes.as_chunks().0.par_iter().with_min_len(1 << 15).map(|&chunk| element(chunk)).collect()
        }
        let count = element_count(shape);
        if bytes.len() != dtype.bytes(count) {
            return None;
        }
        let data = match dtype {
            DType::Bool => Data::Bool(decode(bytes, |[byte]| byte != 0)),
            DType::Int4 => {
                let nibbles = bytes.iter().flat_map(|&byte| [(byte << 4) as i8 >> 4, byte as i8 >> 4]);
                Data::I8(nibbles.take(count).collect())
            }
            DType::Int8 => Data::I8(decode(bytes, i8::from_le_bytes)),
            DType::Int16 => Data::I16(decode(bytes, i16::from_le_bytes)),
            DType::Int32 => Data::I32(decode(bytes, i32::from_le_bytes)),
            DType::Int48 => Data::I64(decode(bytes, |[a, b, c, d, e, f]| {
                i64::from_le_bytes([0, 0, a, b, c, d, e, f]) >> 16
            })),
            DType::Shape => Data::I64(decode(bytes, i64::from_le_bytes)),
            DType::Fp16 => Data::F16(decode(bytes, f16::from_le_bytes)),
            DType::Fp32 => Data::F32(decode(bytes, f32::from_le_bytes)),
            DType::Bf16 => Data::Bf16(decode(bytes, bf16::from_le_bytes)),
            DType::Fp8E4M3 => Data::F16(decode(bytes, rounding::decode_e4m3)),
            DType::Fp8E5M2 => Data::F16(decode(bytes, rounding::decode_e5m2)),
        };
        Some(Self { dtype, shape: shape.to_vec(), data: Arc::new(data) })
    }

    /// The encoding that [`Tensor::from_bytes`] reads; borrowed where memory already holds it.
    pub fn to_bytes(&self) -> Cow<'_, [u8]> {
        const { assert!(cfg!(target_endian = "little")) };
        match (&*self.data, self.dtype) {
            (Data::I8(values), DType::Int4) => {
                let pack = |pair: &[i8]| pair.iter().rev().fold(0, |byte, &v| byte << 4 | v as u8 & 0xf);
                values.chunks(2).map(pack).collect()
            }
            (Data::I64(values), DType::Int48) => {
                values.iter().flat_map(|v| v.to_le_bytes().into_iter().take(6)).collect()
            }
            (Data::F16(values), DType::Fp8E4M3) => {
                values.iter().copied().map(rounding::encode_e4m3).collect()
            }
            (Data::F16(values), DType::Fp8E5M2) => {
                values.iter().copied().map(rounding::encode_e5m2).collect()
            }
            (data, _) => Cow::Borrowed(with_values!(data, values => bytemuck::cast_slice(values))),
        }
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        element_count(&self.shape)
    }

    /// The elements in place, if `T` is the [`Element`] that stores this tensor's type.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        T::peek(&self.data)
    }

    /// The elements as integers. A float is cut towards zero.
    pub fn to_ints(&self) -> Vec<i64> {
        with_values!(&*self.data, values => values.iter().map(|v| v.to_int()).collect())
    }

    /// The elements as floats, which is exact for every element type.
    pub fn to_floats(&self) -> Vec<f64> {
        with_values!(&*self.data, values => values.iter().map(|v| Stored::to_float(*v)).collect())
    }

    /// The elements as another type, by CAST's rules: a float rounds to the nearest value and
    /// saturates, and an integer keeps its low bits.
    pub(crate) fn cast(&self, dtype: DType) -> Self {
        fn convert<A: Element, B: Element>(values: &[A]) -> Vec<B> {
            let one = |&value: &A| match (A::DTYPE.is_float(), B::DTYPE.is_float()) {
                (false, _) => B::from_int(value.to_int()),
                (true, false) => B::from_float(value.to_float().round_ties_even()),
                (true, true) => B::from_float(value.to_float()),
            };
            values.iter().map(one).collect()
        }
        if dtype == self.dtype {
            return self.clone();
        }
        if matches!(dtype, DType::Fp8E4M3 | DType::Fp8E5M2) {
            return Self::from_floats(dtype, &self.shape, self.to_floats());
        }
        with_values!(self.data(), values => {
            with_element!(dtype, T => Self::typed(dtype, &self.shape, convert::<_, T>(values)))
        })
    }

    pub(crate) fn data(&self) -> &Data {
        &self.data
    }

    /// The elements, where validation or a cast has settled their type.
    pub(crate) fn values<T: Element>(&self) -> &[T] {
        self.as_slice().expect("the tensor's type is known")
    }

    /// The same elements, shared, under another shape.
    ///
    /// # Panics
    /// If `shape` has another number of elements.
    #[must_use]
    pub fn reshape(&self, shape: &[usize]) -> Self {
        assert_eq!(self.count(), element_count(shape), "{:?} cannot become {shape:?}", self.shape);
        Self { shape: shape.to_vec(), ..self.clone() }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_SHOWN: usize = 64;
        write!(f, "{}{:?}", self.dtype, self.shape)?;
        with_values!(&*self.data, values => write!(f, " {:?}", &values[..values.len().min(MOST_SHOWN)]))?;
        f.write_str(if self.count() > MOST_SHOWN { "..." } else { "" })
    }
}

/// Saturates, so that a damaged file's shape is merely too large.
pub(crate) fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}
