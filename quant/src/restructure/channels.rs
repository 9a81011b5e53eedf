//! Which output channels of layers can have a gain that later layers undo.
//!
//! Each such channel has a label, which its elements carry through the graph. Elements that are added must have the
//! same gain, so their labels are tied. In a product of queries and keys they must have opposite gains, so each label
//! has an opposite too. A label that ends up tied to its own opposite can have no gain.

use graph::{BinaryOp, Graph, Op, Span, Tensor, ValueId, ValueMap};
use itertools::izip;

use super::layer::Layer;
use crate::analysis::DisjointSets;

/// The label of every element that must stay as it is. Labels are even, and each is followed by its opposite.
const FIXED: usize = 0;

pub(super) struct Channels {
    sets: DisjointSets<usize>,
    /// Each layer, with the labels of its output channels.
    pub writers: Vec<(ValueId, Vec<usize>)>,
    /// Each layer that undoes gains, with the labels of its input channels.
    pub readers: Vec<(ValueId, Vec<usize>)>,
    /// Each operand of such a layer or of a matrix product, with labels that broadcast to it.
    pub ends: Vec<(ValueId, Tensor)>,
}

impl Channels {
    pub(super) fn of(graph: &Graph) -> Self {
        let (layers, mut next) = (Layer::all(graph), FIXED + 2);
        let writers = layers.iter().filter_map(|(_, layer)| *layer).map(|layer| {
            next += 2 * layer.outputs();
            (layer.id, (next - 2 * layer.outputs()..next).step_by(2).collect())
        });
        let writers: Vec<(_, Vec<_>)> = writers.collect();
        let mut labels: ValueMap<Option<Tensor>> = graph.table(None);
        for (id, own) in &writers {
            let shape = &graph[*id].ty.shape;
            let row = [vec![1; shape.len() - 1], vec![own.len()]].concat();
            labels[*id] = Some(Tensor::ints(&row, own.iter().map(|&label| label as i64).collect()));
        }
        let mut channels =
            Self { sets: DisjointSets::of(0..next), writers, readers: Vec::new(), ends: Vec::new() };
        channels.sets.join(FIXED, FIXED ^ 1);
        for (id, node) in graph.nodes() {
            let operands: Vec<_> = node.operands.iter().map(|&operand| labels[operand].as_ref()).collect();
            match (layers[id], &operands[..]) {
                (Some(layer), [Some(x), ..]) => {
                    let row = channels.tied_along(x, 0..x.shape().len() - 1);
                    let row = broadcast(&row, &[vec![1; x.shape().len() - 1], vec![layer.inputs()]].concat());
                    channels.readers.push((id, numbers(&row).collect()));
                    channels.ends.push((layer.input, row));
                }
                (Some(_), _) => {}
                (None, _) if operands.iter().all(Option::is_none) => {}
                (None, _) => labels[id] = channels.result(graph, id, &operands),
            }
        }
        graph.leaving().filter_map(|(_, id)| labels[id].as_ref()).for_each(|labels| channels.fix(labels));
        channels
    }

    /// The classes of a label and of its opposite, unless it can have no gain.
    pub(super) fn classes(&mut self, label: usize) -> Option<[usize; 2]> {
        Some([label, label ^ 1].map(|label| self.sets.root(label))).filter(|[own, opposite]| own != opposite)
    }

    /// Labels that broadcast to the node's result. `None` stands for fixed ones.
    fn result(&mut self, graph: &Graph, id: ValueId, operands: &[Option<&Tensor>]) -> Option<Tensor> {
        let node = &graph[id];
        match (&node.op, operands) {
            (Op::Binary(BinaryOp::Add | BinaryOp::Sub), &[Some(a), Some(b)]) => {
                self.tie(a, b, false);
                Some(a.clone())
            }
            (Op::Binary(BinaryOp::Mul), &[Some(x), None] | &[None, Some(x)])
            | (Op::Binary(BinaryOp::Div), &[Some(x), None]) => Some(x.clone()),
            (Op::Map(function), &[x]) if function.as_line().is_some_and(|line| line.is_plain()) => x.cloned(),
            (Op::MatMul, &[a, Some(b)]) => {
                let [rows, columns] = [2, 1].map(|back| node.ty.rank() - back);
                let (own, result) = match a {
                    None => {
                        let own = self.tied_along(b, rows..columns);
                        (own.clone(), Some(own))
                    }
                    Some(a) => {
                        let (a, b) =
                            (self.tied_along(a, rows..columns), self.tied_along(b, columns..columns + 1));
                        let turned = [&b.shape()[..rows], &[1, b.shape()[rows]]].concat();
                        self.tie(&a, &b.reshape(&turned), true);
                        self.ends.push((node.operands[0], a));
                        (b, None)
                    }
                };
                self.ends.push((node.operands[1], own));
                result
            }
            (op, _) if op.only_moves() || matches!(op, Op::Concat { .. }) => {
                let whole = izip!(&node.operands, operands).map(|(&operand, labels)| {
                    let shape = &graph[operand].ty.shape;
                    labels.map_or_else(
                        || Tensor::full(graph::DType::I64, shape, FIXED as f64),
                        |it| broadcast(it, shape),
                    )
                });
                Some(compact(op.move_labels(&whole.collect::<Vec<_>>())))
            }
            _ => {
                operands.iter().flatten().for_each(|labels| self.fix(labels));
                None
            }
        }
    }

    fn fix(&mut self, labels: &Tensor) {
        numbers(labels).for_each(|label| self.join(FIXED, label));
    }

    fn join(&mut self, a: usize, b: usize) {
        self.sets.join(a, b);
        self.sets.join(a ^ 1, b ^ 1);
    }

    /// Ties the labels that meet when the two are broadcast.
    fn tie(&mut self, a: &Tensor, b: &Tensor, as_opposites: bool) {
        let shape: Vec<_> = izip!(a.shape(), b.shape()).map(|(&a, &b)| a.max(b)).collect();
        for (a, b) in izip!(numbers(&broadcast(a, &shape)), numbers(&broadcast(b, &shape))) {
            self.join(a, b ^ usize::from(as_opposites));
        }
    }

    /// Ties all labels along these axes, and gives one of each.
    fn tied_along(&mut self, labels: &Tensor, axes: std::ops::Range<usize>) -> Tensor {
        let first = first_along(labels, |axis| axes.contains(&axis));
        self.tie(&first, labels, false);
        first
    }
}

pub(super) fn numbers(labels: &Tensor) -> impl Iterator<Item = usize> {
    labels.as_ints().unwrap_or_default().iter().map(|&label| label as usize)
}

pub(super) fn broadcast(labels: &Tensor, shape: &[usize]) -> Tensor {
    let copies = izip!(labels.shape(), shape).map(|(&from, &to)| if from == 1 { to } else { 1 });
    Op::Tile(copies.collect()).move_labels(std::slice::from_ref(labels))
}

fn first_along(labels: &Tensor, is_cut: impl Fn(usize) -> bool) -> Tensor {
    let spans = labels
        .shape()
        .iter()
        .enumerate()
        .map(|(axis, &length)| Span::new(0, if is_cut(axis) { length.min(1) } else { length }));
    Op::Slice(spans.collect()).move_labels(std::slice::from_ref(labels))
}

/// The first labels along these axes, if all the others there are the same.
pub(super) fn same_along(labels: &Tensor, is_along: impl Fn(usize) -> bool) -> Option<Tensor> {
    Some(first_along(labels, is_along)).filter(|first| broadcast(first, labels.shape()) == *labels)
}

/// Without the axes along which they only repeat.
fn compact(labels: Tensor) -> Tensor {
    (0..labels.shape().len())
        .fold(labels, |labels, axis| same_along(&labels, |other| other == axis).unwrap_or(labels))
}
