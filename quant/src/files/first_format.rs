//! How plans of format 1 name values: by counting what the passes left, where later formats use keys.

use std::collections::BTreeMap;

use graph::{Graph, ValueMap};

use crate::analysis::Groups;

/// A float value's name: its exported node's if it is that node's last, else with its operator and a count.
pub(super) fn names(graph: &Graph, groups: &Groups) -> ValueMap<Option<String>> {
    let mut names = graph.table(None);
    let mut seen = BTreeMap::<_, usize>::new();
    for (id, node) in graph.nodes().rev().filter(|&(id, _)| groups.roles[id].is_computed_float()) {
        let exported = &*node.origin.node;
        let operator = if seen.contains_key(&(exported, "")) { node.op.name() } else { "" };
        let count = seen.entry((exported, operator)).or_default();
        *count += 1;
        names[id] = Some(if operator.is_empty() {
            exported.to_owned()
        } else {
            format!("{exported}#{operator}{count}")
        });
    }
    names
}
