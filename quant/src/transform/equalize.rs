//! Equalisation: amplifying a value's quiet channels, so that all of them use its one scale well.
//!
//! The convolutions that make the value apply the gains, and those that read it undo them, so no operator is
//! added. Between them may lie anything that treats channels apart and commutes with a positive factor.

use std::collections::BTreeMap;

use graph::{BinaryOp, Function, Graph, Op, Reduction, ValueId, ValueMap};
use rayon::prelude::*;

use crate::analysis::{DisjointSets, Groups};
use crate::observe::Statistics;
use crate::options::Override;

/// For each value that has gains, one for each position along its last axis.
pub type Gains = BTreeMap<ValueId, Vec<f32>>;

/// A channel that was quiet in calibration may be louder later.
const MOST_GAIN: f32 = 16.0;

/// The groups of values that can have gains. All the values of one group must have the same.
pub(crate) fn channel_groups(graph: &Graph, groups: &Groups) -> Vec<Vec<ValueId>> {
    let owned =
        |id: ValueId| graph.constant(id).is_some() && groups.readers[id].len() == 1 && !graph.is_output(id);
    let is_zero = |id| graph.constant(id).and_then(|bias| bias.uniform()) == Some(0.0);
    let mut sets = DisjointSets::new(graph);
    let mut barred = graph.table(false);
    graph.leaving().for_each(|(_, id)| barred[id] = true);
    for (id, node) in graph.nodes() {
        match (&node.op, &node.operands[..]) {
            (Op::Convolution { .. }, &[x, weight, bias]) if owned(weight) && graph[weight].ty.size() > 0 => {
                barred[id] |= !(owned(bias) || is_zero(bias));
                barred[bias] = true;
                barred[x] |= node.ty.size() == 0;
            }
            _ if commutes(graph, id) => node.operands.iter().for_each(|&operand| sets.join(operand, id)),
            _ => node.operands.iter().chain([&id]).for_each(|&value| barred[value] = true),
        }
    }
    let mut channel_groups = BTreeMap::<_, Vec<_>>::new();
    graph.nodes().for_each(|(id, _)| channel_groups.entry(sets.root(id)).or_default().push(id));
    channel_groups.into_values().filter(|tied| tied.iter().all(|&id| !barred[id])).collect()
}

/// Whether gains on all of a node's operands come out as the same gains on its result.
fn commutes(graph: &Graph, id: ValueId) -> bool {
    let node = &graph[id];
    let last = node.ty.rank().wrapping_sub(1);
    let keeps_channels =
        node.operands.iter().all(|&operand| graph[operand].ty.shape.last() == node.ty.shape.last());
    let apart = match &node.op {
        // A bound such as ReLU6's stays where it is. No channel's magnitude is raised beyond the largest, so
        // none meets the bound anew, provided that it bounds the magnitude.
        Op::Map(Function::Clamp { min, max }) => *min == 0.0 || *min == -max,
        Op::Map(Function::LeakyRelu { .. })
        | Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Min | BinaryOp::Max)
        | Op::Pool { .. }
        | Op::Resize { .. }
        | Op::Reshape(_)
        | Op::Slice(_)
        | Op::Tile(_) => true,
        Op::Reduce { reduction, .. } => *reduction != Reduction::Product,
        Op::Permute(order) => order.last() == Some(&last),
        Op::Pad { value, .. } => *value == 0.0,
        _ => false,
    };
    apart && keeps_channels && node.ty.rank() > 0
}

pub(super) fn choose(
    graph: &Graph,
    groups: &Groups,
    statistics: &Statistics,
    overrides: &ValueMap<Override>,
) -> Gains {
    let choose = |tied: Vec<ValueId>| {
        // The gains of a scaling layer were chosen with its readers' weights in mind.
        if tied.iter().any(
            |&id| matches!(&graph[id].op, Op::Convolution { windows, groups: 2.. } if windows.is_empty()),
        ) {
            return None;
        }
        let mut loudness = vec![0.0; *graph[tied[0]].ty.shape.last()?];
        for &id in tied.iter().filter(|&&id| groups.leader[id] == id) {
            let extremes = statistics.extremes[id].as_ref().filter(|_| overrides[id].range.is_none())?;
            let fractions =
                extremes.channel_fractions(groups.members[id].iter().any(|&id| has_bound(&graph[id].op)))?;
            if fractions.len() != loudness.len() {
                return None;
            }
            loudness
                .iter_mut()
                .zip(fractions)
                .for_each(|(loudness, fraction)| *loudness = fraction.max(*loudness));
        }
        // A reader that mixes channels pays for their gains with coarser weights, so the two split the gap.
        let mixes = |reader: &ValueId| {
            matches!(graph[*reader].op, Op::Convolution { .. })
                && graph[graph[*reader].operands[1]].ty.shape.last() > Some(&1)
        };
        let power = if tied.iter().flat_map(|&id| &groups.readers[id]).any(mixes) { 0.5 } else { 1.0 };
        let gain = |fraction: &f32| {
            if *fraction > 0.0 { fraction.powf(-power).min(MOST_GAIN) } else { 1.0 }
        };
        let gains: Vec<_> = loudness.iter().map(gain).collect();
        Some(tied.into_iter().map(move |id| (id, gains.clone())))
    };
    channel_groups(graph, groups).into_par_iter().filter_map(choose).flatten_iter().collect()
}

/// Whether this is a clamp such as ReLU6, which has a bound other than zero.
fn has_bound(op: &Op) -> bool {
    let Op::Map(Function::Clamp { min, max }) = op else { return false };
    [min, max].iter().any(|bound| **bound != 0.0 && bound.is_finite())
}

/// Changes the weights so that each value has its gains, which must be the same throughout each channel group.
pub(super) fn apply(graph: &mut Graph, gains: &Gains) {
    let layers = graph.nodes().filter_map(|(id, node)| {
        let (&Op::Convolution { groups, .. }, &[x, weight, bias]) = (&node.op, &node.operands[..]) else {
            return None;
        };
        Some((weight, bias, groups, gains.get(&x), gains.get(&id)))
    });
    for (weight, bias, groups, before, after) in layers.collect::<Vec<_>>() {
        if before.is_none() && after.is_none() {
            continue;
        }
        let shape = graph[weight].ty.shape.clone();
        let (outputs, width) = (shape[0], shape[shape.len() - 1]);
        let undoing: Vec<_> =
            (0..width * groups).map(|channel| before.map_or(1.0, |gains| gains[channel].recip())).collect();
        graph.change_constant(weight, |values| {
            for (output, row) in values.chunks_mut(values.len() / outputs).enumerate() {
                let gain = after.map_or(1.0, |gains| gains[output]);
                let undoing = &undoing[output / (outputs / groups) * width..][..width];
                for tap in row.chunks_mut(width) {
                    tap.iter_mut().zip(undoing).for_each(|(w, undoing)| *w *= gain * undoing);
                }
            }
        });
        if let Some(gains) = after {
            graph.change_constant(bias, |values| amplify(values, gains));
        }
    }
}

/// Makes these the statistics of the graph with gains.
pub(super) fn amplify_statistics(graph: &Graph, statistics: &mut Statistics, gains: &Gains) {
    for (id, node) in graph.nodes() {
        if let (Some(extremes), Some(gains)) = (&mut statistics.extremes[id], gains.get(&id)) {
            extremes.cells_mut().for_each(|cells| amplify(cells, gains));
        }
        if let Some(gains) = node.operands.first().and_then(|x| gains.get(x)) {
            statistics.patches[id].iter_mut().for_each(|patches| amplify(patches, gains));
        }
    }
}

/// Multiplies each element by the gain of its channel.
fn amplify(values: &mut [f32], gains: &[f32]) {
    for pixel in values.chunks_mut(gains.len()) {
        pixel.iter_mut().zip(gains).for_each(|(x, gain)| *x *= gain);
    }
}
