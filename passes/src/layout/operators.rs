//! Which operators work in any order of the axes, and which order each value's readers would like.

use graph::{Graph, Grid, Node, Op, ValueMap, inverse, permuted};
use itertools::Itertools;

use crate::patterns::axis_sources;

/// The operator that does the same to operands whose axes are in `order`, if it does that as cheaply.
pub(super) fn reordered(graph: &Graph, node: &Node, order: &[usize]) -> Option<Op> {
    let place = inverse(order);
    let mut op = node.op.clone();
    match &mut op {
        Op::Map(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Cast(_) => {}
        Op::FakeQuant(Grid { axis, .. }) => *axis = axis.map(|axis| place[axis]),
        Op::Reduce { axes, .. } | Op::Normalize { axes, .. } => {
            *axes = permuted(&place, axes).into_iter().sorted().collect()
        }
        Op::Scan { axis, .. }
        | Op::ArgMax { axis }
        | Op::Softmax { axis, .. }
        | Op::Concat { axis }
        | Op::Reverse { axis } => *axis = place[*axis],
        Op::Slice(spans) => *spans = permuted(spans, order),
        Op::Pad { amounts, .. } => *amounts = permuted(amounts, order),
        Op::Tile(copies) => *copies = permuted(copies, order),
        // TOSA takes whole rows from anywhere, but other patterns only with their own axes first.
        Op::Gather { axis } | Op::Scatter { axis, .. } => {
            let indices = &graph[node.operands[1]].ty;
            *axis = (indices.size() == indices.shape[*axis]).then_some(place[*axis])?;
        }
        Op::Input(_) | Op::Constant(_) | Op::Opaque(..) | Op::Reshape(_) | Op::Permute(_) => return None,
        Op::Routine(_)
        | Op::Loop(_)
        | Op::Fourier(_)
        | Op::Convolution { .. }
        | Op::MatMul
        | Op::Pool { .. }
        | Op::Resize { .. } => {
            return None;
        }
    }
    Some(op)
}

/// For each value, the order of its axes that the first reader with a need wants in memory.
pub(super) fn wishes(graph: &Graph) -> ValueMap<Option<Vec<usize>>> {
    let as_written = |id| (0..graph[id].ty.rank()).collect::<Vec<_>>();
    let mut wishes = graph.table(None);
    graph.leaving().for_each(|(_, id)| wishes[id] = Some(as_written(id)));
    for (id, node) in graph.nodes().rev() {
        let is_flexible = reordered(graph, node, &as_written(id)).is_some();
        for &operand in &node.operands {
            let wish = match node.op {
                _ if node.op.is_rearrangement() => wishes[id]
                    .as_deref()
                    .and_then(|wish| before_movement(wish, &node.op, &graph[operand].ty.shape)),
                _ if is_flexible => wishes[id].clone(),
                _ => Some(as_written(operand)),
            };
            if wish.is_some() {
                wishes[operand] = wish;
            }
        }
    }
    wishes
}

fn before_movement(wish: &[usize], op: &Op, shape: &[usize]) -> Option<Vec<usize>> {
    let known: Vec<_> = permuted(&axis_sources(op, shape)?, wish).into_iter().flatten().collect();
    Some((0..shape.len()).filter(|axis| !known.contains(axis)).chain(known.iter().copied()).collect())
}
