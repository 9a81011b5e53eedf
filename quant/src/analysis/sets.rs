//! Disjoint sets of values.

use graph::{Graph, ValueId, ValueMap};

pub(crate) struct DisjointSets {
    parents: ValueMap<ValueId>,
}

impl DisjointSets {
    pub(crate) fn new(graph: &Graph) -> Self {
        Self { parents: graph.nodes().map(|(id, _)| id).collect() }
    }

    /// The value that stands for the set.
    pub(crate) fn root(&mut self, mut id: ValueId) -> ValueId {
        while self.parents[id] != id {
            self.parents[id] = self.parents[self.parents[id]];
            id = self.parents[id];
        }
        id
    }

    /// The joined set keeps the root of the first.
    pub(crate) fn join(&mut self, first: ValueId, second: ValueId) {
        let (first, second) = (self.root(first), self.root(second));
        self.parents[second] = first;
    }
}
