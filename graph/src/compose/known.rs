//! Values that no input reaches, and so can be computed while importing.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::limits::MAX_TABLE;
use crate::{Op, Tensor, Val, ValueId, ValueMap};

#[derive(Default)]
pub struct Known(RefCell<ValueMap<bool>>);

impl Known {
    pub fn contains(&self, value: Val<'_>) -> bool {
        let (graph, mut known) = (value.builder().graph(), self.0.borrow_mut());
        for (_, node) in graph.nodes_from(known.ids().len()) {
            let is_source = matches!(node.op, Op::Input(_) | Op::Opaque(..));
            let is_known = !is_source && node.operands.iter().all(|&operand| known[operand]);
            known.push(is_known);
        }
        known[value.id()]
    }

    pub fn tensor(&self, value: Val<'_>) -> Option<Tensor> {
        if !self.contains(value) {
            return None;
        }
        let graph = value.builder().graph();
        let (mut needed, mut pending) = (BTreeSet::new(), vec![value.id()]);
        while let Some(id) = pending.pop() {
            if needed.insert(id) {
                pending.extend(&graph[id].operands);
            }
        }
        let mut tensors: HashMap<ValueId, Tensor> = HashMap::new();
        for id in needed {
            let tensor = match graph.constant(id) {
                Some(tensor) => tensor.clone(),
                None if graph[id].ty.size() > MAX_TABLE => return None,
                None => graph[id]
                    .op
                    .evaluate(&graph[id].operands.iter().map(|id| &tensors[id]).collect_vec())
                    .ok()?,
            };
            tensors.insert(id, tensor);
        }
        tensors.remove(&value.id())
    }
}
