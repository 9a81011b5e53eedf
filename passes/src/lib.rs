//! Graph rewrites, lowering to TOSA, and rewrites for each NPU's limits.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod emit;
mod fit;
mod lower;
mod recipes;
mod target;

pub use fit::{Misfit, misfits};
pub use lower::{Encoding, Lowered, lower};
pub use target::{Accelerator, Family, Target, TargetError};
