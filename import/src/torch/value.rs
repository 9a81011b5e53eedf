//! The values of a node's arguments, the Rust types that they are read as, and PyTorch's type promotion.

use graph::compose::{Known, filled};
use graph::{DType, Tensor, Val};

use crate::limits::MAX_ARGUMENT;

#[derive(Clone)]
pub(super) enum Value<'b> {
    None,
    Tensor(Val<'b>),
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The real and the imaginary part: two tensors, or two numbers.
    Complex(Box<[Value<'b>; 2]>),
    Text(String),
    List(Vec<Value<'b>>),
    Other,
}

impl<'b> Value<'b> {
    pub(super) fn tensors(&self) -> Vec<Val<'b>> {
        match self {
            Self::Tensor(tensor) => vec![*tensor],
            Self::List(items) => items.iter().flat_map(Self::tensors).collect(),
            Self::Complex(parts) => parts.iter().flat_map(Self::tensors).collect(),
            _ => Vec::new(),
        }
    }

    pub(super) fn complex_count(&self) -> usize {
        match self {
            Self::List(items) => items.iter().map(Self::complex_count).sum(),
            _ => matches!(self, Self::Complex(_)).into(),
        }
    }

    /// With each complex item replaced by the part that `choose` gives the place of.
    pub(super) fn with_parts(&self, choose: &impl Fn() -> u32) -> Self {
        match self {
            Self::List(items) => Self::List(items.iter().map(|item| item.with_parts(choose)).collect()),
            Self::Complex(parts) => parts[choose() as usize].clone(),
            _ => self.clone(),
        }
    }

    pub(super) fn real_part(&self) -> Self {
        self.with_parts(&|| 0)
    }

    pub(super) fn imaginary_part(&self) -> Self {
        match self {
            Self::List(items) => Self::List(items.iter().map(Self::imaginary_part).collect()),
            Self::Complex(parts) => parts[1].clone(),
            Self::Tensor(real) => Self::Tensor(filled(*real, &real.shape(), 0.0)),
            Self::Bool(_) | Self::Int(_) | Self::Float(_) => Self::Int(0),
            Self::None | Self::Text(_) | Self::Other => self.clone(),
        }
    }

    /// With a known tensor of one element taken as its number.
    fn number(&self, known: &Known) -> Option<Self> {
        let Self::Tensor(tensor) = *self else { return Some(self.clone()) };
        let tensor = known.tensor(tensor).filter(|_| tensor.size() == 1)?;
        tensor.as_ints().map(|ints| Self::Int(ints[0])).or_else(|| tensor.uniform().map(Self::Float))
    }

    /// How PyTorch promotes this operand: its priority, and its type.
    pub(super) fn promotion(&self) -> Option<(u8, DType)> {
        match self {
            Self::Tensor(tensor) => Some((tensor_priority(tensor.rank()), tensor.dtype())),
            Self::Bool(_) => Some((0, DType::Bool)),
            Self::Int(_) => Some((0, DType::I64)),
            Self::Float(_) => Some((0, DType::F32)),
            _ => None,
        }
    }

    /// Whether float16 would lose more of it than its usual rounding.
    pub(super) fn exceeds_half(&self) -> bool {
        let exceeds = |x: f64| x.is_finite() && x != 0.0 && !half::f16::from_f64(x).is_normal();
        match *self {
            Self::Tensor(tensor) => tensor.dtype() == DType::F32,
            Self::Int(number) => exceeds(number as f64),
            Self::Float(number) => exceeds(number),
            _ => false,
        }
    }

    /// Whether bfloat16 would change it. PyTorch does not round such an operand, and the type has few digits to spare.
    pub(super) fn exceeds_bfloat16(&self) -> bool {
        let exceeds = |x: f32| DType::BF16.round(x) != x;
        match *self {
            Self::Tensor(tensor) => matches!(tensor.dtype(), DType::F16 | DType::F32),
            Self::Int(number) => exceeds(number as f32),
            Self::Float(number) => exceeds(number as f32),
            _ => false,
        }
    }
}

/// A type that an argument can be read as.
pub(super) trait FromValue<'b>: Sized {
    fn from_value(value: &Value<'b>, known: &Known) -> Option<Self>;
}

impl<'b> FromValue<'b> for Value<'b> {
    fn from_value(value: &Value<'b>, _: &Known) -> Option<Self> {
        Some(value.clone())
    }
}

impl<'b> FromValue<'b> for Val<'b> {
    fn from_value(value: &Value<'b>, _: &Known) -> Option<Self> {
        if let Value::Tensor(tensor) = *value { Some(tensor) } else { None }
    }
}

impl FromValue<'_> for Tensor {
    fn from_value(value: &Value<'_>, known: &Known) -> Option<Self> {
        known.tensor(Val::from_value(value, known)?)
    }
}

impl FromValue<'_> for f64 {
    fn from_value(value: &Value<'_>, known: &Known) -> Option<Self> {
        match value.number(known)? {
            // Such as the least float64, which as a mask must not become -inf.
            Value::Float(number) if number.is_finite() => {
                Some(number.clamp(f32::MIN.into(), f32::MAX.into()))
            }
            Value::Float(number) => Some(number),
            other => i64::from_value(&other, known).map(|number| number as f64),
        }
    }
}

impl FromValue<'_> for i64 {
    fn from_value(value: &Value<'_>, known: &Known) -> Option<Self> {
        match value.number(known)? {
            Value::Int(number) => Some(number),
            Value::Bool(truth) => Some(truth.into()),
            _ => None,
        }
    }
}

impl FromValue<'_> for usize {
    fn from_value(value: &Value<'_>, known: &Known) -> Option<Self> {
        i64::from_value(value, known)?.try_into().ok().filter(|&size| size <= MAX_ARGUMENT)
    }
}

impl FromValue<'_> for bool {
    fn from_value(value: &Value<'_>, known: &Known) -> Option<Self> {
        i64::from_value(value, known).map(|number| number != 0)
    }
}

impl FromValue<'_> for String {
    fn from_value(value: &Value<'_>, _: &Known) -> Option<Self> {
        if let Value::Text(text) = value { Some(text.clone()) } else { None }
    }
}

impl<'b, T: FromValue<'b>> FromValue<'b> for Option<T> {
    fn from_value(value: &Value<'b>, known: &Known) -> Option<Self> {
        if let Value::None = value { Some(None) } else { T::from_value(value, known).map(Some) }
    }
}

/// A lone item counts as a list of one.
impl<'b, T: FromValue<'b>> FromValue<'b> for Vec<T> {
    fn from_value(value: &Value<'b>, known: &Known) -> Option<Self> {
        let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
        items.iter().map(|item| T::from_value(item, known)).collect()
    }
}

pub(super) fn tensor_priority(rank: usize) -> u8 {
    1 + u8::from(rank > 0)
}

/// An operand of lower priority (a number, then a tensor of rank 0) counts only if it is of a higher kind.
pub(super) fn promote(a: (u8, DType), b: (u8, DType)) -> DType {
    use DType::*;
    let kind = |dtype: DType| (dtype.is_float(), dtype != Bool);
    let width = |dtype| {
        [Bool, U8, I8, I16, I32, I64, F8E4M3, F8E5M2, F16, BF16, F32].iter().position(|&other| other == dtype)
    };
    match (a, b) {
        ((p, U8), (q, I8)) | ((p, I8), (q, U8)) if p == q => I16,
        ((p, F16), (q, BF16)) | ((p, BF16), (q, F16)) if p == q => F32,
        _ => std::cmp::max_by_key(a, b, |&(priority, dtype)| (kind(dtype), priority, width(dtype))).1,
    }
}
