//! The cut that would leave refused layers to the CPU, where they lie before or after the network proper.

use std::collections::BTreeSet;

use graph::{Diagnostic, Graph, Node, Op, ValueId, ValueMap, downstream, upstream};
use itertools::Itertools;

use super::cut::Layers;

/// The layers to begin and to end with. An empty list leaves that end as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cut {
    pub first: Vec<String>,
    pub last: Vec<String>,
}

/// `graph` is as it was imported.
pub fn suggest_cut(graph: &Graph, refusals: &[Diagnostic]) -> Option<Cut> {
    let layers = Layers::of(graph);
    let refused: BTreeSet<_> = refusals.iter().map(|refusal| &refusal.origin.node).collect();
    let is_refused = |node: &Node| match &node.op {
        Op::Input(_) => false,
        // It may only have inherited its refusal, which then names another layer.
        Op::Opaque(_, refusal) if refused.contains(&refusal.origin.node) => true,
        _ => refused.contains(&node.origin.node),
    };
    let is_work = |id, node: &Node| {
        matches!(node.op, Op::Convolution { .. } | Op::MatMul) && layers.varies[id] && !is_refused(node)
    };
    let (after_work, before_work) = (downstream(graph, is_work), upstream(graph, is_work));
    let head = upstream(graph, |id, node| is_refused(node) && before_work[id] && !after_work[id]);
    let tail = downstream(graph, |id, node| is_refused(node) && after_work[id] && !before_work[id]);

    // The module's path where that means the same cut, since users know those best.
    let name = |id: ValueId, outside: &ValueMap<bool>, fits: &dyn Fn(&BTreeSet<ValueId>) -> bool| {
        let origin = &graph[id].origin;
        let member = layers.named(&origin.layer).ok();
        let whole = member.is_some_and(|member| member.iter().all(|&id| !outside[id]) && fits(&member));
        if whole { origin.layer.clone() } else { origin.node.clone() }
    };
    let computed = graph.nodes().filter(|&(id, node)| layers.varies[id] && !matches!(node.op, Op::Input(_)));
    let is_cut_off = |id: &ValueId| head[*id] && layers.varies[*id] && !matches!(graph[*id].op, Op::Input(_));
    let first = computed.clone().filter(|&(id, node)| !head[id] && node.operands.iter().any(is_cut_off));
    let first = first.map(|(id, _)| name(id, &head, &|_| true)).unique().collect_vec();

    let is_last =
        |id: ValueId| !tail[id] && (graph.is_output(id) || layers.readers[id].iter().any(|&by| tail[by]));
    let only_last = |member: &BTreeSet<ValueId>| layers.results(member).into_iter().all(is_last);
    let is_state =
        |id: ValueId| graph.states.iter().any(|state| state.after == id) && layers.readers[id].is_empty();
    let last = computed.map(|(id, _)| id).filter(|&id| is_last(id) && !is_state(id));
    let last = last.map(|id| name(id, &tail, &only_last)).unique().collect_vec();

    let has_tail = tail.iter().any(|(_, &cut)| cut);
    let cut = Cut { first, last: if has_tail { last } else { Vec::new() } };
    (cut != Cut::default()).then_some(cut)
}
