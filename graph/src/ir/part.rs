//! A part of a graph, as a graph of its own.

use super::{Graph, Node, Op, Port, ValueMap};

impl Graph {
    /// What computes `outputs` from `inputs`, with each value's key; and where this graph's values are in it.
    /// Every input of this graph that the outputs need lies behind one of `inputs`.
    pub fn part(&self, inputs: &[Port], outputs: &[Port]) -> (Self, ValueMap<Option<super::ValueId>>) {
        let (mut given, mut live) = (self.table(false), self.table(false));
        inputs.iter().for_each(|port| given[port.value] = true);
        inputs.iter().chain(outputs).for_each(|port| live[port.value] = true);
        for (id, node) in self.nodes().rev() {
            if live[id] && !given[id] {
                node.operands.iter().for_each(|&operand| live[operand] = true);
            }
        }
        let mut part = Self { imported_keys: self.imported_keys.clone(), ..self.empty_like() };
        let (keys, mut moved) = (self.keys(), self.table(None));
        for (id, node) in self.nodes().filter(|&(id, _)| live[id]) {
            let (op, operands) = match given[id] {
                true => (Op::Input(node.ty.clone()), Vec::new()),
                false => {
                    (node.op.clone(), node.operands.iter().filter_map(|&operand| moved[operand]).collect())
                }
            };
            let key = Some(keys[id].clone());
            moved[id] = Some(part.nodes.push(Node { op, operands, key, ..node.clone() }));
        }
        let port =
            |port: &Port| Port { name: port.name.clone(), value: moved[port.value].expect("ports are live") };
        (part.inputs, part.outputs) = (inputs.iter().map(port).collect(), outputs.iter().map(port).collect());
        (part, moved)
    }
}
