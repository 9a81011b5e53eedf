//! The two kinds of element that a tensor stores.

use ndarray::ArrayD;

use crate::{Tensor, Type};

/// One of the two types that tensors store their elements in.
pub(super) trait Element: Copy + PartialOrd {
    /// The tensor's elements, which the typing rules have shown to be of this kind.
    fn data(tensor: &Tensor) -> &[Self];

    fn tensor(ty: &Type, values: Vec<Self>) -> Tensor;

    fn plus(self, other: Self) -> Self;
}

fn shaped<T>(ty: &Type, values: Vec<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(&ty.shape[..], values).expect("an operator makes each element of its result")
}

impl Element for f32 {
    fn data(tensor: &Tensor) -> &[Self] {
        tensor.as_floats().expect("a float operand")
    }

    fn tensor(ty: &Type, values: Vec<Self>) -> Tensor {
        Tensor::from_floats(ty.dtype, shaped(ty, values))
    }

    fn plus(self, other: Self) -> Self {
        self + other
    }
}

impl Element for i64 {
    fn data(tensor: &Tensor) -> &[Self] {
        tensor.as_ints().expect("an integer or bool operand")
    }

    fn tensor(ty: &Type, values: Vec<Self>) -> Tensor {
        Tensor::from_ints(ty.dtype, shaped(ty, values))
    }

    fn plus(self, other: Self) -> Self {
        self.wrapping_add(other)
    }
}
