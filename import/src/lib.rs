//! A model's file in, a core graph out. Each format has a module, and they share [`graph::compose`].
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod torch;

use graph::{CpuChoice, Graph, Revision, Tensor};
pub use torch::{ReadError, Row, import, rows};

#[derive(Clone, Debug, Default)]
pub struct ImportOptions {
    /// Shapes, by input name, for a model exported with dynamic sizes. Other sizes are the example's.
    pub shapes: Vec<(String, Vec<usize>)>,
    pub revision: Revision,
    pub cpu: CpuChoice,
}

#[derive(Clone, Debug)]
pub struct Imported {
    /// Each layer that cannot be imported, and that an output needs, is an `Op::Opaque`. Those that only
    /// inherit a refusal repeat its diagnostic.
    pub graph: Graph,
    /// What the user should know about how the model was read.
    pub notes: Vec<String>,
    /// The inputs that the model was exported with, if the archive has them and they fit the graph.
    pub examples: Option<Vec<Tensor>>,
}
