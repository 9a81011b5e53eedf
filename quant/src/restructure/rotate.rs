//! Rotating a residual stream, so that each of its few huge channels is spread over all of them.
//!
//! Sums and norms commute with an orthogonal matrix that keeps means. So the layers that write the stream apply the
//! matrix, and those that read it undo it. Where something else does either, a linear layer is added.

use std::collections::BTreeMap;

use graph::{BinaryOp, DType, Graph, Op, Reduction, Tensor, Val, ValueId, ValueMap};
use kernels::Rotation;
use rayon::prelude::*;

use super::layer::{Layer, identity, linear};
use crate::analysis::DisjointSets;

/// The layers that a stream's ends need may add at most one weight for so many that are there already.
const WEIGHTS_PER_ADDED_WEIGHT: usize = 8;

/// How many of a node's first operands it passes a rotation of the last axis on from, if it does.
fn carried(graph: &Graph, id: ValueId) -> Option<usize> {
    let node = &graph[id];
    let last = node.ty.rank().checked_sub(1).filter(|_| node.ty.dtype == DType::F32 && node.ty.size() > 0)?;
    let width = |place: usize| graph[node.operands[place]].ty.shape.last().copied();
    let count = match &node.op {
        Op::Binary(BinaryOp::Add | BinaryOp::Sub) => 2,
        Op::Concat { .. } => node.operands.len(),
        Op::Binary(BinaryOp::Mul | BinaryOp::Div) if width(1) == Some(1) => 1,
        Op::Map(function) if function.as_line().is_some_and(|line| line.is_plain() && !line.is_even) => 1,
        Op::Normalize { axes, .. } if *axes == [last] => 1,
        Op::Permute(order) if order[last] == last => 1,
        Op::Gather { axis } if *axis != last && width(1) == Some(1) => 1,
        Op::Pad { value: 0.0, .. }
        | Op::Reduce { reduction: Reduction::Sum | Reduction::Mean, .. }
        | Op::Reshape(_)
        | Op::Slice(_)
        | Op::Tile(_) => 1,
        _ => return None,
    };
    (0..count).all(|place| width(place) == Some(node.ty.shape[last])).then_some(count)
}

/// The values that must be rotated together.
struct Stream {
    members: Vec<ValueId>,
    first_norm: ValueId,
}

fn streams(graph: &Graph, layers: &ValueMap<Option<Layer<'_>>>) -> Vec<Stream> {
    let is_layer = |id: ValueId| layers[id].is_some_and(Layer::is_dense);
    let can_be_member = |id: ValueId| carried(graph, id).is_some() || is_layer(id);
    let carriers = |id: ValueId| graph[id].operands[..carried(graph, id).unwrap_or(0)].iter().copied();
    let mut sets = DisjointSets::new(graph);
    for (id, _) in graph.nodes() {
        carriers(id).filter(|&operand| can_be_member(operand)).for_each(|operand| sets.join(operand, id));
    }
    let mut all = BTreeMap::<_, Vec<_>>::new();
    graph.nodes().for_each(|(id, _)| all.entry(sets.root(id)).or_default().push(id));
    let readers = graph.readers();
    let stream = |members: Vec<ValueId>| {
        let first_norm = members.iter().copied().find(|&id| matches!(graph[id].op, Op::Normalize { .. }))?;
        carried(graph, first_norm)?;
        let around = || members.iter().flat_map(|&id| &readers[id]).copied();
        let entries = members
            .iter()
            .flat_map(|&id| carriers(id))
            .filter(|&id| !can_be_member(id) && graph.constant(id).is_none());
        let exits = around().filter(|&reader| !can_be_member(reader));
        let added = (entries.count() + exits.count()) * graph[first_norm].ty.shape.last()?.pow(2);
        let weights: usize = members
            .iter()
            .copied()
            .chain(around())
            .filter_map(|id| layers[id])
            .map(|it| it.weights().len())
            .sum();
        let is_inside = !members.iter().any(|&id| graph.is_output(id));
        (is_inside && weights > 0 && added * WEIGHTS_PER_ADDED_WEIGHT <= weights)
            .then_some(Stream { members, first_norm })
    };
    all.into_values().filter_map(stream).collect()
}

/// The first norm of each stream that can be rotated.
pub(super) fn candidates(graph: &Graph) -> Vec<ValueId> {
    streams(graph, &Layer::all(graph)).into_iter().map(|stream| stream.first_norm).collect()
}

/// `None` unless all of `norms` are candidates.
pub(super) fn apply(graph: Graph, norms: &[ValueId]) -> Option<Graph> {
    if norms.is_empty() {
        return Some(graph);
    }
    let (layers, mut is_rotated) = (Layer::all(&graph), graph.table(false));
    let streams = streams(&graph, &layers);
    for norm in norms {
        streams
            .iter()
            .find(|stream| stream.first_norm == *norm)?
            .members
            .iter()
            .for_each(|&id| is_rotated[id] = true);
    }
    let touched = layers.iter().filter_map(|(_, layer)| *layer);
    let touched: Vec<_> =
        touched.filter(|it| it.is_dense() && (is_rotated[it.id] || is_rotated[it.input])).collect();
    let fold = |layer: Layer<'_>| {
        let (mut weight, mut bias) = (layer.weight.clone(), layer.bias.clone());
        if is_rotated[layer.input] {
            weight = rotated(weight, Axis::Last);
        }
        if is_rotated[layer.id] {
            [weight, bias] = [weight, bias].map(|it| rotated(it, Axis::First));
        }
        (layer.id, [weight, bias])
    };
    let folded: BTreeMap<_, _> = touched.into_par_iter().with_max_len(1).map(fold).collect();
    Some(graph.rewrite(|builder, id, operands| {
        let node = &graph[id];
        if let Some([weight, bias]) = folded.get(&id).cloned() {
            return Some(
                builder
                    .add(node.op.clone(), &[operands[0], builder.constant(weight), builder.constant(bias)]),
            );
        }
        let carried = carried(&graph, id).filter(|_| is_rotated[id]).unwrap_or(0);
        let suited = operands.iter().enumerate().map(|(place, &operand)| {
            match (is_rotated[node.operands[place]], place < carried, operand.as_constant()) {
                (false, true, Some(constant)) => builder.constant(rotated(constant, Axis::Last)),
                (false, true, None) => multiplied(operand, Axis::First),
                (true, false, _) => multiplied(operand, Axis::Last),
                (true, true, _) | (false, false, _) => operand,
            }
        });
        Some(builder.add(node.op.clone(), &suited.collect::<Vec<_>>()))
    }))
}

/// Rotating a weight's first axis rotates its results. Rotating its last undoes a rotation of its input.
#[derive(Clone, Copy)]
enum Axis {
    First,
    Last,
}

fn rotated(tensor: Tensor, axis: Axis) -> Tensor {
    let shape = tensor.shape();
    let (length, inner) = match axis {
        Axis::First => (shape[0], shape[1..].iter().product()),
        Axis::Last => (shape[shape.len() - 1], 1),
    };
    tensor.map_floats(|values| Rotation::keeping_means(length).apply(values, inner))
}

/// A linear layer whose weight is the identity, rotated.
fn multiplied(x: Val<'_>, axis: Axis) -> Val<'_> {
    let width = x.shape()[x.rank() - 1];
    linear(x, rotated(identity(width), axis), vec![0.0; width])
}
