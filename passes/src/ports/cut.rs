//! Cutting off a model's head or tail, by the names of layers.

use std::collections::BTreeSet;

use graph::{Graph, Node, Op, Origin, Port, State, ValueId, ValueMap, downstream};
use itertools::Itertools;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CutError {
    #[error("no layer that computes anything is named `{name}`{}", help(nearest.as_deref()))]
    Unknown { name: String, nearest: Option<String> },
    #[error("`{0}` computes only constants, so the model can neither begin nor end there")]
    Constant(String),
    #[error("no output depends on `{0}`, so the model cannot begin there\n  help: name an earlier layer")]
    Unused(String),
}

fn help(nearest: Option<&str>) -> String {
    nearest.map(|name| format!("\n  help: the nearest name is `{name}`")).unwrap_or_default()
}

/// The part of `graph` that begins with the layers `first` and ends with the layers `last`, both included.
/// An empty list leaves that end as it is. A name is a module's path, or a node's name in the exported graph.
pub fn cut(graph: &Graph, first: &[String], last: &[String]) -> Result<Graph, CutError> {
    cut_with_head(graph, first, last).map(|[_, part]| part)
}

/// What computes the inputs of the part from those of `graph`, and that part, as [`cut`] gives it.
pub fn cut_with_head(graph: &Graph, first: &[String], last: &[String]) -> Result<[Graph; 2], CutError> {
    let layers = Layers::of(graph);

    let mut outputs = if last.is_empty() { graph.outputs.clone() } else { Vec::new() };
    for name in last.iter().unique() {
        outputs.extend(ports(name, layers.results(&layers.named(name)?)));
    }

    let members: Vec<_> = first.iter().map(|name| layers.named(name)).try_collect()?;
    // What one of the layers takes from another is computed here, and is no input.
    let inside = downstream(graph, |id, _| members.iter().any(|member| member.contains(&id)));
    let mut entries = Vec::<Port>::new();
    for (name, member) in first.iter().zip(&members) {
        let is_new = |&id: &ValueId| {
            !matches!(graph[id].op, Op::Input(_)) && entries.iter().all(|port| port.value != id)
        };
        let operands = member.iter().flat_map(|&id| graph[id].operands.iter().copied());
        let taken = operands.filter(|&id| layers.varies[id] && !inside[id]).filter(is_new).unique().collect();
        entries.extend(ports(&format!("{name}_input"), taken));
    }

    let live = live_values(graph, &entries, &outputs);
    match first.iter().zip(&members).find(|(_, member)| !member.iter().any(|&id| live[id])) {
        Some((name, _)) => Err(CutError::Unused(name.clone())),
        None => {
            let mut head = graph.clone();
            head.outputs =
                graph.inputs.iter().filter(|port| live[port.value]).chain(&entries).cloned().collect();
            let mut part = rebuild(graph, live, entries, outputs, first.is_empty());
            part.lengths.extend(graph.lengths.iter().filter(|_| last.is_empty()));
            Ok([head.pruned(), part])
        }
    }
}

/// Fails unless some layer that computes has this name.
pub fn expect_layer(graph: &Graph, name: &str) -> Result<(), CutError> {
    Layers::of(graph).named(name).map(drop)
}

fn ports(name: &str, values: Vec<ValueId>) -> Vec<Port> {
    let name = |index| if values.len() == 1 { name.to_owned() } else { format!("{name}_{index}") };
    values.iter().enumerate().map(|(index, &value)| Port { name: name(index), value }).collect()
}

/// What the outputs need in this call or a later one, short of what lies behind the entries.
fn live_values(graph: &Graph, entries: &[Port], outputs: &[Port]) -> ValueMap<bool> {
    let mut live = graph.table(false);
    let mut pending: Vec<_> = outputs.iter().map(|port| port.value).collect();
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut live[id], true) && entries.iter().all(|port| port.value != id) {
            pending.extend(&graph[id].operands);
            pending.extend(graph.states.iter().filter(|state| state.before == id).map(|state| state.after));
        }
    }
    live
}

fn rebuild(
    graph: &Graph,
    mut live: ValueMap<bool>,
    entries: Vec<Port>,
    outputs: Vec<Port>,
    keep_inputs: bool,
) -> Graph {
    // With only the tail gone, the user's data should fit as it did.
    graph.inputs.iter().for_each(|port| live[port.value] |= keep_inputs);
    let mut part = graph.empty_like();
    let mut moved = graph.table(None);
    for (id, node) in graph.nodes().filter(|&(id, _)| live[id]) {
        let added = match entries.iter().find(|port| port.value == id) {
            Some(port) => {
                let origin = Origin { node: port.name.clone(), ..Origin::default() };
                part.add(Op::Input(node.ty.clone()), &[], origin.into())
            }
            None => {
                let operands: Vec<_> = node.operands.iter().filter_map(|&operand| moved[operand]).collect();
                part.add(node.op.clone(), &operands, node.origin.clone())
            }
        };
        moved[id] = Some(added.expect("a cut changes no type"));
    }

    let state = |state: &State| {
        Some(State { before: moved[state.before]?, after: moved[state.after]?, ..state.clone() })
    };
    part.states = graph.states.iter().filter_map(state).collect();
    let kept = |port: &Port| Some(Port { name: port.name.clone(), value: moved[port.value]? });
    part.inputs = graph.inputs.iter().chain(&entries).filter_map(kept).collect();
    part.outputs = outputs.iter().filter_map(kept).collect();
    part
}

pub(super) struct Layers<'g> {
    graph: &'g Graph,
    pub readers: ValueMap<Vec<ValueId>>,
    /// Whether a value may differ from call to call.
    pub varies: ValueMap<bool>,
}

impl<'g> Layers<'g> {
    pub(super) fn of(graph: &'g Graph) -> Self {
        let varies = downstream(graph, |_, node| matches!(node.op, Op::Input(_) | Op::Opaque(..)));
        Self { graph, readers: graph.readers(), varies }
    }

    /// The varying values that a module and those within it make, or else that the node of this name makes.
    pub(super) fn named(&self, name: &str) -> Result<BTreeSet<ValueId>, CutError> {
        let nodes = self.graph.nodes().filter(|(_, node)| !matches!(node.op, Op::Input(_)));
        let in_module = |(_, node): &(_, &Node)| paths(&node.origin.layer).any(|path| path == name);
        let mut found: Vec<_> = nodes.clone().filter(in_module).collect();
        if found.is_empty() {
            found.extend(nodes.clone().filter(|(_, node)| node.origin.node == name));
        }
        let varying: BTreeSet<_> = found.iter().map(|&(id, _)| id).filter(|&id| self.varies[id]).collect();
        if found.is_empty() {
            let origins = nodes.filter(|&(id, _)| self.varies[id]).map(|(_, node)| &node.origin);
            let names = origins.flat_map(|origin| paths(&origin.layer).chain([&*origin.node])).unique();
            let nearest = names.min_by_key(|known| strsim::osa_distance(name, known)).map(str::to_owned);
            Err(CutError::Unknown { name: name.to_owned(), nearest })
        } else if varying.is_empty() {
            Err(CutError::Constant(name.to_owned()))
        } else {
            Ok(varying)
        }
    }

    /// Those of a layer's values that leave it, but for its own next state.
    pub(super) fn results(&self, member: &BTreeSet<ValueId>) -> Vec<ValueId> {
        let Self { graph, readers, .. } = self;

        let leaves = |id: &ValueId| {
            readers[*id].iter().any(|by| !member.contains(by))
                || graph.outputs.iter().any(|port| port.value == *id)
        };
        let results: Vec<_> = member.iter().copied().filter(leaves).collect();
        if results.is_empty() { member.last().copied().into_iter().collect() } else { results }
    }
}

/// `a`, `a.b` and `a.b.c` of `a.b.c`.
fn paths(layer: &str) -> impl Iterator<Item = &str> {
    let ends = layer.match_indices('.').map(|(at, _)| at).chain([layer.len()]);
    ends.map(|end| &layer[..end]).filter(|path| !path.is_empty())
}
