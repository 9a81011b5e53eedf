//! The forms that Vela accepts, and compiles to other numbers.

pub(crate) mod hazards;
pub(crate) mod views;
