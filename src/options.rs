//! What to compile a model for, and how.

use serde::{Deserialize, Serialize};

use crate::{Data, Layout, Target};

/// How to lower a model. Start from [`Options::new`], and set the fields that differ.
// The fields that shape the core graph are recorded in `OUT.io.json`, so that `compare` can build it again. A new one
// needs `#[serde(default)]`, for the files that lack it, or else `#[serde(skip)]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Options {
    /// What the model is compiled for.
    pub target: Target,
    /// Shapes, by input name, for a model exported with dynamic sizes. Other sizes are the example's.
    #[serde(default)]
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The order of the axes of image inputs and outputs.
    #[serde(default)]
    pub io_layout: Layout,
    /// Quantize a float model to this type of activation. A model that arrives quantized needs none.
    #[serde(default)]
    pub quantize: Option<Precision>,
    /// Typical inputs, from which the quantizer learns each value's range.
    #[serde(skip)]
    pub calibration: Option<Data>,
}

impl Options {
    /// Lowers the model as it is, with PyTorch's layout.
    pub fn new(target: Target) -> Self {
        Self { target, shapes: Vec::new(), io_layout: Layout::default(), quantize: None, calibration: None }
    }
}

/// The type of a quantized model's activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(ascii_case_insensitive)]
#[non_exhaustive]
pub enum Precision {
    /// The fastest.
    Int8,
    /// Finer, at about twice the cycles.
    Int16,
}
