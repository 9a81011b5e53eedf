//! The Rust types that store a tensor's elements.

use std::fmt;

use half::{bf16, f16};

use crate::DType;
use crate::rounding::{nearest_bf16, nearest_f16};

/// A tensor's elements, in the narrowest Rust type that holds its [`DType`].
#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    Bool(Vec<bool>),
    I8(Vec<i8>),
    I16(Vec<i16>),
    I32(Vec<i32>),
    I64(Vec<i64>),
    F16(Vec<f16>),
    Bf16(Vec<bf16>),
    F32(Vec<f32>),
}

/// Evaluates `$body` with `$values` bound to the typed vector inside a [`Data`].
macro_rules! with_values {
    ($data:expr, $values:ident => $body:expr) => {
        match $data {
            $crate::element::Data::Bool($values) => $body,
            $crate::element::Data::I8($values) => $body,
            $crate::element::Data::I16($values) => $body,
            $crate::element::Data::I32($values) => $body,
            $crate::element::Data::I64($values) => $body,
            $crate::element::Data::F16($values) => $body,
            $crate::element::Data::Bf16($values) => $body,
            $crate::element::Data::F32($values) => $body,
        }
    };
}

/// Evaluates `$body` with `$T` naming the Rust type that stores a [`DType`].
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T => $body;
            Bool: bool, Int4 | Int8: i8, Int16: i16, Int32: i32, Int48 | Shape: i64,
            Fp16 | Fp8E4M3 | Fp8E5M2: half::f16, Bf16: half::bf16, Fp32: f32)
    };
    ($dtype:expr, $T:ident => $body:expr; $($($variant:ident)|+: $element:ty),+) => {
        match $dtype {
            $($($crate::DType::$variant)|+ => {
                type $T = $element;
                $body
            })+
        }
    };
}

pub(crate) use {with_element, with_values};

/// The conversions behind [`Element`]. Other crates cannot name it, so they cannot add an element.
pub trait Stored: Copy + Default + PartialOrd + fmt::Display + Send + Sync + 'static {
    fn wrap(values: Vec<Self>) -> Data;
    fn peek(data: &Data) -> Option<&[Self]>;
    /// Keeps the low bits; a bool is true unless zero.
    fn from_int(value: i64) -> Self;
    /// Rounds to the nearest float, or towards zero to an integer.
    fn from_float(value: f64) -> Self;
    fn to_int(self) -> i64;
    fn to_float(self) -> f64;
}

/// A Rust type that stores elements: `bool`, `i8` (also for int4), `i16`, `i32`, `i64` (for int48),
/// [`f16`](struct@f16) (also for the 8-bit floats), [`bf16`] or `f32`.
pub trait Element: Stored {
    /// The type that a tensor of these elements has by default.
    const DTYPE: DType;
}

macro_rules! element {
    ($type:ty, $variant:ident, $dtype:ident) => {
        element!($type, $variant, $dtype, |v| v as $type, |v| v as $type, v as i64, v as f64);
    };
    ($type:ty, $variant:ident, $dtype:ident, |$v:ident| $from_int:expr, |$f:ident| $from_float:expr, $to_int:expr, $to_float:expr) => {
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl Stored for $type {
            fn wrap(values: Vec<Self>) -> Data {
                Data::$variant(values)
            }
            fn peek(data: &Data) -> Option<&[Self]> {
                if let Data::$variant(values) = data { Some(values) } else { None }
            }
            #[inline]
            fn from_int($v: i64) -> Self {
                $from_int
            }
            #[inline]
            fn from_float($f: f64) -> Self {
                $from_float
            }
            #[inline]
            fn to_int(self) -> i64 {
                let $v = self;
                $to_int
            }
            #[inline]
            fn to_float(self) -> f64 {
                let $v = self;
                $to_float
            }
        }
    };
}

element!(bool, Bool, Bool, |v| v != 0, |v| v != 0.0, i64::from(v), f64::from(v));
element!(i8, I8, Int8);
element!(i16, I16, Int16);
element!(i32, I32, Int32);
element!(i64, I64, Int48);
element!(f16, F16, Fp16, |v| nearest_f16(v as f64), |v| nearest_f16(v), v.to_f32() as i64, v.to_f64());
element!(bf16, Bf16, Bf16, |v| nearest_bf16(v as f64), |v| nearest_bf16(v), v.to_f32() as i64, v.to_f64());
element!(f32, F32, Fp32);
