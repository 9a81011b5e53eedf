//! The values that the float model and the lowered one both compute, and how to judge each.

use std::collections::HashMap;
use std::sync::Arc;

use graph::{Graph, Interval, Node, Op, Origin, Tensor, ValueId, ValueMap};
use itertools::Itertools;

use crate::engine::Site;
use crate::interface::{Probe, ProbedValue};
use crate::tally::{Noise, Share};
use crate::{ElementType, Program};

pub(super) struct Layer {
    pub(super) value: ValueId,
    pub(super) tensor: Site,
    pub(super) dtype: tosa::DType,
    /// The layers that make it, the one that does the arithmetic first.
    pub(super) origins: Vec<Arc<Origin>>,
    pub(super) range: [f64; 2],
    probe: Probe,
    /// The operators through which alone the rest of the model sees it.
    lens: Vec<ValueId>,
}

/// In execution order; `None` if the program's probes are for another graph.
pub(super) fn find(graph: &Graph, program: &Program) -> Option<Vec<Layer>> {
    let graphs = program.code.graphs().collect_vec();
    let tensors = graphs
        .iter()
        .enumerate()
        .flat_map(|(part, graph)| graph.tensors().map(move |(id, info)| ((part, &info.name), id)));
    let tensors: HashMap<_, _> = tensors.collect();
    let (ids, readers) = (graph.nodes().map(|(id, _)| id).collect_vec(), graph.readers());
    let mut probed: ValueMap<Option<Layer>> = ids.iter().map(|_| None).collect();
    let keys = graph.keys();
    let by_key: HashMap<_, _> = keys.iter().map(|(id, key)| (&**key, id)).collect();
    for probe in &program.interface.probes {
        let value = match &probe.value {
            ProbedValue::Keyed { key, shape } => match by_key.get(&**key) {
                Some(&id) if graph[id].ty.shape == *shape => id,
                // The passes of this release keep no such value, or lay it out otherwise.
                _ if graph.knows_key(key) => continue,
                _ => return None,
            },
            ProbedValue::Numbered { value, node } => {
                *ids.get(*value).filter(|&&id| graph[id].origin.node == *node)?
            }
        };
        let (tensor, lowered) = (*tensors.get(&(probe.part, &probe.tensor))?, graphs[probe.part]);
        let node = &graph[value];
        let computed =
            lowered.producer(tensor).is_none_or(|by| !by.op.is_constant()) && node.ty.dtype.is_float();
        (computed && node.ty.size() == lowered[tensor].count()).then_some(())?;
        let largest = ElementType::of_tosa(lowered[tensor].dtype).core().largest();
        let codes = lowered[tensor].dtype.range().map(|codes| [*codes.start() as f64, *codes.end() as f64]);
        let range = codes.map_or([-largest, largest], |codes| codes.map(|code| probe.real(code)));
        let (origins, lens) = (vec![node.origin.clone()], lens(graph, &readers, value));
        let (tensor, dtype) = ((probe.part, tensor), lowered[tensor].dtype);
        probed[value] = Some(Layer { value, tensor, dtype, origins, range, probe: probe.clone(), lens });
    }
    // A clamp or a maximum that keeps its operand's quantization rounds nothing: it is one with that operand.
    let mut found: Vec<Layer> = Vec::new();
    let mut places: ValueMap<Option<usize>> = graph.table(None);
    for id in ids {
        let Some(mut layer) = probed[id].take() else { continue };
        let operand = picked_from(&graph[id]);
        match operand.map(|operand| (operand, places[operand])) {
            Some((_, Some(place))) if found[place].range == layer.range => {
                places[id] = Some(place);
                if matches!(graph[id].op, Op::Map(_) | Op::Pool { .. } | Op::Reduce { .. }) {
                    found[place].origins.append(&mut layer.origins);
                }
                continue;
            }
            Some((operand, None)) if graph[operand].ty.dtype.is_float() => {
                layer.origins.insert(0, graph[operand].origin.clone())
            }
            _ => {}
        }
        places[id] = Some(found.len());
        found.push(layer);
    }
    found.iter_mut().for_each(|layer| layer.origins.dedup_by(|a, b| a.label() == b.label()));
    Some(found)
}

/// The one operand of which each element of the result is an element, unless it is a bound or padding.
fn picked_from(node: &Node) -> Option<ValueId> {
    node.carried().into_iter().exactly_one().ok()
}

/// A range is cut to what its readers can tell apart, such as -7 to 7 before a sigmoid, and that clipping is harmless.
/// So a value that only passes through such operators is judged by what comes out of them.
fn lens(graph: &Graph, readers: &ValueMap<Vec<ValueId>>, value: ValueId) -> Vec<ValueId> {
    let (mut lens, mut seen) = (Vec::new(), value);
    while let (&[reader], false) = (&readers[seen][..], graph.is_output(seen)) {
        let node = &graph[reader];
        let picks = picked_from(node).is_some();
        if node.operands.len() > 1 || !(picks || matches!(node.op, Op::Map(_) | Op::Softmax { .. })) {
            break;
        }
        lens.push(reader);
        seen = reader;
        if !picks {
            break;
        }
    }
    lens
}

impl Layer {
    /// The reals that the lowered model's `codes` stand for, in the type and shape of `like`.
    pub(super) fn decode(&self, codes: &tosa::Tensor, like: &Tensor) -> Tensor {
        let reals = codes
            .to_floats()
            .into_iter()
            .enumerate()
            .map(|(at, code)| (self.probe.real(code) / self.probe.gain(at) + self.probe.offset()) as f32);
        Tensor::floats(like.shape(), reals.collect()).cast(like.dtype())
    }

    /// The values as they meet the range.
    pub(super) fn equalised(&self, float: &Tensor) -> impl Iterator<Item = f64> {
        float.values().enumerate().map(|(at, x)| (x - self.probe.offset()) * self.probe.gain(at))
    }

    pub(super) fn noise(&self, graph: &Graph, got: &Tensor, expected: &Tensor) -> Noise {
        saturated_noise(&self.seen(graph, got), &self.seen(graph, expected))
    }

    /// The values that lie outside the range, and whose readers would notice.
    pub(super) fn clipped(&self, graph: &Graph, float: &Tensor) -> Share {
        let ([low, high], step) = (self.range, self.probe.scale);
        let clip = |(at, x): (usize, f64)| {
            let stored = (x - self.probe.offset()) * self.probe.gain(at);
            if stored < low - step || stored > high + step {
                stored.clamp(low, high) / self.probe.gain(at)
            } else {
                x
            }
        };
        let clipped = Tensor::floats(
            float.shape(),
            float.values().enumerate().map(|value| clip(value) as f32).collect(),
        );
        let (clipped, float) = (self.seen(graph, &clipped.cast(float.dtype())), self.seen(graph, float));
        let finite = float.values().filter(|x| x.is_finite());
        let noticeable =
            if self.lens.is_empty() { 0.0 } else { finite.fold(0.0, |most, x| x.abs().max(most)) / 256.0 };
        Share::of(
            clipped.values().zip(float.values()).map(|(a, b)| b.is_finite() && (a - b).abs() > noticeable),
        )
    }

    fn seen(&self, graph: &Graph, value: &Tensor) -> Tensor {
        let through = |value: Tensor, &id: &ValueId| {
            graph[id].op.evaluate(&[&value]).expect("a float operator cannot fail")
        };
        self.lens.iter().fold(value.clone(), through)
    }
}

/// Rounding can take a value to a pole of the function that reads it, or out of its domain, as zero is for a
/// logarithm. The lowered function saturates there, so such a result counts as an end of the float ones.
fn saturated_noise(got: &Tensor, expected: &Tensor) -> Noise {
    let Interval { low, high } = Interval::around(expected.values().filter(|x| x.is_finite()));
    let saturated = |got: f64, expected: f64| match got {
        f64::INFINITY => high,
        f64::NEG_INFINITY => low,
        _ if got.is_nan() => {
            if expected - low < high - expected {
                low
            } else {
                high
            }
        }
        _ => got,
    };
    Noise::of(got.values().zip(expected.values()).map(|(got, expected)| (saturated(got, expected), expected)))
}

#[test]
fn a_logarithm_of_zero_or_less_is_the_lowest_one() {
    let got = Tensor::floats(&[3], vec![f32::NEG_INFINITY, f32::NAN, 0.0]);
    let noise = saturated_noise(&got, &Tensor::floats(&[3], vec![-8.0, -6.0, 0.0]));
    assert!((noise.sqnr_db() - 10.0 * 25f64.log10()).abs() < 1e-9);
}

#[test]
fn a_value_is_judged_through_all_that_only_carries_it() {
    let text =
        "x = input f32[1,2,2,1] \n p = pad x [[0,0],[1,1],[1,1],[0,0]] \n r = resize p nearest size=[8,8]
                s = sigmoid r \n t = tanh s \n output t";
    let graph: Graph = text.parse().unwrap();
    let lens = lens(&graph, &graph.readers(), graph.inputs[0].value);
    assert_eq!(lens.iter().map(|&id| &graph[id].origin.node).join(" "), "p r s");
}
