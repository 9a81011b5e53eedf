//! What a PyTorch model computes: the importer, the core IR and its float interpreter.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod build;
mod diagnostic;
mod import;
mod interpret;
mod ir;
pub mod npz;
mod pt2;
mod scalar;
mod tensor;

pub use build::{Builder, Operand, Val};
pub use diagnostic::{Diagnostic, Origin, Source};
pub use import::{ImportOptions, Imported, Row, import, rows};
pub use interpret::{EvalError, Interpreter};
pub use ir::{
    Alignment, DType, EmptyRow, Graph, Grid, Interpolation, Node, Op, ParseError, PoolKind, Port, Reduction,
    Sampling, Span, State, Tap, Type, TypeError, ValueId, ValueMap, VerifyError, Window,
};
pub use pt2::ReadError;
pub use scalar::{BinaryOp, Chain, Comparison, Function, Step};
pub use tensor::{Elements, Tensor};
