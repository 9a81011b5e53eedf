//! Tensors of known values: weights, samples and the interpreter's results.

use ndarray::{ArcArray, ArrayD, IxDyn};

use crate::{DType, Type};

/// A row-major tensor. Clones share their elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    dtype: DType,
    elements: Elements,
}

/// Each element is stored in the widest type of its kind, with a value that the tensor's own type can hold.
#[derive(Clone, Debug, PartialEq)]
pub enum Elements {
    Float(ArcArray<f32, IxDyn>),
    /// Integers, and bools as 0 or 1.
    Int(ArcArray<i64, IxDyn>),
}

impl Tensor {
    /// Converts to `dtype` as PyTorch's casts do.
    pub fn from_floats(dtype: DType, array: impl Into<ArcArray<f32, IxDyn>>) -> Self {
        let array = row_major(array.into());
        let elements = match dtype {
            DType::F32 => Elements::Float(array),
            _ if dtype.is_float() => Elements::Float(array.mapv_into(|x| dtype.round(x))),
            DType::Bool => Elements::Int(array.mapv(|x| i64::from(x != 0.0)).into()),
            _ => Elements::Int(array.mapv(|x| dtype.wrap(x as i64)).into()),
        };
        Self { dtype, elements }
    }

    /// Converts to `dtype` as PyTorch's casts do.
    pub fn from_ints(dtype: DType, array: impl Into<ArcArray<i64, IxDyn>>) -> Self {
        let array = row_major(array.into());
        match dtype {
            _ if dtype.is_float() => Self::from_floats(dtype, array.mapv(|x| x as f32)),
            DType::I64 => Self { dtype, elements: Elements::Int(array) },
            _ => Self { dtype, elements: Elements::Int(array.mapv_into(|x| dtype.wrap(x))) },
        }
    }

    /// A float32 tensor. Panics unless there is one value for each element of `shape`.
    pub fn floats(shape: &[usize], values: Vec<f32>) -> Self {
        Self::from_floats(DType::F32, ArrayD::from_shape_vec(shape, values).expect("one value per element"))
    }

    /// An int64 tensor. Panics unless there is one value for each element of `shape`.
    pub fn ints(shape: &[usize], values: Vec<i64>) -> Self {
        Self::from_ints(DType::I64, ArrayD::from_shape_vec(shape, values).expect("one value per element"))
    }

    pub fn full(dtype: DType, shape: &[usize], value: f64) -> Self {
        if dtype.is_integer() {
            Self::from_ints(dtype, ArrayD::from_elem(shape, value as i64))
        } else {
            Self::from_floats(dtype, ArrayD::from_elem(shape, value as f32))
        }
    }

    #[must_use]
    pub fn cast(&self, dtype: DType) -> Self {
        match &self.elements {
            _ if dtype == self.dtype => self.clone(),
            Elements::Float(array) => Self::from_floats(dtype, array.clone()),
            Elements::Int(array) => Self::from_ints(dtype, array.clone()),
        }
    }

    /// Changes the elements of a float tensor, in place unless a clone shares them. Others stay as they are.
    #[must_use]
    pub fn map_floats(self, change: impl FnOnce(&mut [f32])) -> Self {
        let Elements::Float(mut array) = self.elements else { return self };
        change(array.as_slice_mut().expect("tensors are row-major"));
        Self::from_floats(self.dtype, array)
    }

    /// The same elements in another shape. Panics unless it has as many.
    #[must_use]
    pub fn reshape(&self, shape: &[usize]) -> Self {
        let why = "a reshape keeps the number of elements";
        let elements = match self.elements.clone() {
            Elements::Float(array) => Elements::Float(array.into_shape_with_order(shape).expect(why)),
            Elements::Int(array) => Elements::Int(array.into_shape_with_order(shape).expect(why)),
        };
        Self { dtype: self.dtype, elements }
    }

    /// The elements from the row-major place `first` on, as many as fill `shape`. Panics unless there are.
    #[must_use]
    pub fn part(&self, first: usize, shape: &[usize]) -> Self {
        let places = first..first + shape.iter().product::<usize>();
        let part = match self.as_floats() {
            Some(floats) => Self::floats(shape, floats[places].to_vec()),
            None => Self::ints(shape, self.as_ints().unwrap_or_default()[places].to_vec()),
        };
        Self { dtype: self.dtype, ..part }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        match &self.elements {
            Elements::Float(array) => array.shape(),
            Elements::Int(array) => array.shape(),
        }
    }

    pub fn ty(&self) -> Type {
        Type::new(self.dtype, self.shape())
    }

    pub fn elements(&self) -> &Elements {
        &self.elements
    }

    /// The elements of a float tensor.
    pub fn as_floats(&self) -> Option<&[f32]> {
        match &self.elements {
            Elements::Float(array) => array.as_slice(),
            Elements::Int(_) => None,
        }
    }

    /// The elements of an integer or bool tensor.
    pub fn as_ints(&self) -> Option<&[i64]> {
        match &self.elements {
            Elements::Float(_) => None,
            Elements::Int(array) => array.as_slice(),
        }
    }

    /// The elements in row-major order, whatever their type.
    pub fn values(&self) -> impl Iterator<Item = f64> + Clone + '_ {
        let floats = self.as_floats().unwrap_or_default().iter().map(|&x| f64::from(x));
        floats.chain(self.as_ints().unwrap_or_default().iter().map(|&x| x as f64))
    }

    /// The value that all elements share, if there is one.
    pub fn uniform(&self) -> Option<f64> {
        let first = self.values().next()?;
        self.values().all(|x| x.to_bits() == first.to_bits()).then_some(first)
    }
}

fn row_major<T: Clone>(array: ArcArray<T, IxDyn>) -> ArcArray<T, IxDyn> {
    if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned().into() }
}
