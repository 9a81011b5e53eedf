//! The parts of a placed graph: as few as will do, on each side in turn.

use std::collections::BTreeSet;

use graph::{Graph, Op, ValueId, ValueMap};

use crate::place::{Placement, Side};

/// A value outside the part that computes it, in the form that one side has for it: the NPU's codes, or floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Crossing {
    pub value: ValueId,
    pub form: Side,
}

/// An NPU's part takes and gives only its own form. A CPU's part converts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stage {
    pub side: Side,
    pub inputs: BTreeSet<Crossing>,
    pub outputs: BTreeSet<Crossing>,
}

impl Placement {
    /// A value as its own side has it.
    pub fn own(&self, value: ValueId) -> Crossing {
        Crossing { value, form: self.sides[value].unwrap_or(Side::Cpu) }
    }

    /// One for each of [`Graph::leaving`]. State leaves as it entered.
    pub fn results(&self, graph: &Graph) -> Vec<Crossing> {
        let states =
            graph.states.iter().map(|state| Crossing { value: state.after, ..self.own(state.before) });
        graph.outputs.iter().map(|port| self.own(port.value)).chain(states).collect()
    }
}

pub fn stages(graph: &Graph, placement: &Placement) -> Vec<Stage> {
    let [npu_first, cpu_first] =
        [[Side::Npu, Side::Cpu], [Side::Cpu, Side::Npu]].map(|turns| in_turns(graph, placement, turns));
    std::cmp::min_by_key(npu_first, cpu_first, Vec::len)
}

/// Each value is computed in the first turn of its side in which its operands are there.
fn in_turns(graph: &Graph, placement: &Placement, sides: [Side; 2]) -> Vec<Stage> {
    let first_turn = |from: usize, side: Side| from + usize::from(sides[from % 2] != side);
    let mut turns = ValueMap::default();
    for (id, node) in graph.nodes() {
        let ready = node.operands.iter().map(|&operand| turns[operand]).max().unwrap_or(0);
        turns.push(placement.sides[id].map_or(0, |side| first_turn(ready, side)));
    }
    let count = turns.iter().map(|(_, turn)| turn + 2).max().unwrap_or(0);
    let empty =
        |turn: usize| Stage { side: sides[turn % 2], inputs: BTreeSet::new(), outputs: BTreeSet::new() };
    let mut stages: Vec<_> = (0..count).map(empty).collect();
    let is_input = |id: ValueId| matches!(graph[id].op, Op::Input(_));

    let mut wanted = placement.results(graph);
    for (id, node) in graph.nodes() {
        let from_outside = |&&operand: &&ValueId| {
            placement.sides[operand].is_some() && (is_input(operand) || turns[operand] != turns[id])
        };
        for &operand in node.operands.iter().filter(from_outside) {
            let stage = &mut stages[turns[id]];
            let crossing = if stage.side == Side::Npu {
                Crossing { value: operand, form: Side::Npu }
            } else {
                placement.own(operand)
            };
            stage.inputs.insert(crossing);
            wanted.push(crossing);
        }
    }
    while let Some(crossing) = wanted.pop() {
        let own = placement.own(crossing.value);
        if crossing == own && is_input(own.value) {
            continue;
        }
        let maker = &mut stages[first_turn(turns[own.value], own.form.max(crossing.form))];
        maker.outputs.insert(crossing);
        if (is_input(own.value) || own.form != maker.side) && maker.inputs.insert(own) {
            wanted.push(own);
        }
    }
    stages.retain(|stage| !stage.outputs.is_empty());
    stages
}
