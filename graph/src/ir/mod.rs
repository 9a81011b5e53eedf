//! The core IR: a list of operators in execution order, each with one result.

mod fourier;
mod geometry;

mod looping;
mod op;

mod part;
mod routine;
mod step;
mod typing;
mod value;
mod verify;

use std::collections::{HashMap, HashSet};
use std::ops::Index;
use std::sync::Arc;

pub use fourier::Fourier;
pub use geometry::{Alignment, Interpolation, Sampling, Span, Tap, Window};
pub use op::{EmptyRow, Loop, Op, PoolKind, Reduction};
pub use routine::Routine;
pub use typing::TypeError;
pub use value::{ValueId, ValueMap};
pub use verify::VerifyError;

use crate::{Origin, Revision, Tensor, Type};

#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) nodes: ValueMap<Node>,
    /// The user's inputs, in the model's order.
    pub inputs: Vec<Port>,
    /// The user's outputs, in the model's order.
    pub outputs: Vec<Port>,
    pub states: Vec<State>,
    /// The outputs whose length depends on the data.
    pub lengths: Vec<Length>,
    /// The importer sets it, and each pass hands it on.
    pub revision: Revision,
    /// Whether the model was quantized for TFLite, whose layers round in their own way. Passes hand it on too.
    pub rounds_as_tflite: bool,
    /// Every key that was given out, with those of the values that passes have since removed.
    pub(crate) imported_keys: Arc<HashSet<Key>>,
}

/// A name for a value that outlives the passes. See [`Graph::with_keys`].
pub type Key = Arc<str>;

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub operands: Vec<ValueId>,
    pub ty: Type,
    pub origin: Arc<Origin>,
    /// `None` for a constant, and for a value that a pass made up.
    pub key: Option<Key>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    pub name: String,
    pub value: ValueId,
}

/// Says that an output is padded along an axis. Outputs go by their places among the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Length {
    pub output: usize,
    pub axis: usize,
    /// The output that tells how many rows are no padding.
    pub count: usize,
}

/// A buffer that one call writes and the next reads.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub name: String,
    pub initial: Tensor,
    /// The input node that holds what the last call left.
    pub before: ValueId,
    /// What this call leaves.
    pub after: ValueId,
}

impl Graph {
    pub fn new(revision: Revision) -> Self {
        Self { revision, ..Self::default() }
    }

    /// An empty graph, for a part of this one.
    pub fn empty_like(&self) -> Self {
        Self { rounds_as_tflite: self.rounds_as_tflite, ..Self::new(self.revision) }
    }

    /// Appends a node, unless its operands break the operator's rules.
    pub fn add(&mut self, op: Op, operands: &[ValueId], origin: Arc<Origin>) -> Result<ValueId, TypeError> {
        let ty = self.result_type(&op, operands)?;
        Ok(self.nodes.push(Node { op, operands: operands.to_vec(), ty, origin, key: None }))
    }

    fn result_type(&self, op: &Op, operands: &[ValueId]) -> Result<Type, TypeError> {
        op.result_type(&operands.iter().map(|&id| &self[id].ty).collect::<Vec<_>>())
    }

    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (ValueId, &Node)> + ExactSizeIterator + Clone {
        self.nodes.iter()
    }

    /// The nodes after the first `count`.
    pub fn nodes_from(&self, count: usize) -> impl Iterator<Item = (ValueId, &Node)> {
        self.nodes.ids_from(count).map(|id| (id, &self[id]))
    }

    /// A side table with the same fact for every value.
    pub fn table<T: Clone>(&self, fact: T) -> ValueMap<T> {
        self.nodes().map(|_| fact.clone()).collect()
    }

    pub fn constant(&self, id: ValueId) -> Option<&Tensor> {
        match &self[id].op {
            Op::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// Changes the elements of a float constant, in place unless another graph shares them.
    pub fn change_constant(&mut self, id: ValueId, change: impl FnOnce(&mut [f32])) {
        if let Op::Constant(tensor) = &mut self.nodes[id].op {
            *tensor = std::mem::replace(tensor, Tensor::floats(&[0], Vec::new())).map_floats(change);
        }
    }

    /// Whether the user or the next call gets this value.
    pub fn is_output(&self, id: ValueId) -> bool {
        self.leaving().any(|(_, value)| value == id)
    }

    /// The nodes that read each value, once for each operand that it fills. Outputs are not among them.
    pub fn readers(&self) -> ValueMap<Vec<ValueId>> {
        let mut readers = self.table(Vec::new());
        for (id, node) in self.nodes() {
            for &operand in &node.operands {
                readers[operand].push(id);
            }
        }
        readers
    }

    /// All that a call is given, by name: the user's inputs, then each state.
    pub fn entering(&self) -> impl Iterator<Item = (&str, ValueId)> {
        let inputs = self.inputs.iter().map(|port| (&*port.name, port.value));
        inputs.chain(self.states.iter().map(|state| (&*state.name, state.before)))
    }

    /// All that a call gives, by name: the user's outputs, then each state.
    pub fn leaving(&self) -> impl Iterator<Item = (&str, ValueId)> {
        let outputs = self.outputs.iter().map(|port| (&*port.name, port.value));
        outputs.chain(self.states.iter().map(|state| (&*state.name, state.after)))
    }

    /// The graph without the nodes that no output depends on. Inputs stay, used or not.
    #[must_use]
    pub fn pruned(self) -> Self {
        let mut live = self.table(false);
        self.entering().chain(self.leaving()).for_each(|(_, id)| live[id] = true);
        for (id, node) in self.nodes().rev() {
            if live[id] {
                node.operands.iter().for_each(|&operand| live[operand] = true);
            }
        }
        let mut nodes = ValueMap::default();
        let mut moved = self.table(None);
        for (id, node) in self.nodes().filter(|&(id, _)| live[id]) {
            let operands = node.operands.iter().filter_map(|&operand| moved[operand]).collect();
            moved[id] = Some(nodes.push(Node { operands, ..node.clone() }));
        }
        Self { nodes, ..Self::default() }.with_ports_of(&self, |id| moved[id].expect("ports are live"))
    }

    /// Drops each state that no output depends on, in this call or a later one.
    #[must_use]
    pub fn without_unread_state(mut self) -> Self {
        let updates: HashMap<_, _> = self.states.iter().map(|state| (state.before, state.after)).collect();
        let mut pending: Vec<_> = self.outputs.iter().map(|port| port.value).collect();
        let mut needed = HashSet::new();
        while let Some(id) = pending.pop() {
            if needed.insert(id) {
                pending.extend(self[id].operands.iter().chain(updates.get(&id)));
            }
        }
        self.states.retain(|state| needed.contains(&state.before));
        self
    }

    /// Takes the ports and the state of `other`, whose values `moved` finds in this graph.
    #[must_use]
    pub fn with_ports_of(self, other: &Self, moved: impl Fn(ValueId) -> ValueId) -> Self {
        let port = |port: &Port| Port { name: port.name.clone(), value: moved(port.value) };
        let state =
            |state: &State| State { before: moved(state.before), after: moved(state.after), ..state.clone() };
        Self {
            nodes: self.nodes,
            inputs: other.inputs.iter().map(port).collect(),
            outputs: other.outputs.iter().map(port).collect(),
            states: other.states.iter().map(state).collect(),
            lengths: other.lengths.clone(),
            revision: other.revision,
            rounds_as_tflite: other.rounds_as_tflite,
            imported_keys: other.imported_keys.clone(),
        }
    }
}

impl Index<ValueId> for Graph {
    type Output = Node;

    fn index(&self, id: ValueId) -> &Node {
        &self.nodes[id]
    }
}
