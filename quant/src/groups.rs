//! Which values share one quantization, because an operator between them only passes elements on.

use graph::{Function, Graph, Interpolation, Node, Op, PoolKind, Reduction, Step, ValueId, ValueMap};
use itertools::Itertools;

use crate::pins::{grid_of, is_constant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// An integer or a bool.
    Exact,
    /// A float constant, which its reader stores.
    Constant,
    /// Its range decides its group's quantization.
    Leader,
    /// Made of its operand's elements, which are rounded already: a finer scale would gain nothing.
    Copy,
    /// Its only reader passes it on, so whatever lies beyond that reader's range is lost anyway.
    Feeder,
}

impl Role {
    pub(crate) fn is_computed_float(self) -> bool {
        !matches!(self, Self::Exact | Self::Constant)
    }
}

pub(crate) struct Groups {
    pub readers: ValueMap<Vec<ValueId>>,
    pub roles: ValueMap<Role>,
    /// The leader of each value's group. A value outside all groups leads itself.
    pub leader: ValueMap<ValueId>,
    /// For each leader, its group in execution order.
    pub members: ValueMap<Vec<ValueId>>,
}

impl Groups {
    pub(crate) fn new(graph: &Graph) -> Self {
        let readers = graph.readers();
        let mut uses: ValueMap<_> = readers.iter().map(|(_, readers)| readers.len()).collect();
        graph.outputs.iter().for_each(|port| uses[port.value] += 2);
        // Other indices than the samples' may pick any element, so what a gather reads keeps its whole range.
        for (_, node) in graph.nodes().filter(|(_, node)| matches!(node.op, Op::Gather { .. })) {
            uses[node.operands[0]] += 1;
        }
        let mut roles = graph.table(Role::Leader);
        let mut leader: ValueMap<_> = graph.nodes().map(|(id, _)| id).collect();
        for (id, node) in graph.nodes() {
            // An operand is settled if it cannot simply take this value's quantization.
            let settled = |source: ValueId| match roles[source] {
                Role::Copy => true,
                Role::Leader => uses[source] > 1 || grid_of(&graph[source].op).is_some(),
                Role::Exact | Role::Constant | Role::Feeder => false,
            };
            let source = carried(node)
                .into_iter()
                .map(|source| settled(source).then(|| leader[source]))
                .all_equal_value();
            if !node.ty.dtype.is_float() {
                roles[id] = Role::Exact;
            } else if is_constant(graph, id) {
                roles[id] = Role::Constant;
            } else if let Ok(Some(source)) = source
                && adds_no_value(&node.op)
            {
                (roles[id], leader[id]) = (Role::Copy, source);
            }
        }
        for (id, node) in graph.nodes().rev() {
            let free = roles[id] == Role::Leader && uses[id] == 1 && grid_of(&node.op).is_none();
            if free && carried(&graph[readers[id][0]]).contains(&id) {
                (roles[id], leader[id]) = (Role::Feeder, leader[readers[id][0]]);
            }
        }
        let mut members = graph.table(Vec::new());
        leader.iter().for_each(|(id, &leader)| members[leader].push(id));
        Self { readers, roles, leader, members }
    }

    /// The nodes that read a leader's group, and are no part of it.
    pub(crate) fn outside_readers(&self, leader: ValueId) -> impl Iterator<Item = ValueId> {
        let readers = self.members[leader].iter().flat_map(|&member| &self.readers[member]);
        readers.copied().filter(move |&reader| self.leader[reader] != leader)
    }

    pub(crate) fn leaders(&self) -> impl DoubleEndedIterator<Item = ValueId> {
        self.roles.iter().filter(|&(_, &role)| role == Role::Leader).map(|(id, _)| id)
    }
}

/// The operands whose elements an operator picks from, or clamps, to make its result.
pub(crate) fn carried(node: &Node) -> Vec<ValueId> {
    let places = match &node.op {
        Op::Reshape(_)
        | Op::Permute(_)
        | Op::Slice(_)
        | Op::Pad { .. }
        | Op::Tile(_)
        | Op::Reverse { .. }
        | Op::Gather { .. }
        | Op::FakeQuant(_)
        | Op::Pool { kind: PoolKind::Max, .. }
        | Op::Resize { interpolation: Interpolation::Nearest, .. }
        | Op::Reduce { reduction: Reduction::Max | Reduction::Min, .. } => &[0][..],
        Op::Map(function) if only_clamps(function) => &[0],
        Op::Cast(dtype) if dtype.is_float() => &[0],
        Op::Select => &[1, 2],
        Op::Scatter { accumulate: false, .. } => &[0, 2],
        Op::Concat { .. } => return node.operands.clone(),
        _ => &[],
    };
    places.iter().map(|&place| node.operands[place]).collect()
}

/// Whether an operator that carries elements brings in none of its own but zero, which every scale holds.
fn adds_no_value(op: &Op) -> bool {
    match op {
        Op::Pad { value, .. } => *value == 0.0,
        Op::Map(function) => *function == Function::RELU,
        Op::FakeQuant(_) => false,
        _ => true,
    }
}
