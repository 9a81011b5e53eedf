//! A lowered model against the float one: how far apart they are, and which layers are to blame.
//!
//! Each sample runs three times: through the lowered model; through the float one; and through the float one with
//! each layer's result replaced by the lowered model's. In that last run a layer gets exactly the inputs that it has
//! on the NPU, so whatever differs in its result is the error that it adds itself.

mod html;
mod layers;
mod measure;
mod source;
mod text;

use std::path::Path;

use serde::Serialize;

use crate::error::Result;
use crate::interface::LayerCycles;
use crate::score::OutputReport;
use crate::{Data, ElementType, Program, tally};

/// How a lowered model differs from the float one. Its `Display` is a table; the precision, as in `{:.10}`, limits the
/// number of layers.
///
/// Each SQNR is the float signal's power over the error's, in dB, and 200 where there is no error.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// How many samples were compared.
    pub samples: usize,
    /// In PyTorch's order.
    pub outputs: Vec<OutputReport>,
    /// Worst first, by the error that each adds itself.
    pub layers: Vec<LayerReport>,
    /// What was assumed, or could not be measured.
    pub notes: Vec<String>,
    #[serde(skip)]
    tables: Vec<Table>,
    #[serde(skip)]
    cycles: Option<LayerCycles>,
}

/// The error at one quantized or narrowed value.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LayerReport {
    /// The module path, or else the node's name.
    pub layer: String,
    /// The node's name in the exported graph.
    pub node: String,
    /// The operator, such as `aten.conv2d`; `input` for an input.
    pub operator: String,
    /// Where the operator takes several steps, this one, such as `softmax` in an attention.
    pub step: Option<String>,
    /// The layers that run as one with it, such as an activation.
    pub fused: Vec<String>,
    /// Its place along the network, from 0.
    pub position: usize,
    /// The type of its codes.
    pub dtype: ElementType,
    /// The lowest and highest real value that the codes stand for.
    pub range: [f64; 2],
    /// Of the error that this layer adds: its weights' rounding, its arithmetic, and its result's rounding and clipping.
    pub own_sqnr_db: f64,
    /// Of all error up to here.
    pub sqnr_db: f64,
    /// The share of float values that lie outside the range.
    pub clipped: f64,
    #[serde(skip)]
    histogram: tally::Histogram,
}

/// The entries of a TABLE operator.
#[derive(Clone, Debug)]
struct Table {
    layer: String,
    dtype: ElementType,
    entries: Vec<f64>,
}

/// Runs `data` through the exported `model` in float, and through `program`, which was lowered from it.
///
/// The outputs of a `.tflite` or a `.pte` are the simulated NPU's. Its layers are measured only if the `.tosa` that
/// it was compiled from is beside it, and gives the same outputs for `data`.
pub fn compare(model: impl AsRef<Path>, program: &Program, data: &Data) -> Result<Comparison> {
    measure::measure(model.as_ref(), program, data)
}
