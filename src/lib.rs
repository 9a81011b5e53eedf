//! Compiles PyTorch models to Arm TOSA 1.0, for Ethos-U NPUs and VGF.

#![warn(missing_docs)]

mod array;
#[doc(hidden)]
pub mod cli;
mod compare;
mod data;
mod deploy;
mod error;
mod files;
mod interface;
mod json;
mod options;
mod pipeline;
mod pixels;
mod program;
mod quantization;
mod target;

pub use array::{Array, ElementType};
pub use compare::{Comparison, LayerReport, OutputReport, compare};
pub use data::Data;
pub use deploy::{Deployment, Estimate, LayerEstimate};
pub use error::{Diagnostic, Error};
pub use interface::{Interface, Layout, Port, State};
pub use options::{Effort, Options, Precision};
pub use pipeline::{check, lower};
pub use pixels::Pixels;
pub use program::Program;
pub use quantization::{Plan, Settings};
pub use target::Target;
pub use tosa;
