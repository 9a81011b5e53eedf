//! Why an operator has no result.

use crate::{Cause, Diagnostic, TypeError};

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
    #[error("has not ended after {0} iterations")]
    Endless(usize),
    #[error("stops in its body: {} {}", .0.origin, .0.problem)]
    InLoop(Box<Diagnostic>),
}

impl EvalError {
    pub(super) fn cause(&self) -> Cause {
        match self {
            Self::Type(_) => Cause::Bug,
            Self::Unknown => Cause::Unsupported,
            Self::IndexOutOfRange { .. } | Self::DivisionByZero | Self::Endless(_) => Cause::BadInput,
            Self::InLoop(inner) => inner.cause,
        }
    }
}
