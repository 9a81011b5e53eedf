//! Rounding the weights of convolutions.

mod layers;
mod patches;
mod rounding;

use std::collections::BTreeMap;

use graph::{Graph, Op, ValueId, ValueMap};
use rayon::prelude::*;

use self::layers::{asked_bits, gives_exact_zeros, users};
pub(crate) use self::layers::{bias, is_annotated, is_storable, least_scale};
use self::patches::Patches;
use self::rounding::Matrix;
use crate::options::Override;
use crate::problem::Problem;
use crate::{Effort, Options, Repr, Weights};

/// How many of an output channel's weights can make up for one another's rounding errors. Large blocks take
/// long, and pay where the errors are large.
fn block(effort: Effort, bits: u32) -> usize {
    match (effort, bits) {
        (Effort::Low, _) => 1,
        (Effort::Normal, 8..) => 36,
        (Effort::Normal, _) => 144,
        (Effort::High, _) => 1152,
    }
}

/// How many patches to keep for each convolution: a few for each weight of a block.
pub(crate) fn quotas(graph: &Graph, overrides: &ValueMap<Override>, options: &Options) -> ValueMap<usize> {
    let mut quotas = graph.table(0);
    for (weight, users) in users(graph).into_iter().filter(|&(weight, _)| !is_annotated(graph, weight)) {
        let depth: usize = graph[weight].ty.shape[1..].iter().product();
        let bits = asked_bits(overrides, &users).unwrap_or(options.weight_bits);
        let patches = (4 * depth.min(block(options.effort, bits))).max(64);
        users.iter().for_each(|&user| quotas[user] = patches.div_ceil(users.len()));
    }
    quotas
}

/// The weights of each quantized convolution. Those that share a weight share its codes too, so that it is stored once.
///
/// `earlier` is the result for other `reprs`. Fitting is slow, so a layer whose scales stay the same keeps its codes.
pub(crate) fn round(
    problem: Problem<'_>,
    reprs: &ValueMap<Repr>,
    earlier: &BTreeMap<ValueId, Weights>,
) -> BTreeMap<ValueId, Weights> {
    let shared: Vec<_> = users(problem.graph).into_iter().collect();
    let each = shared.into_par_iter().with_max_len(1).filter_map(|(weight, mut users)| {
        users.retain(|&id| reprs[id] != Repr::Float);
        shared_weights(problem, reprs, weight, &users, earlier)
    });
    each.flatten_iter().collect()
}

fn shared_weights(
    problem: Problem<'_>,
    reprs: &ValueMap<Repr>,
    weight: ValueId,
    users: &[ValueId],
    earlier: &BTreeMap<ValueId, Weights>,
) -> Option<Vec<(ValueId, Weights)>> {
    let graph = problem.graph;
    let Op::Convolution { groups, .. } = graph[*users.first()?].op else { return None };
    let tensor = graph.held_constant(weight)?;
    let (values, shape) = (tensor.as_floats()?, tensor.shape());
    let matrix = Matrix { values, depth: values.len() / shape[0], width: *shape.last()?, groups };

    let asked = asked_bits(problem.overrides, users);
    let bits = asked.unwrap_or(problem.options.weight_bits);
    let limit = f32::from((1u8 << (bits - 1)) - 1);
    let grid = graph[weight].op.grid().filter(|grid| asked.is_none() && is_storable(grid));
    let mut scales = match grid {
        Some(grid) => grid.scales.iter().cycle().take(shape[0]).map(|&scale| scale.into()).collect(),
        None => matrix.scales(limit),
    };
    for &id in users {
        for (scale, bias) in scales.iter_mut().zip(bias(graph, id)) {
            *scale = least_scale(graph, reprs, id, bias).max(*scale);
        }
    }

    let unchanged =
        |id: &ValueId| Some((*id, earlier.get(id).filter(|weights| weights.scales == scales)?.clone()));
    if let unchanged @ Some(_) = users.iter().map(unchanged).collect() {
        return unchanged;
    }

    // Patches line up with the weight only if all its users divide it into the same groups.
    let alike = users
        .iter()
        .all(|&id| graph[graph[id].operands[0]].ty.shape.last() == Some(&(matrix.width * groups)));
    let kept = problem.evidence.calibration().filter(|_| alike).map(|statistics| &statistics.patches);
    let patches = kept.and_then(|kept| Patches::new(kept, users, matrix.depth * groups));
    let codes = match (grid, &patches, block(problem.options.effort, bits)) {
        (Some(_), ..) => matrix.nearest_codes(&scales, [i8::MIN.into(), i8::MAX.into()]),
        (None, Some(patches), block @ 2..) => {
            matrix.fitted_codes(&scales, limit, patches, block.min(patches.largest_block()))
        }
        (None, ..) => matrix.nearest_codes(&scales, [-f64::from(limit), limit.into()]),
    };
    let shifts = patches.map_or(Vec::new(), |patches| matrix.mean_shifts(&codes, &scales, &patches));
    let stored = users.iter().zip(std::iter::repeat_n(codes, users.len())).map(|(&id, codes)| {
        let mut bias = bias(graph, id);
        if !gives_exact_zeros(graph, id, &bias) {
            bias.iter_mut().zip(&shifts).for_each(|(bias, shift)| *bias -= shift);
        }
        (id, Weights { codes, scales: scales.clone(), bias })
    });
    Some(stored.collect())
}
