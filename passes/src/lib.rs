//! Graph rewrites, lowering to TOSA, and rewrites for each NPU's limits.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod emit;
mod expand;
mod fit;
mod layout;
mod lower;
mod patterns;
mod pipeline;
mod ports;

mod recipes;
mod rules;
mod simplify;
mod tables;
mod target;
#[cfg(test)]
mod testing;

pub use fit::{Misfit, misfits};
pub use layout::IoLayout;
pub use lower::{Encoding, Lowered, lower};
pub use pipeline::{Optimized, PassError, Pipeline};
pub use ports::{Cut, CutError, Normalisation, PixelError, cut, suggest_cuts};
pub use target::{Accelerator, Family, Target, TargetError};
