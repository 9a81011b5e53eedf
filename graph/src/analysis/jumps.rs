//! Where the last digit of a value decides a result.

use crate::{Graph, Op, ValueMap};

impl Op {
    /// Whether it compares its operands, or rounds them to whole numbers.
    pub fn jumps(&self) -> bool {
        match self {
            Self::Map(function) => function.jumps(),
            Self::Binary(op) => op.jumps(),
            Self::Compare(_) => true,
            Self::Cast(dtype) => !dtype.is_float(),
            _ => false,
        }
    }
}

/// The values whose elements reach an operator that jumps, each by itself: through pointwise operators, or moved.
pub fn before_jumps(graph: &Graph) -> ValueMap<bool> {
    let mut reached = graph.table(false);
    for (id, node) in graph.nodes().rev() {
        if node.op.jumps() || reached[id] && node.op.is_pointwise() {
            node.operands.iter().for_each(|&operand| reached[operand] = true);
        } else if reached[id] {
            node.carried().into_iter().for_each(|operand| reached[operand] = true);
        }
    }
    reached
}
