//! Compiles PyTorch, ONNX and TFLite models to Arm TOSA 1.0, for Ethos-U NPUs and VGF.
//!
//! [`lower`] turns a `.pt2` of `torch.export.save`, an `.onnx` or a `.tflite` into a [`Program`], which can be saved, run, and
//! [`compare`]d with the float model. [`check`] is a dry run. The [`tosa`] crate reads, validates and executes the
//! graphs, and can be used alone.
//!
//! ```
//! use tosaic::{Array, Data, Options, Precision};
//!
//! let model = "examples/digits/model.pt2";
//! let mut options = Options::new("ethos-u55-128".parse()?);
//! options.quantize = Some(Precision::Int8);
//! options.calibration = Some(Data::open("examples/digits/calibration.npz")?);
//! let program = tosaic::lower(model, &options)?;
//! program.save(tempfile::tempdir()?.path().join("digits.tosa"))?;
//!
//! // An upright stroke, as the NPU would see it.
//! let pixels = (0..64).map(|pixel| f32::from(matches!(pixel % 8, 3 | 4))).collect();
//! let stroke = Data::from_samples([vec![Array::from_floats(&[1, 1, 8, 8], pixels)?]]);
//! let outputs = program.run(&stroke)?;
//! let scores = outputs[0].as_floats().ok_or("the scores are floats")?;
//! assert_eq!((0..10).max_by(|&a, &b| scores[a].total_cmp(&scores[b])), Some(1));
//!
//! let comparison = tosaic::compare(model, &program, &stroke)?;
//! assert_eq!(comparison.outputs[0].top1_agreement, Some(1.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "some helpers serve only the command line"))]

mod array;
mod assembly;
mod binary;
mod children;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod compare;
mod costs;
mod data;
mod deploy;
mod deployment;
mod engine;
mod error;
mod files;
mod interface;
mod json;
mod judge;
mod open;
mod options;
mod pipeline;
mod pixels;
mod plan;
mod program;
mod quantization;
mod score;
mod size;
mod split;
mod spot;
mod tally;
mod target;
mod units;

pub use array::{Array, ElementType};
pub use compare::{Comparison, LayerReport, compare};
pub use data::Data;
pub use deploy::{Estimate, LayerEstimate};
pub use deployment::Deployment;
pub use error::{Diagnostic, Error, ErrorKind};
pub use interface::{CpuLayer, Interface, Padding, Port, State};
pub use options::{Effort, Layout, NarrowFloat, Objective, Options, Precision};
pub use pipeline::{check, lower};
pub use pixels::Pixels;
pub use plan::{Plan, Settings};
pub use program::Program;
pub use score::OutputReport;
pub use target::Target;
pub use tosa;
