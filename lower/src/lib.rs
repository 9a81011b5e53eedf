//! From the core IR and a plan to TOSA.
//!
//! `walk` takes each node to its function in `ops`, which is written with the recipes of `float` and `fixed`.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod cost;
mod fixed;
mod float;
mod loops;
mod magnitude;
mod ops;
mod reductions;
mod support;
mod target;
#[cfg(test)]
mod tests;
mod value;
mod walk;

pub use fixed::fit_pieces;
pub use ops::Encoding;
pub use target::{Target, TargetError};
pub use walk::{Lowered, lower};
