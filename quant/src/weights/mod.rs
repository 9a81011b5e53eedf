//! Quantizing the weights of convolutions.

use std::collections::BTreeMap;

use graph::{Graph, Op, ValueId, ValueMap};
use rayon::prelude::*;

use crate::pins::{constant, grid_of, is_constant};
use crate::{Quantization, Repr, Weights, Width};

/// Each constant weight, with the convolutions that have a constant bias and read it.
pub(crate) fn users(graph: &Graph) -> BTreeMap<ValueId, Vec<ValueId>> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for (id, node) in graph.nodes().filter(|(_, node)| matches!(node.op, Op::Convolution { .. })) {
        if node.operands[1..].iter().all(|&operand| is_constant(graph, operand)) {
            users.entry(node.operands[1]).or_default().push(id);
        }
    }
    users
}

pub(crate) fn quantize_weights(
    graph: &Graph,
    reprs: &ValueMap<Repr>,
    bits: impl Fn(ValueId) -> u32 + Sync,
) -> BTreeMap<ValueId, Weights> {
    let all = users(graph).into_par_iter().flat_map_iter(|(weight, mut users)| {
        users.retain(|&id| reprs[id] != Repr::Float);
        let Some(bits) = users.iter().map(|&id| bits(id)).max() else { return Vec::new() };
        let floats = |id| constant(graph, id).map_or(Vec::new(), |t| t.values().collect::<Vec<_>>());
        let tensor = constant(graph, weight).expect("a constant weight");
        let values = tensor.as_floats().unwrap_or_default();
        let outputs = tensor.shape()[0];
        let depth = values.len() / outputs.max(1);
        let limit = f64::from((1 << (bits - 1)) - 1);
        let pinned = grid_of(&graph[weight].op).filter(|grid| {
            grid.axis.is_none_or(|axis| axis == 0)
                && grid.zero_points.iter().all(|&z| grid.min - z >= -128 && grid.max - z <= 127)
        });
        let mut scales: Vec<f64> = (0..outputs)
            .map(|c| match pinned {
                Some(grid) => grid.scales[c % grid.scales.len()].into(),
                None => {
                    f64::from(values[c * depth..][..depth].iter().fold(0.0, |m, w| w.abs().max(m))) / limit
                }
            })
            .collect();
        for &id in &users {
            if let (Repr::Quantized(input), Repr::Quantized(output)) =
                (reprs[graph[id].operands[0]], reprs[id])
            {
                for (scale, bias) in scales.iter_mut().zip(floats(graph[id].operands[2])) {
                    *scale = scale.max(least_scale(input, output, bias));
                }
            }
        }
        scales.iter_mut().for_each(|scale| *scale = scale.max(1e-30));
        let codes: Vec<i8> = values
            .iter()
            .enumerate()
            .map(|(at, &w)| (f64::from(w) / scales[at / depth]).round() as i8)
            .collect();
        let weights = |id: ValueId| Weights {
            codes: codes.clone(),
            scales: scales.clone(),
            bias: floats(graph[id].operands[2]),
        };
        users.iter().map(|&id| (id, weights(id))).collect::<Vec<_>>()
    });
    all.collect()
}

/// The finest scale of a channel at which its bias leaves half of the accumulator free, and its rescale has a
/// multiplier that TOSA can express.
fn least_scale(input: Quantization, output: Quantization, bias: f64) -> f64 {
    let room = match input.width {
        Width::Int8 => 2f64.powi(30),
        Width::Int16 => 2f64.powi(38),
    };
    (bias.abs() / room).max(output.scale * 2f64.powi(-30)) / input.scale
}
