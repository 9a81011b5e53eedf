//! Calibration, and the plan that says how each value of a graph is stored.
//!
//! `stages` runs the stages in order: `restructure`, `observe`, `transform`, `harm`, `balance`, `assign` and `weights`,
//! with `search` around the last four. The crate knows no target and no command line: it asks a [`Target`], and suggests a [`Remedy`].
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod analysis;
mod assign;
mod balance;
mod choice;
mod error;
mod figures;
mod files;
mod harm;
mod lint;
mod narrow;
mod observe;
mod options;
mod plan;
mod problem;
mod restructure;
mod search;
mod stages;
mod target;
#[cfg(test)]
mod tests;
mod transform;
mod weights;

pub use error::{Error, Finding, Remedy};
pub use figures::{Figure, Figures};
pub use files::{SavedPlan, Settings};
pub use narrow::narrow;
pub use observe::Samples;
pub use options::{Effort, Goal, Options};
pub use plan::{Plan, Precision, Quantization, Repr, Weights, WideGrid, Width};
pub use restructure::Restructuring;
pub use search::{Fitted, Judge, Raised, Refinement};
pub use stages::{Data, Decisions, Quantized, Quantizer};
pub use target::{Form, Support, Target, Use};
pub use transform::{Gains, Transforms};
