//! What ONNX and TFLite have in common: a node has inputs by position and attributes by name, and a row builds it.

mod args;
mod attribute;
pub(crate) mod refusals;
mod row;
pub(crate) mod steps;

pub(crate) use args::Args;
pub(crate) use attribute::Attribute;
pub(crate) use row::{Row, Table, row, several};

/// The error says why a node cannot be imported.
pub(crate) type Result<T, E = graph::Diagnostic> = std::result::Result<T, E>;

/// What the rows are written with.
pub(crate) mod prelude {
    pub(crate) use graph::Comparison::*;
    pub(crate) use graph::compose::*;
    pub(crate) use graph::{BinaryOp, DType, Function, Op, Reduction, Span, Tensor, Val, Window, product};
    pub(crate) use itertools::Itertools;

    pub(crate) use super::steps::*;
    pub(crate) use super::{Args, Result, Row, refusals, row, several};
}
