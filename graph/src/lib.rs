//! What a model computes: the core IR, what can be known of it, and its float interpreter.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod analysis;
mod build;
pub mod compose;
mod cpu;
mod diagnostic;
mod interpret;
mod ir;
mod keys;
pub mod npz;
mod revision;
mod scalar;
mod tensor;
mod text;
mod trace;
mod types;

pub use analysis::{Interval, OutputKind, before_jumps, bound, bounds, downstream, masks, upstream};
pub use build::{Builder, Operand, Val};
pub use cpu::CpuChoice;
pub use diagnostic::{Cause, Diagnostic, Origin, Source};
pub use interpret::{EvalError, Gradients, Interpreter};
pub use ir::{
    Alignment, EmptyRow, Fourier, Graph, Interpolation, Key, Length, Loop, Node, Op, PoolKind, Port,
    Reduction, Routine, Sampling, Span, State, Tap, TypeError, ValueId, ValueMap, VerifyError, Window,
};
pub use revision::Revision;
pub use scalar::{BinaryOp, Chain, Comparison, Function, Grid, Power, Step};
pub use tensor::{Elements, Tensor};
pub use text::ParseError;
pub use trace::{Stage, Trace};
pub use types::{DType, Type, inverse, nonzero_size, permuted, product};
