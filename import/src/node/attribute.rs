//! The value of an attribute, or of an input that is known, and the types that a row reads it as.

use graph::Tensor;

use crate::limits::MAX_ARGUMENT;

#[derive(Clone)]
pub(crate) enum Attribute {
    Numbers(Tensor),
    Texts(Vec<String>),
    /// Of a kind that no row reads.
    Other,
}

impl Attribute {
    pub(crate) fn int(number: i64) -> Self {
        Self::Numbers(Tensor::ints(&[], vec![number]))
    }

    pub(crate) fn float(number: f32) -> Self {
        Self::Numbers(Tensor::floats(&[], vec![number]))
    }

    pub(crate) fn ints(numbers: Vec<i64>) -> Self {
        Self::Numbers(Tensor::ints(&[numbers.len()], numbers))
    }
}

pub(crate) trait FromAttribute: Sized {
    fn from_attribute(attribute: &Attribute) -> Option<Self>;
}

impl FromAttribute for Tensor {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        if let Attribute::Numbers(tensor) = attribute { Some(tensor.clone()) } else { None }
    }
}

impl FromAttribute for Vec<String> {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        if let Attribute::Texts(texts) = attribute { Some(texts.clone()) } else { None }
    }
}

impl FromAttribute for Vec<f64> {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        Some(Tensor::from_attribute(attribute)?.values().collect())
    }
}

impl FromAttribute for Vec<i64> {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        Some(Tensor::from_attribute(attribute)?.as_ints()?.to_vec())
    }
}

impl FromAttribute for Vec<usize> {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        let size = |number: i64| number.try_into().ok().filter(|&size| size <= MAX_ARGUMENT);
        Vec::from_attribute(attribute)?.into_iter().map(size).collect()
    }
}

impl FromAttribute for bool {
    fn from_attribute(attribute: &Attribute) -> Option<Self> {
        i64::from_attribute(attribute).map(|number| number != 0)
    }
}

/// A lone item is a list of one.
macro_rules! lone {
    ($($item:ty),*) => {$(
        impl FromAttribute for $item {
            fn from_attribute(attribute: &Attribute) -> Option<Self> {
                let [item] = Vec::<$item>::from_attribute(attribute)?.try_into().ok()?;
                Some(item)
            }
        }
    )*};
}

lone!(f64, i64, usize, String);
