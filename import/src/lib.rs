//! A model's file in, a core graph out. Each format has a module, and they share [`graph::compose`].
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod element;
mod error;
mod identify;
mod inputs;
mod limits;
mod node;
mod onnx;
mod refusal;
#[cfg(test)]
mod tests;
mod tflite;
mod torch;

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

pub use error::ReadError;
use graph::{Graph, Tensor};
pub use identify::Format;
pub use inputs::ImportOptions;
pub use tflite::schema as tflite_schema;
pub use torch::{Row, rows};

#[derive(Clone, Debug)]
pub struct Imported {
    /// Each layer that cannot be imported, and that an output needs, is an `Op::Opaque`. Those that only
    /// inherit a refusal repeat its diagnostic.
    pub graph: Graph,
    /// What the user should know about how the model was read.
    pub notes: Vec<String>,
    /// The inputs that the model was exported with, if the file has them and they fit the graph.
    pub examples: Option<Vec<Tensor>>,
}

/// Imports a model of any format. The error does not name the file.
pub fn import(path: impl AsRef<Path>, options: &ImportOptions) -> Result<Imported, ReadError> {
    let path = path.as_ref();
    match Format::of(path)? {
        Format::Torch => torch::import_from(BufReader::new(File::open(path)?), options),
        Format::Onnx => onnx::import(fs::read(path)?, path.parent().unwrap_or(path), options),
        Format::Tflite => tflite::import(&fs::read(path)?, options),
    }
}

/// A row of a format's table of operators.
pub struct Listed {
    pub family: &'static str,
    /// What its fixture is called.
    pub name: &'static str,
    pub names: Vec<&'static str>,
}

pub fn operators(format: Format) -> Vec<Listed> {
    let listed = |table: &node::Table| {
        table.rows().map(|(family, row)| Listed { family, name: row.name, names: vec![row.name] }).collect()
    };
    match format {
        Format::Torch => rows()
            .map(|(family, row)| Listed { family, name: row.name(), names: row.names().collect() })
            .collect(),
        Format::Onnx => listed(&onnx::TABLE),
        Format::Tflite => listed(&tflite::TABLE),
    }
}
