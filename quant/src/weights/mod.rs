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
/// The layers that are `fine` get 16 bits, unless the user chose a width. `earlier` is the result for other `reprs`. Fitting is slow, so a layer whose scales stay the same keeps its codes.
pub(crate) fn round(
    problem: Problem<'_>,
    reprs: &ValueMap<Repr>,
    fine: &ValueMap<bool>,
    earlier: &BTreeMap<ValueId, Weights>,
) -> BTreeMap<ValueId, Weights> {
    let shared: Vec<_> = users(problem.graph).into_iter().collect();
    let each = shared.into_par_iter().with_max_len(1).filter_map(|(weight, mut users)| {
        users.retain(|&id| reprs[id] != Repr::Float);
        let is_fine = users.iter().any(|&id| fine[id] && has_free_width(problem, id));
        shared_weights(problem, reprs, (weight, is_fine), &users, earlier)
    });
    each.flatten_iter().collect()
}

/// Whether a convolution's weights have 8 bits only because nothing else was asked for.
pub(crate) fn has_free_width(problem: Problem<'_>, id: ValueId) -> bool {
    let is_annotated = is_annotated(problem.graph, problem.graph[id].operands[1]);
    problem.overrides[id].weight_bits.is_none() && problem.options.weight_bits == 8 && !is_annotated
}

fn shared_weights(
    problem: Problem<'_>,
    reprs: &ValueMap<Repr>,
    (weight, is_fine): (ValueId, bool),
    users: &[ValueId],
    earlier: &BTreeMap<ValueId, Weights>,
) -> Option<Vec<(ValueId, Weights)>> {
    let graph = problem.graph;
    let Op::Convolution { groups, .. } = graph[*users.first()?].op else { return None };
    let tensor = graph.held_constant(weight)?;
    let (values, shape) = (tensor.as_floats()?, tensor.shape());
    let matrix = Matrix { values, depth: values.len() / shape[0], width: *shape.last()?, groups };

    let asked = asked_bits(problem.overrides, users);
    let bits = asked.unwrap_or(if is_fine { 16 } else { problem.options.weight_bits });
    let limit = f32::from((1u8 << (bits.min(8) - 1)) - 1);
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

    // Fitting and bias correction trade errors by their size in the loudest rows, and would bury the quiet ones.
    let is_wide = |&id: &ValueId| [graph[id].operands[0], id].iter().any(|&x| reprs[x] == Repr::Wide);
    if grid.is_none() && (bits == 16 || users.iter().any(is_wide)) {
        let codes = matrix.nearest_codes(&scales, [-f64::from(limit), limit.into()]);
        let fine_codes = if bits == 16 { matrix.fine_codes(&codes, &scales) } else { Vec::new() };
        let weights = Weights { codes, fine_codes, scales, bias: Vec::new() };
        return Some(
            users.iter().map(|&id| (id, Weights { bias: bias(graph, id), ..weights.clone() })).collect(),
        );
    }

    let unchanged = |id: &ValueId| {
        Some((
            *id,
            earlier
                .get(id)
                .filter(|weights| weights.scales == scales && weights.fine_codes.is_empty())?
                .clone(),
        ))
    };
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
        (id, Weights { codes, fine_codes: Vec::new(), scales: scales.clone(), bias })
    });
    Some(stored.collect())
}
