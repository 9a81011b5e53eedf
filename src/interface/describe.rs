//! The interface of a model that has just been lowered.

use std::collections::HashMap;

use graph::{Graph, Length, ValueId};
use itertools::Itertools;
use lower::{Encoding, Lowered};
use quant::{Quantization, Quantized, Repr, Transforms};

use super::recipe::Recipe;
use super::{
    CpuLayer, FORMAT, FORMAT_WITH_PARTS, Interface, Padding, Port, Probe, ProbedValue, State, StoredBody,
    Wiring,
};
use crate::{ElementType, Options};

impl Interface {
    /// The file has the graph's ports in their order, but for the inputs and states that are not `read`.
    pub(crate) fn describe(
        graph: &Graph,
        read: &[bool],
        [given, mut outputs]: [Vec<Port>; 2],
        options: &Options,
        notes: Vec<String>,
    ) -> Self {
        let named = |name: &str, port: Port| Port { name: name.to_owned(), ..port };
        let mut given = given.into_iter().enumerate();
        let mut entering = graph.entering().zip_eq(read).map(|((name, _), is_read)| {
            is_read.then(|| given.next()).flatten().map(|(place, port)| (place, named(name, port)))
        });
        let inputs = entering.by_ref().take(graph.inputs.len()).collect_vec();
        for &Length { output, axis, count } in &graph.lengths {
            let moved = options.layout_of(&outputs[output].shape).map_or(axis, |_| [0, 3, 1, 2][axis]);
            outputs[output].padded = Some(Padding { axis: moved, count });
        }
        let outputs =
            graph.outputs.iter().zip(outputs).map(|(core, port)| named(&core.name, port)).collect_vec();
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
            state: state.collect(),
            unread: unread.collect(),
            inputs: inputs.into_iter().enumerate().map(placed).collect(),
            outputs: outputs.into_iter().map(laid_out).collect(),
            notes,
            options: serde_json::to_value(Recipe::of(options)).ok(),
            ..Self::default()
        }
    }

    pub(crate) fn with_parts(self, wiring: Wiring<StoredBody>, cpu_layers: Vec<CpuLayer>) -> Self {
        Self { format: FORMAT_WITH_PARTS, wiring: Some(wiring), cpu_layers, ..self }
    }

    /// For a model whose images were channels-last to begin with.
    pub(crate) fn mark_channels_last(&mut self) {
        let ports = self.inputs.iter_mut().flatten().chain(&mut self.outputs);
        // Data for a marked port may come in either order, which the shape of a cube would not tell.
        ports.filter(|port| matches!(port.shape[..], [_, height, width, channels] if [height, width] != [channels; 2])).for_each(|port| port.layout = Some(crate::Layout::Nhwc));
    }
}

/// One for each of [`Graph::entering`]; `None` where the TOSA graph leaves it out.
pub(crate) fn entering_ports(graph: &Graph, lowered: &Lowered) -> Vec<Option<Port>> {
    let mut ids = lowered.graph.inputs().iter();
    let port = |(core, encoding): (_, &Option<Encoding>)| {
        Some(port(graph, lowered, core, (*encoding)?, *ids.next()?))
    };
    graph.entering().zip_eq(&lowered.inputs).map(port).collect()
}

pub(crate) fn leaving_ports(graph: &Graph, lowered: &Lowered) -> Vec<Port> {
    let all = itertools::izip!(graph.leaving(), &lowered.outputs, lowered.graph.outputs());
    all.map(|(core, &encoding, &id)| port(graph, lowered, core, encoding, id)).collect()
}

fn port(
    graph: &Graph,
    lowered: &Lowered,
    (name, value): (&str, ValueId),
    encoding: Encoding,
    id: tosa::TensorId,
) -> Port {
    Port::of(name, &graph[value].ty, ElementType::of_tosa(lowered.graph[id].dtype), encoding)
}

/// Each quantized or narrowed value that the file holds in a tensor of its own.
pub(crate) fn probes(
    Quantized { graph, plan, transforms: Transforms { gains, restructuring: _ }, .. }: &Quantized,
    lowered: &Lowered,
    part: usize,
) -> Vec<Probe> {
    let tensors: HashMap<_, _> = lowered.graph.tensors().map(|(_, info)| (&info.name, info)).collect();
    let keys = graph.keys();
    let probe = |(id, node): (ValueId, &graph::Node)| {
        let mut gains = gains.get(&id).cloned().unwrap_or_default();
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
            part,
            tensor: tensor.name.clone(),
            scale,
            zero_point,
            offset,
            gains,
        })
    };
    graph.nodes().filter_map(probe).unique_by(|probe| probe.tensor.clone()).collect()
}
