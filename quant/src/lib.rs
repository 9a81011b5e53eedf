//! Calibration, and the plan that says how each value of a graph is stored.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod bounds;
mod calibrate;
mod groups;
mod interval;
mod options;
mod peaks;
mod pins;
mod plan;
mod planner;
mod quantize;
mod ranges;
mod settings;
mod weights;

pub use calibrate::Samples;
pub use options::{Abilities, Effort, Options, Precision};
pub use plan::{Plan, Quantization, Repr, Weights, Width};
pub use quantize::{Error, Quantized, quantize, sketch};
pub use settings::Settings;
