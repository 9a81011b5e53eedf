//! What each family of NPUs cannot run, as Vela 5.2 compiles TOSA.
//!
//! Vela itself splits batches, high ranks, long axes and dilations, so they are no limits here.

mod check;
mod excess;
mod hardware;
mod misfit;

pub(crate) use excess::Excess;
pub(crate) use hardware::*;
pub use misfit::{Misfit, misfits};
