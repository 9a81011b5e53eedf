//! Rounding the weights of convolutions.

mod coding;
mod layers;
mod patches;
mod rounding;

use std::collections::BTreeMap;

use graph::{Graph, Op, Tensor, ValueId, ValueMap};
use rayon::prelude::*;

pub(crate) use self::coding::{Coding, Offer, bits_of};
use self::layers::{asked_bits, gives_exact_zeros};
pub(crate) use self::layers::{bias, is_annotated, is_storable, least_scale, users};
use self::patches::Patches;
use self::rounding::Matrix;
use crate::options::Override;
use crate::problem::Problem;
use crate::{Effort, Options, Repr, Weights};

/// How many of an output channel's weights can make up for one another's rounding errors. Large blocks take
/// long, and pay where the errors are large.
fn block(options: &Options, bits: u32) -> usize {
    match (options.effort, bits) {
        (Effort::Low, _) => 1,
        (Effort::Normal, _) if options.goal.is_some() => 576,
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
        let patches = (4 * depth.min(block(options, bits))).max(64);
        users.iter().for_each(|&user| quotas[user] = patches.div_ceil(users.len()));
    }
    quotas
}

/// The weights of each quantized convolution. Those that share a weight share its codes too, so that it is stored once.
///
/// `codings` hold unless the user chose a width for the layer. `earlier` has results for other `reprs`.
/// Fitting is slow, so a layer whose scales stay the same keeps its codes.
pub(crate) fn round(
    problem: Problem<'_>,
    reprs: &ValueMap<Repr>,
    codings: &ValueMap<Option<Coding>>,
    earlier: &BTreeMap<ValueId, &Weights>,
) -> BTreeMap<ValueId, Weights> {
    let shared: Vec<_> = users(problem.graph).into_iter().collect();
    let each = shared.into_par_iter().with_max_len(1).filter_map(|(weight, mut users)| {
        users.retain(|&id| reprs[id] != Repr::Float);
        let coding = users.iter().find_map(|&id| codings[id]).filter(|_| has_free_coding(problem, &users));
        shared_weights(problem, reprs, (weight, coding), &users, earlier)
    });
    each.flatten_iter().collect()
}

/// Whether neither the model nor a rule says how to round the weight that these convolutions share.
pub(crate) fn has_free_coding(problem: Problem<'_>, users: &[ValueId]) -> bool {
    let is_annotated = |&id: &ValueId| is_annotated(problem.graph, problem.graph[id].operands[1]);
    asked_bits(problem.overrides, users).is_none() && !users.iter().any(is_annotated)
}

/// The ways to round a convolution's constant weight. The first is that of 8 bits.
pub(crate) fn offers(graph: &Graph, convolution: ValueId) -> Vec<Offer> {
    let weight = graph.held_constant(graph[convolution].operands[1]);
    let matrix = weight.as_ref().and_then(|weight| matrix(graph, convolution, weight));
    matrix.map_or(Vec::new(), |matrix| coding::offers(&matrix))
}

fn matrix<'w>(graph: &Graph, convolution: ValueId, weight: &'w Tensor) -> Option<Matrix<'w>> {
    let Op::Convolution { groups, .. } = graph[convolution].op else { return None };
    let (values, shape) = (weight.as_floats()?, weight.shape());
    Some(Matrix { values, depth: values.len() / shape[0], width: *shape.last()?, groups })
}

fn shared_weights(
    problem: Problem<'_>,
    reprs: &ValueMap<Repr>,
    (weight, coding): (ValueId, Option<Coding>),
    users: &[ValueId],
    earlier: &BTreeMap<ValueId, &Weights>,
) -> Option<Vec<(ValueId, Weights)>> {
    let graph = problem.graph;
    let tensor = graph.held_constant(weight)?;
    let matrix @ Matrix { groups, .. } = matrix(graph, *users.first()?, &tensor)?;

    let asked = asked_bits(problem.overrides, users);
    let (bits, share, is_pruned) = match coding {
        None => (asked.unwrap_or(problem.options.weight_bits), None, false),
        Some(Coding::Bits(bits)) => (bits, None, false),
        Some(Coding::Steps { share, is_pruned }) => (8, Some(share), is_pruned),
    };
    let limit = f32::from((1u8 << (bits.min(8) - 1)) - 1);
    let grid = graph[weight].op.grid().filter(|grid| asked.is_none() && is_storable(grid));
    let mut scales = match (grid, share) {
        (Some(grid), _) => {
            grid.scales.iter().cycle().take(tensor.shape()[0]).map(|&scale| scale.into()).collect()
        }
        (None, Some(share)) => matrix.steps(share),
        (None, None) => matrix.scales(limit),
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

    let unchanged =
        |id: &ValueId| Some((*id, earlier.get(id).copied().filter(|it| it.scales == scales)?.clone()));
    if let unchanged @ Some(_) = users.iter().map(unchanged).collect() {
        return unchanged;
    }

    // Patches line up with the weight only if all its users divide it into the same groups.
    let alike = users
        .iter()
        .all(|&id| graph[graph[id].operands[0]].ty.shape.last() == Some(&(matrix.width * groups)));
    let sampled = problem.evidence.calibration().filter(|_| alike).map(|statistics| &statistics.patches);
    let patches = sampled.and_then(|sampled| Patches::new(sampled, users, matrix.depth * groups));
    let pruned = is_pruned.then(|| matrix.pruned()).flatten();
    let kept = Matrix { values: pruned.as_deref().unwrap_or(matrix.values), ..matrix };
    let codes = match (grid, &patches, block(problem.options, bits)) {
        (Some(_), ..) => matrix.nearest_codes(&scales, [i8::MIN.into(), i8::MAX.into()]),
        (None, Some(patches), block @ 2..) => {
            let codebook = (kept.values, limit, share.map_or(0.0, coding::shrink));
            matrix.fitted_codes(&scales, codebook, patches, block.min(patches.largest_block()))
        }
        (None, ..) => kept.nearest_codes(&scales, [-f64::from(limit), limit.into()]),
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
