//! Calibration, and the plan that says how each value of a graph is stored.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod plan;

pub use plan::{Plan, Quantization, Repr, Weights, Width};
