//! Names for values that outlive the passes, so that a stored plan or probe still finds its value in a later release.
//!
//! A key stands for the elements of one value of the imported graph, in whatever order they lie. A pass hands it to
//! the value that takes that one's place: a convolution that absorbs a batch norm gets the batch norm's key.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::{Graph, Key, Op, ValueId, ValueMap};

impl Graph {
    /// Gives a key to each value that is no constant. A layer's result has its node's name, such as `conv2d_3`, and
    /// a step on the way to it adds its operator and a count, as in `lstm#convolution5`.
    #[must_use]
    pub fn with_keys(mut self) -> Self {
        let computed = self.nodes().filter(|(_, node)| !matches!(node.op, Op::Constant(_)));
        let last: HashMap<_, _> = computed.clone().map(|(id, node)| (&node.origin.node, id)).collect();
        let within_layer =
            |&id: &ValueId| self.rearranged(id).filter(|&x| self[x].origin.node == self[id].origin.node);
        let results: HashSet<_> = last
            .into_values()
            .filter_map(|id| std::iter::successors(Some(id), within_layer).last())
            .collect();
        let mut names = Names::default();
        let key = |(id, node): (_, &crate::Node)| match results.contains(&id) {
            true => (id, names.unique(&node.origin.node, "")),
            false => (id, names.unique(&format!("{}#{}", node.origin.node, node.op.name()), "1")),
        };
        for (id, key) in computed.map(key).collect::<Vec<_>>() {
            self.nodes[id].key = Some(key);
        }
        Self { imported_keys: Arc::new(names.taken), ..self }
    }

    /// A key for every value. One that a pass made up is named after the value that it leads to, as in `gelu/map1`.
    pub fn keys(&self) -> ValueMap<Key> {
        let mut leads_to: ValueMap<_> = self.nodes().map(|(_, node)| &*node.origin.node).collect();
        for (id, node) in self.nodes().rev() {
            leads_to[id] = node.key.as_deref().unwrap_or(leads_to[id]);
            node.operands.iter().for_each(|&operand| leads_to[operand] = leads_to[id]);
        }
        let mut names = Names { taken: (*self.imported_keys).clone(), ..Names::default() };
        let mut made_up =
            |id: ValueId| names.unique(&format!("{}/{}", leads_to[id], self[id].op.name()), "1");
        self.nodes().map(|(id, node)| node.key.clone().unwrap_or_else(|| made_up(id))).collect()
    }

    /// Whether the key is this model's, even if the passes of this release keep no value for it.
    pub fn knows_key(&self, key: &str) -> bool {
        self.imported_keys.contains(key)
            || key.rsplit_once('/').is_some_and(|(end, _)| self.imported_keys.contains(end))
    }

    /// Hands a key to the value that computes the elements of `id`, unless all such values have one.
    pub(crate) fn inherit_key(&mut self, id: ValueId, key: &Key) {
        let alike = std::iter::successors(Some(id), |&id| self.rearranged(id));
        if let Some(heir) = alike.take_while(|&id| self[id].key.is_none()).last() {
            self.nodes[heir].key = Some(key.clone());
        }
    }

    /// The operand of a reshape or a permute.
    fn rearranged(&self, id: ValueId) -> Option<ValueId> {
        self[id].op.is_rearrangement().then(|| self[id].operands[0])
    }
}

#[derive(Default)]
struct Names {
    taken: HashSet<Key>,
    /// For each stem, the last count that was tried.
    counts: HashMap<String, usize>,
}

impl Names {
    /// `stem` followed by `first`, or else by the lowest count that makes a new name.
    fn unique(&mut self, stem: &str, first: &str) -> Key {
        let mut name = Key::from(format!("{stem}{first}"));
        while !self.taken.insert(name.clone()) {
            let count = self.counts.entry(stem.to_owned()).or_insert(1);
            *count += 1;
            name = format!("{stem}{count}").into();
        }
        name
    }
}
