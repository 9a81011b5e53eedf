//! The table of ONNX's operators, in a file for each family.

mod attention;
mod convolution;
mod creation;
mod detection;
mod fourier;
mod indexing;
mod movement;
mod normalization;
mod pointwise;
mod quantized;
mod recurrent;
mod reduction;
mod resize;

pub(super) use self::quantized::CODE_RANGE;
use crate::node::Table;

pub(crate) const TABLE: Table = Table(&[
    ("Arithmetic", pointwise::ARITHMETIC),
    ("Functions", pointwise::FUNCTIONS),
    ("Activations", pointwise::ACTIVATIONS),
    ("Comparisons and logic", pointwise::LOGIC),
    ("Matrix products and attention", attention::ROWS),
    ("Convolutions and pools", convolution::ROWS),
    ("Resampling", resize::ROWS),
    ("Fourier transforms", fourier::ROWS),
    ("Normalization", normalization::ROWS),
    ("Recurrent layers", recurrent::ROWS),
    ("Reductions", reduction::ROWS),
    ("Moving elements", movement::ROWS),
    ("Indexing", indexing::ROWS),
    ("Constants, shapes and casts", creation::ROWS),
    ("Quantization", quantized::ROWS),
    ("Detection, on the CPU", detection::ROWS),
]);
