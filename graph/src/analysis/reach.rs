//! What depends on what.

use crate::{Graph, Node, ValueId, ValueMap};

/// The values that `is_source` accepts, and all that depend on one.
pub fn downstream(graph: &Graph, is_source: impl Fn(ValueId, &Node) -> bool) -> ValueMap<bool> {
    let mut reached = ValueMap::default();
    for (id, node) in graph.nodes() {
        reached.push(is_source(id, node) || node.operands.iter().any(|&operand| reached[operand]));
    }
    reached
}

/// The values that `is_sink` accepts, and all that one depends on.
pub fn upstream(graph: &Graph, is_sink: impl Fn(ValueId, &Node) -> bool) -> ValueMap<bool> {
    let mut reached = graph.table(false);
    for (id, node) in graph.nodes().rev() {
        reached[id] |= is_sink(id, node);
        if reached[id] {
            node.operands.iter().for_each(|&operand| reached[operand] = true);
        }
    }
    reached
}
