//! The interface of a model that has just been lowered.

use std::collections::{BTreeMap, HashMap};

use graph::ValueId;
use itertools::Itertools;
use lower::{Encoding, Lowered};
use quant::{Quantization, Quantized, Repr};

use super::recipe::Recipe;
use super::{FORMAT, Interface, Port, Probe, ProbedValue, State};
use crate::{ElementType, Options};

impl Interface {
    pub(crate) fn describe(
        quantized: &Quantized,
        lowered: &Lowered,
        options: &Options,
        notes: Vec<String>,
    ) -> Self {
        let (graph, file) = (&quantized.graph, &lowered.graph);
        let port = |(name, value): (&str, ValueId), encoding: Encoding, id: tosa::TensorId| {
            Port::of(name, &graph[value].ty, ElementType::of_tosa(file[id].dtype), encoding)
        };
        // The file has the core graph's ports in their order, less the inputs that nothing reads.
        let mut places = file.inputs().iter().enumerate();
        let mut entering = graph.entering().zip_eq(&lowered.inputs).map(|(core, encoding)| {
            let (encoding, (place, &id)) = ((*encoding)?, places.next()?);
            Some((place, port(core, encoding, id)))
        });
        let inputs = entering.by_ref().take(graph.inputs.len()).collect_vec();
        let outputs =
            itertools::izip!(graph.leaving(), &lowered.outputs, file.outputs()).take(graph.outputs.len());
        let outputs = outputs.map(|(core, &encoding, &id)| port(core, encoding, id)).collect_vec();
        let state =
            graph.states.iter().zip(entering).zip(outputs.len()..).filter_map(|((state, input), output)| {
                input.map(|(input, port)| State::new(port, input, output, &state.initial))
            });
        let laid_out = |port: Port| Port { layout: options.layout_of(&port.shape), ..port };
        let placed = |(index, input): (usize, Option<(usize, Port)>)| {
            input.map(|(place, port)| Port { position: (place != index).then_some(place), ..laid_out(port) })
        };
        let unread =
            graph.inputs.iter().zip(&inputs).filter(|(_, input)| input.is_none()).map(|(core, _)| {
                let ty = &graph[core.value].ty;
                Port::of(&core.name, ty, ElementType::of_core(ty.dtype), Encoding::Plain)
            });
        Self {
            format: FORMAT,
            target: options.target.to_string(),
            sha256: String::new(),
            state: state.collect(),
            unread: unread.collect(),
            inputs: inputs.into_iter().enumerate().map(placed).collect(),
            outputs: outputs.into_iter().map(laid_out).collect(),
            notes,
            tools: BTreeMap::new(),
            system_config: None,
            memory_mode: None,
            options: serde_json::to_value(Recipe::of(options)).ok(),
            probes: probes(quantized, lowered),
        }
    }

    /// For a model whose images were channels-last to begin with.
    pub(crate) fn mark_channels_last(&mut self) {
        let ports = self.inputs.iter_mut().flatten().chain(&mut self.outputs);
        // Data for a marked port may come in either order, which the shape of a cube would not tell.
        ports.filter(|port| matches!(port.shape[..], [_, height, width, channels] if [height, width] != [channels; 2])).for_each(|port| port.layout = Some(crate::Layout::Nhwc));
    }
}

/// Each quantized or narrowed value that the file holds in a tensor of its own.
fn probes(Quantized { graph, plan, transforms, .. }: &Quantized, lowered: &Lowered) -> Vec<Probe> {
    let tensors: HashMap<_, _> = lowered.graph.tensors().map(|(_, info)| (&info.name, info)).collect();
    let keys = graph.keys();
    let probe = |(id, node): (ValueId, &graph::Node)| {
        let mut gains = transforms.gains.get(&id).cloned().unwrap_or_default();
        let (scale, zero_point, offset) = match (plan.values[id], lowered.wide.get(&id)) {
            (Repr::Quantized(Quantization { scale, zero_point, .. }), _) => (scale, zero_point, None),
            (_, Some(grid)) if gains.is_empty() => {
                gains.clone_from(&grid.gains);
                (grid.scale, 0, Some(grid.offset).filter(|&offset| offset != 0.0))
            }
            _ => plan.narrowed.contains_key(&id).then_some((1.0, 0, None))?,
        };
        let tensor =
            tensors.get(lowered.tensors[id].as_ref()?).filter(|info| info.count() == node.ty.size())?;

        Some(Probe {
            value: ProbedValue::Keyed { key: keys[id].to_string(), shape: node.ty.shape.clone() },
            tensor: tensor.name.clone(),
            scale,
            zero_point,
            offset,
            gains,
        })
    };
    graph.nodes().filter_map(probe).unique_by(|probe| probe.tensor.clone()).collect()
}
