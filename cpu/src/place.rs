//! Which side computes each value.

use std::collections::HashMap;

use graph::{Graph, Node, Op, Origin, ValueId, ValueMap, downstream};

use crate::flow::{Network, UNCUTTABLE};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Side {
    Npu,
    Cpu,
}

/// Why the CPU runs a layer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Named,
    Routine,
    /// With the problem that the NPU has with it.
    Refused(String),
    /// Fewer values then cross between the two.
    FewerCrossings,
}

pub struct Placement {
    /// `None` for what no input reaches, which each side computes for itself. An input is on the side whose form
    /// its port has.
    pub sides: ValueMap<Option<Side>>,
    /// For each value that the CPU computes.
    pub reasons: ValueMap<Option<Reason>>,
}

impl Placement {
    /// The CPU gets each routine's layer, and the layers that `demanded` has a reason for. The NPU keeps all other heavy work.
    /// What lies between goes where the fewest values cross, and to the NPU if that makes no difference.
    pub fn new(graph: &Graph, demanded: impl Fn(&Origin) -> Option<Reason>) -> Self {
        let varies = downstream(graph, |_, node| matches!(node.op, Op::Input(_) | Op::Opaque(..)));
        let is_computed = |id: ValueId| varies[id] && !matches!(graph[id].op, Op::Input(_));
        let routines = graph.nodes().filter(|&(id, node)| varies[id] && matches!(node.op, Op::Routine(_)));
        let routines: HashMap<_, _> =
            routines.map(|(_, node)| (&node.origin.node, Reason::Routine)).collect();
        let reason =
            |node: &Node| demanded(&node.origin).or_else(|| routines.get(&node.origin.node).cloned());
        let mut reasons: ValueMap<_> =
            graph.nodes().map(|(id, node)| reason(node).filter(|_| is_computed(id))).collect();

        let (readers, mut network) = (graph.readers(), Network::new(graph.nodes().len()));
        let [cpu, npu] = [network.point(), network.point()];
        for (id, node) in graph.nodes().filter(|&(id, _)| varies[id]) {
            if reasons[id].is_some() {
                network.join(cpu, id.index(), UNCUTTABLE);
            } else if is_heavy(graph, node) {
                network.join(id.index(), npu, UNCUTTABLE);
            }
            // A value costs one crossing if it and its readers are not all on one side. State is read in the next call.
            let [any_on_cpu, any_on_npu] = [network.point(), network.point()];
            network.join(any_on_cpu, any_on_npu, 1);
            let next_call = graph.states.iter().filter(|state| state.after == id).map(|state| state.before);
            for member in readers[id].iter().copied().chain(next_call).chain([id]) {
                network.join(member.index(), any_on_cpu, UNCUTTABLE);
                network.join(any_on_npu, member.index(), UNCUTTABLE);
            }
        }
        let on_cpu = network.least_cut(cpu, npu);

        let side = |is_cpu| if is_cpu { Side::Cpu } else { Side::Npu };
        let mut sides: ValueMap<_> =
            graph.nodes().map(|(id, _)| varies[id].then(|| side(on_cpu[id.index()]))).collect();
        for (id, _) in graph.nodes().filter(|&(id, _)| is_computed(id) && on_cpu[id.index()]) {
            reasons[id].get_or_insert(Reason::FewerCrossings);
        }
        let is_on_npu = |id: &ValueId| is_computed(*id) && !on_cpu[id.index()];
        for port in &graph.inputs {
            sides[port.value] = Some(side(!readers[port.value].iter().any(is_on_npu)));
        }
        // State that the CPU touches is kept in float.
        for state in &graph.states {
            sides[state.before] =
                Some(side(!readers[state.before].iter().chain([&state.after]).all(is_on_npu)));
        }
        Self { sides, reasons }
    }

    pub fn uses_cpu(&self) -> bool {
        self.reasons.iter().any(|(_, reason)| reason.is_some())
    }
}

/// Whether it is the kind of work that an NPU is for. A convolution that only scales each channel is not.
fn is_heavy(graph: &Graph, node: &Node) -> bool {
    match node.op {
        Op::Convolution { .. } => graph[node.operands[1]].ty.shape[1..].iter().any(|&length| length > 1),
        Op::MatMul | Op::Pool { .. } | Op::Resize { .. } => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn on_cpu(middle: &str) -> String {
        let text = format!("x = input f32[4,4] \n w = constant f32[4,4] ... \n a = mat_mul x w \n {middle}");
        let graph: Graph = text.parse().unwrap();
        let placement = Placement::new(&graph, |origin| (origin.node == "named").then_some(Reason::Named));
        graph
            .nodes()
            .filter(|&(id, _)| placement.reasons[id].is_some())
            .map(|(_, node)| &node.origin.node)
            .join(" ")
    }

    #[test]
    fn the_npu_keeps_what_costs_no_crossing() {
        let text = "r = tanh a \n named = exp r \n s = add named r \n y = mat_mul s w \n output y";
        assert_eq!(on_cpu(text), "named");
    }

    #[test]
    fn the_cpu_takes_what_spares_a_crossing() {
        assert_eq!(
            on_cpu("p = tanh a \n q = exp a \n named = add p q \n y = neg named \n output y"),
            "p q named y"
        );
        assert_eq!(on_cpu("p = mat_mul a w \n q = exp a \n named = add p q \n output named"), "named");
    }
}
