//! Tensors as PyTorch stores them: a strided view of raw little-endian elements.

use std::io::{self, Read};
use std::ops::Range;

use float8::{F8E4M3, F8E5M2};
use graph::{Tensor, product};
use half::{bf16, f16};
use ndarray::{ArrayD, ArrayView, IxDyn, ShapeBuilder};

use super::ReadError;
use super::scalar_type::ScalarType;
use super::schema::{Recorded, TensorMeta};

pub(super) const MISFIT: &str = "it lacks the elements that a tensor's sizes and strides ask for";

/// Where a tensor's elements lie in a member of the archive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stored {
    pub(super) member: String,
    pub(super) dtype: ScalarType,
    pub(super) shape: Vec<usize>,
    pub(super) strides: Vec<usize>,
    pub(super) offset: usize,
}

impl Stored {
    pub(super) fn described(member: String, meta: &TensorMeta) -> Result<Self, ReadError> {
        let number = |recorded: &Recorded| {
            let number =
                if let Recorded::Int(number) = *recorded { usize::try_from(number).ok() } else { None };
            number.ok_or_else(|| ReadError::Damaged(format!("`{member}` has an impossible size")))
        };
        let shape = meta.sizes.iter().map(number).collect::<Result<_, _>>()?;
        let strides = meta.strides.iter().map(number).collect::<Result<_, _>>()?;
        Ok(Self { offset: number(&meta.storage_offset)?, member, dtype: meta.dtype, shape, strides })
    }

    /// The same memory, with a last axis for the two parts if it holds complex numbers.
    pub(super) fn in_reals(&self) -> Self {
        let Some(dtype) = self.dtype.part() else { return self.clone() };
        Self {
            member: self.member.clone(),
            dtype,
            shape: [&self.shape[..], &[2]].concat(),
            strides: self.strides.iter().map(|stride| stride.saturating_mul(2)).chain([1]).collect(),
            offset: self.offset.saturating_mul(2),
        }
    }

    pub(super) fn size(&self) -> usize {
        product(&self.shape)
    }

    /// The part of the member from the first element to the last. `None` if no member could be so long.
    pub(super) fn bytes(&self) -> Option<Range<usize>> {
        if self.size() == 0 {
            return Some(0..0);
        }
        let mut axes = self.shape.iter().zip(&self.strides);
        let last = axes.try_fold(self.offset, |at, (length, &stride)| {
            at.checked_add((length - 1).checked_mul(stride)?)
        })?;
        let end = last.checked_add(1)?.checked_mul(self.dtype.width())?;
        Some(self.offset * self.dtype.width()..end)
    }

    /// Decodes the tensor from its `length` own [`bytes`](Self::bytes).
    pub(super) fn read(&self, bytes: &mut dyn Read, length: usize) -> io::Result<Tensor> {
        let dtype = self.dtype.imported().map_err(io::Error::other)?;
        let floats = |array: ArrayD<f32>| Tensor::from_floats(dtype, array);
        let ints = |array: ArrayD<i64>| Tensor::from_ints(dtype, array);
        match self.dtype {
            ScalarType::FLOAT => self.decode(bytes, length, f32::from_le_bytes).map(floats),
            ScalarType::HALF => self.decode(bytes, length, |x| f16::from_le_bytes(x).to_f32()).map(floats),
            ScalarType::BFLOAT16 => {
                self.decode(bytes, length, |x| bf16::from_le_bytes(x).to_f32()).map(floats)
            }
            ScalarType::FLOAT8_E4M3FN => {
                self.decode(bytes, length, |[x]| F8E4M3::from_bits(x).to_f32()).map(floats)
            }
            ScalarType::FLOAT8_E5M2 => {
                self.decode(bytes, length, |[x]| F8E5M2::from_bits(x).to_f32()).map(floats)
            }
            ScalarType::DOUBLE => self.decode(bytes, length, |x| f64::from_le_bytes(x) as f32).map(floats),
            ScalarType::LONG => self.decode(bytes, length, i64::from_le_bytes).map(ints),
            ScalarType::INT => self.decode(bytes, length, |x| i32::from_le_bytes(x).into()).map(ints),
            ScalarType::SHORT => self.decode(bytes, length, |x| i16::from_le_bytes(x).into()).map(ints),
            // The three types of one byte, which `from_ints` tells apart.
            _ => self.decode(bytes, length, |[x]| x.into()).map(ints),
        }
    }

    fn decode<const WIDTH: usize, T: Copy>(
        &self,
        bytes: &mut dyn Read,
        length: usize,
        element: impl Fn([u8; WIDTH]) -> T,
    ) -> io::Result<ArrayD<T>> {
        let misfit = || io::Error::other(MISFIT);
        if self.size() == 0 {
            return ArrayD::from_shape_vec(IxDyn(&self.shape), Vec::new()).map_err(|_| misfit());
        }
        if self.strides.len() != self.shape.len()
            || self.strides.iter().any(|&stride| stride > isize::MAX as usize)
        {
            return Err(misfit());
        }
        let count = length / WIDTH;
        let mut elements = Vec::new();
        elements.try_reserve_exact(count)?;
        let mut block = vec![[0; WIDTH]; count.min(1 << 14)];
        while elements.len() < count {
            block.truncate(count - elements.len());
            bytes.read_exact(block.as_flattened_mut())?;
            elements.extend(block.iter().copied().map(&element));
        }

        let layout = IxDyn(&self.shape).strides(IxDyn(&self.strides));
        let view = ArrayView::from_shape(layout, &elements).map_err(|_| misfit())?;
        if view.is_standard_layout() && view.len() == count {
            return ArrayD::from_shape_vec(IxDyn(&self.shape), elements).map_err(|_| misfit());
        }
        Ok(view.as_standard_layout().into_owned())
    }
}
