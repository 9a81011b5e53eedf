//! The table's rows, in a file for each family.

mod activation;
mod arithmetic;
mod attention;
mod convolution;
mod creation;
mod distance;
mod einsum;
mod extent;
mod fourier;
mod function;
mod gather;
mod grid_sample;
mod joining;
mod logic;
mod loss;
mod matrix;
mod normalization;
mod number;
mod ordering;
mod padding;
mod pooling;
mod quantized;
mod recurrent;
mod reduction;
mod resize;
mod routines;
mod scatter;
mod view;

pub(super) use self::routines::FOR_CPU;
use super::row::Row;

/// What the rows are written with.
mod prelude {
    pub(super) use graph::Comparison::*;
    pub(super) use graph::compose::*;
    pub(super) use graph::{BinaryOp, DType, Function, Op, Reduction, Span, Tensor, Val, Window, product};
    pub(super) use itertools::Itertools;

    pub(super) use crate::torch::args::Args;
    pub(super) use crate::torch::row::{Row, row, several};
    pub(super) use crate::torch::value::Value;
    pub(super) use crate::torch::{Result, refusals};
}

pub(super) const FAMILIES: &[(&str, &[Row])] = &[
    ("Arithmetic", arithmetic::ROWS),
    ("Functions", function::ROWS),
    ("Activations", activation::ROWS),
    ("Comparisons and logic", logic::ROWS),
    ("Matrix products", matrix::ROWS),
    ("Matrix products", einsum::ROWS),
    ("Convolutions", convolution::ROWS),
    ("Pools", pooling::ROWS),
    ("Resampling", resize::ROWS),
    ("Resampling", grid_sample::ROWS),
    ("Normalization", normalization::ROWS),
    ("Softmax and attention", attention::ROWS),
    ("Recurrent layers", recurrent::ROWS),
    ("Reductions", reduction::ROWS),
    ("Norms and distances", distance::ROWS),
    ("Fourier transforms and complex numbers", fourier::ROWS),
    ("Sorting and searching", ordering::ROWS),
    ("Losses", loss::ROWS),
    ("Views and copies", view::ROWS),
    ("Joining and rearranging", joining::ROWS),
    ("Padding", padding::ROWS),
    ("Indexing", gather::ROWS),
    ("Indexed writes", scatter::ROWS),
    ("New tensors", creation::ROWS),
    ("Numbers taken from tensors", number::ROWS),
    ("Quantization", quantized::ROWS),
];
