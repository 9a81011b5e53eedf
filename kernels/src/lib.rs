//! The loops that calibration spends its time in, each compiled for the CPU's vector instructions.
//!
//! They have a crate of their own so that a debug build can optimise them alone. This crate is a part of tosaic,
//! and its interface follows tosaic's needs.

mod dispatch;
mod elementwise;
mod feedback;
mod product;
mod rotation;
#[cfg(test)]
mod tests;
mod winograd;

pub use elementwise::{RoundingErrors, clamp, fold_extremes};
pub use feedback::{Feedback, Rounding, gram};
pub use product::{Panels, Patches};
pub use rotation::Rotation;
pub use winograd::Winograd;
