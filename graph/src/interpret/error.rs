//! Why an operator has no result.

use crate::TypeError;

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
