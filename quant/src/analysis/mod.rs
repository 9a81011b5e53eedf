//! What the quantizer reads off the graph's structure, without any data.

mod groups;
mod landmarks;
mod sets;
mod whole;
mod wide;

pub(crate) use groups::{Groups, Role};
pub(crate) use sets::DisjointSets;
pub(crate) use whole::{Demand, Whole, whole_values};

pub(crate) use self::landmarks::{Landmarks, fills};
pub(crate) use self::wide::{WideValues, has_logarithm, is_square};

/// Whether a model is like a transformer. Norms magnify quiet rows, and such models grow outliers.
pub(crate) fn has_norms_or_attention(graph: &graph::Graph) -> bool {
    graph.nodes().any(|(_, node)| matches!(node.op, graph::Op::Normalize { .. } | graph::Op::MatMul))
}
