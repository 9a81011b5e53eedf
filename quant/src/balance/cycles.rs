//! The target's estimates of cycles, each asked for once.

use std::cell::RefCell;
use std::collections::HashMap;

use graph::{Graph, Op, ValueId, ValueMap};

use crate::weights::Offer;
use crate::{Form, Target, Width};

/// A node, with the widths of its operands and of its result.
type Question = (ValueId, Vec<Width>, Width);

pub(crate) struct Cycles<'a> {
    graph: &'a Graph,
    target: &'a dyn Target,
    /// For each node, the first that does the same work, as in an earlier block of a deep model.
    twins: ValueMap<ValueId>,
    known: RefCell<HashMap<Question, u64>>,
}

impl<'a> Cycles<'a> {
    pub(crate) fn new(graph: &'a Graph, target: &'a dyn Target) -> Self {
        // An NPU may fuse a node into the one before it.
        let (mut firsts, readers) = (HashMap::new(), graph.readers());
        let mut twin = |id: ValueId, node: &graph::Node| {
            let operands: Vec<_> = node
                .operands
                .iter()
                .map(|&x| (&graph[x].ty, graph[x].op.name(), readers[x].len() == 1))
                .collect();
            *firsts.entry(format!("{:?} {operands:?}", node.op)).or_insert(id)
        };
        let is_plain = |node: &graph::Node| !node.operands.is_empty() && !matches!(node.op, Op::Loop(_));
        let twins =
            graph.nodes().map(|(id, node)| if is_plain(node) { twin(id, node) } else { id }).collect();
        Self { graph, target, twins, known: RefCell::default() }
    }

    /// `weights` is for a convolution with constant weights.
    pub(crate) fn of(&self, id: ValueId, operands: Vec<Width>, result: Width, weights: Option<Offer>) -> f64 {
        let ask = |operands: &[Width]| {
            let (weight_bits, is_sparse) =
                weights.map_or((8.0, false), |offer| (offer.bits, offer.is_sparse));
            self.target.cycles(self.graph, id, &Form { operands, result, weight_bits, is_sparse })
        };
        let cycles = match weights {
            _ if operands.is_empty() => 0,
            Some(_) => ask(&operands),
            None => {
                let mut known = self.known.borrow_mut();
                *known
                    .entry((self.twins[id], operands, result))
                    .or_insert_with_key(|(_, operands, _)| ask(operands))
            }
        };
        cycles as f64
    }
}
