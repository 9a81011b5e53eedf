//! Why an operator has no result.

use crate::{Cause, TypeError};

/// Each message continues a sentence that the layer's name begins.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EvalError {
    #[error("is ill-typed: {0}")]
    Type(#[from] TypeError),
    #[error("has no known value")]
    Unknown,
    #[error("uses index {index} on an axis of length {length}")]
    IndexOutOfRange { index: i64, length: usize },
    #[error("divides an integer by zero")]
    DivisionByZero,
}

impl EvalError {
    pub(super) fn cause(&self) -> Cause {
        match self {
            Self::Type(_) => Cause::Bug,
            Self::Unknown => Cause::Unsupported,
            Self::IndexOutOfRange { .. } | Self::DivisionByZero => Cause::BadInput,
        }
    }
}
