//! Sharing a model between the NPU and the CPU. All that the NPU runs is one graph, which is quantized in one go.

use std::collections::HashMap;

use cpu::{Crossing, Placement, Reason, Side, Stage};
use graph::{Graph, Key, Op, Origin, Port, State, ValueId, ValueMap};
use itertools::Itertools;
use quant::Plan;

use crate::error::{Error, Result};
use crate::{CpuLayer, Options, quantization};

pub(crate) struct Split {
    pub(crate) whole: Graph,
    pub(crate) placement: Placement,
    pub(crate) stages: Vec<Stage>,
    /// Its inputs are the user's and the CPU's, and its outputs are for the user and for the CPU.
    pub(crate) npu: Graph,
    /// Where each value of the whole is in that.
    moved: ValueMap<Option<ValueId>>,
    /// From the user's inputs to those of `npu`.
    pub(crate) feeder: Graph,
    keys: ValueMap<Key>,
}

impl Split {
    /// `None` if the NPU gets all. With `auto`, dry runs show which layers it refuses.
    pub(crate) fn choose(graph: &Graph, is_integer: bool, options: &Options) -> Result<Option<Self>> {
        let choice = options.cpu_choice();
        if choice.is_empty() {
            return Ok(None);
        }
        let mut refused = HashMap::<String, String>::new();
        loop {
            let demanded = |origin: &Origin| match choice.names(origin) {
                true => Some(Reason::Named),
                false => refused.get(&origin.node).cloned().map(Reason::Refused),
            };
            let placement = Placement::new(graph, demanded);
            let is_cpus_loop = |&(id, node): &(ValueId, &graph::Node)| {
                matches!(node.op, Op::Loop(_)) && placement.sides[id] == Some(Side::Cpu)
            };
            if let Some((_, node)) = graph.nodes().find(is_cpus_loop) {
                let refusal =
                    graph::Diagnostic::new(&node.origin, "is a loop, which would have to run on the CPU");
                return Err(Error::about_layers([
                    refusal.help("leave out --cpu, or give the loop a fixed count")
                ]));
            }
            let split = placement.uses_cpu().then(|| Self::new(graph, placement));
            let (npu, before) = (split.as_ref().map_or(graph, |split| &split.npu), refused.len());
            if choice.auto && npu.leaving().next().is_some() {
                let quiet = &Options { trace: Default::default(), ..options.clone() };
                let plan =
                    if is_integer { quantization::made_up(npu, quiet)?.plan } else { Plan::float(npu) };
                for refusal in
                    lower::lower(npu, &plan, &options.target.0, &quiet.trace).err().into_iter().flatten()
                {
                    refused.entry(refusal.origin.node.clone()).or_insert(refusal.problem);
                }
            }
            if refused.len() == before {
                return Self::check_names(graph, &choice.layers).map(|()| split);
            }
        }
    }

    fn check_names(graph: &Graph, names: &[String]) -> Result<()> {
        let computed = || graph.nodes().map(|(_, node)| node).filter(|node| !node.operands.is_empty());
        match names.iter().find(|name| !computed().any(|node| node.origin.is_named(name))) {
            Some(name) => Err(Error::new(format!("`{name}` has no work of its own for the CPU: it was merged into another layer, or no output needs it"))
                .help("name the layer next to it, or the module that holds both")),
            None => Ok(()),
        }
    }

    fn new(whole: &Graph, placement: Placement) -> Self {
        let (stages, keys) = (cpu::stages(whole, &placement), whole.keys());
        let port = |value: ValueId| Port { name: keys[value].to_string(), value };
        let is_npus = |value: ValueId| placement.sides[value] == Some(Side::Npu);
        let states = whole.states.iter().filter(|state| is_npus(state.before)).collect_vec();
        let read_on = |side| {
            stages
                .iter()
                .filter(move |stage| stage.side == side)
                .flat_map(|stage| &stage.inputs)
                .map(|it| it.value)
        };
        let is_user_input = |value: ValueId| whole.inputs.iter().any(|port| port.value == value);
        let given = read_on(Side::Npu)
            .filter(|&value| !is_npus(value) || is_user_input(value))
            .unique()
            .map(port)
            .collect_vec();
        let taken = whole
            .outputs
            .iter()
            .map(|port| port.value)
            .chain(read_on(Side::Cpu))
            .filter(|&value| is_npus(value));
        let taken = taken.unique().map(port).collect_vec();

        let inputs = given.iter().cloned().chain(states.iter().map(|state| port(state.before))).collect_vec();
        let outputs = taken.iter().cloned().chain(states.iter().map(|state| port(state.after))).collect_vec();
        let (mut npu, moved) = whole.part(&inputs, &outputs);
        let ends = npu.inputs.split_off(given.len()).into_iter().zip(npu.outputs.split_off(taken.len()));
        let state = |(state, (before, after)): (&&State, (Port, Port))| State {
            before: before.value,
            after: after.value,
            ..(*state).clone()
        };
        npu.states = states.iter().zip(ends).map(state).collect();

        let mut feeder = whole.clone();
        feeder.outputs = given;
        Self { whole: whole.clone(), placement, stages, npu, moved, feeder: feeder.pruned(), keys }
    }

    /// The ports of a stage's graph, within `npu` or within the whole.
    pub(crate) fn ports(&self, crossings: impl IntoIterator<Item = Crossing>, side: Side) -> Vec<Port> {
        let port = |Crossing { value, .. }| {
            let users = self.whole.entering().chain(self.whole.leaving()).find(|&(_, id)| id == value);
            let name = users.map_or(&*self.keys[value], |(name, _)| name).to_owned();
            Some(Port { name, value: if side == Side::Npu { self.moved[value]? } else { value } })
        };
        crossings.into_iter().filter_map(port).collect()
    }

    pub(crate) fn cpu_layers(&self) -> Vec<CpuLayer> {
        let computed = self.whole.nodes().filter(|(_, node)| !matches!(node.op, Op::Input(_)));
        let layer = |(id, node): (ValueId, &graph::Node)| {
            let reason = match self.placement.reasons[id].as_ref()? {
                Reason::Named => "it was named".to_owned(),
                Reason::Routine => "the NPU cannot run it, or only at an absurd cost".to_owned(),
                Reason::Refused(problem) => format!("it {problem}"),
                Reason::FewerCrossings => "that saves copies to and from the NPU".to_owned(),
            };
            Some(CpuLayer {
                layer: node.origin.label().to_owned(),
                operator: node.origin.operator.clone(),
                reason,
            })
        };
        let layers = computed.filter_map(layer).filter(|layer| !layer.operator.is_empty());
        layers.unique_by(|layer| (layer.layer.clone(), layer.operator.clone())).collect()
    }
}
