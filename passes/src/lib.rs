//! Graph rewrites, lowering to TOSA, and rewrites for each NPU's limits.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod emit;
mod expand;
mod fit;
mod layout;
mod lower;
mod ports;
mod reach;
mod recipes;
mod rules;
mod simplify;
mod tables;
mod target;
#[cfg(test)]
mod testing;

pub use expand::expand;
pub use fit::{Misfit, misfits};
pub use layout::{IoLayout, lay_out};
pub use lower::{Encoding, Lowered, lower};
pub use ports::{Cut, CutError, Normalisation, PixelError, cut, suggest_cuts};
pub use simplify::{fold, simplify, tidy};
pub use tables::fuse_tables;
pub use target::{Accelerator, Family, Target, TargetError};
