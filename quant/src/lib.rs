//! Calibration, and the plan that says how each value of a graph is stored.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod bounds;
mod calibrate;
mod check;
mod equalize;
mod forest;
mod groups;
mod growth;
mod interval;
mod needs;
mod options;
mod peaks;
mod pins;
mod plan;
mod planner;
mod precision;
mod quantize;
mod raise;
mod ranges;
mod saved;
mod settings;
mod simulate;
#[cfg(test)]
mod tests;
mod weights;
mod whole;

pub use calibrate::{Samples, Witness};
pub use equalize::Gains;
pub use options::{Abilities, Effort, Options, Precision};
pub use plan::{Plan, Quantization, Repr, Weights, Width};
pub use quantize::{Error, Quantized, quantize, replay, sketch};
pub use raise::Raised;
pub use saved::SavedPlan;
pub use settings::Settings;
