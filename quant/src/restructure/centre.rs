//! Taking the means out of an attention's keys and values, by changing the biases of the layers that make them.
//!
//! The keys' mean adds the same to all the scores of a row, which a softmax ignores. The values' mean comes out of the
//! attention as it went in, since a row's weights add up to one, so the next layer's bias can put it back. What is left
//! has a narrower range, and no longer magnifies the rounding of the attention weights.

use std::collections::BTreeMap;

use graph::{BinaryOp, EmptyRow, Graph, Op, Tensor, ValueId, ValueMap};
use itertools::{Itertools, izip};

use super::channels::{broadcast, numbers, same_along};
use super::layer::Layer;
use crate::observe::watch;
use crate::{Error, Samples};

/// Who puts a layer's means back.
enum Heir<'g> {
    /// Those of keys are not missed.
    Nobody,
    /// With the channel that each of its inputs comes from.
    Layer(Layer<'g>, Vec<usize>),
}

struct Finder<'g> {
    graph: &'g Graph,
    layers: ValueMap<Option<Layer<'g>>>,
    readers: ValueMap<Vec<ValueId>>,
}

impl<'g> Finder<'g> {
    /// Each layer that makes keys or values, and nothing else.
    fn candidates(graph: &'g Graph) -> BTreeMap<ValueId, (Layer<'g>, Heir<'g>)> {
        let finder = Self { graph, layers: Layer::all(graph), readers: graph.readers() };
        let layers = finder.layers.iter().filter_map(|(_, layer)| *layer);
        layers.filter_map(|layer| Some((layer.id, (layer, finder.heir(layer)?)))).collect()
    }

    fn heir(&self, layer: Layer<'g>) -> Option<Heir<'g>> {
        let (graph, shape) = (self.graph, &self.graph[layer.id].ty.shape);
        let channels = Tensor::ints(&[layer.outputs()], (0..layer.outputs() as i64).collect());
        let row = [vec![1; shape.len() - 1], vec![layer.outputs()]].concat();
        let (operand, product, channels) =
            self.follow(layer.id, channels.reshape(&row), |op| *op == Op::MatMul)?;
        let (&[left, right], last) = (&graph[product].operands[..], graph[product].ty.rank() - 1) else {
            return None;
        };
        (right == operand).then_some(())?;
        if self.is_sum_of_one(left) {
            let (_, next, channels) =
                self.follow(product, same_along(&channels, |axis| axis == last - 1)?, Op::is_linear_layer)?;
            let channels = same_along(&channels, |axis| axis + 1 < channels.shape().len())?;
            return Some(Heir::Layer(self.layers[next]?, numbers(&channels).collect()));
        }
        same_along(&channels, |axis| axis == last)?;
        let mut scores = product;
        loop {
            let reader = self
                .only_reader(scores)
                .filter(|&reader| graph[reader].ty.shape == graph[scores].ty.shape)?;
            match &graph[reader].op {
                Op::Softmax { axis, .. } if *axis == last => return Some(Heir::Nobody),
                Op::Binary(BinaryOp::Add) => scores = reader,
                Op::Map(function) if function.as_line().is_some_and(|it| it.is_plain() && !it.is_even) => {
                    scores = reader
                }
                _ => return None,
            }
        }
    }

    fn only_reader(&self, id: ValueId) -> Option<ValueId> {
        self.readers[id].iter().copied().exactly_one().ok().filter(|_| !self.graph.is_output(id))
    }

    /// Follows a value that is only moved until an operator that `is_end` reads it. Gives that operand, its reader, and
    /// what has become of the value's `labels`.
    fn follow(
        &self,
        id: ValueId,
        labels: Tensor,
        is_end: impl Fn(&Op) -> bool,
    ) -> Option<(ValueId, ValueId, Tensor)> {
        let readers = std::iter::successors(self.only_reader(id), |&id| self.only_reader(id));
        let mut path =
            readers.take_while_inclusive(|&reader| self.graph[reader].op.only_moves()).collect_vec();
        let end = path.pop().filter(|&end| is_end(&self.graph[end].op))?;
        let labels = broadcast(&labels, &self.graph[id].ty.shape);
        let labels = path.iter().fold(labels, |labels, &step| self.graph[step].op.move_labels(&[labels]));
        Some((path.last().copied().unwrap_or(id), end, labels))
    }

    fn is_sum_of_one(&self, id: ValueId) -> bool {
        let node = &self.graph[id];
        matches!(node.op, Op::Softmax { axis, log: false, empty_row: EmptyRow::Nan | EmptyRow::Uniform } if axis + 1 == node.ty.rank())
    }
}

/// For each layer that can lose them, the means of its output channels.
pub(super) fn choose(graph: &Graph, samples: &dyn Samples) -> Result<Vec<(ValueId, Vec<f32>)>, Error> {
    let candidates = Finder::candidates(graph);
    if candidates.is_empty() {
        return Ok(Vec::new());
    }
    let seen = watch(graph, samples, |means: &mut BTreeMap<_, _>, id, value| {
        let mean =
            || Op::Reduce { reduction: graph::Reduction::Mean, axes: (0..value.shape().len() - 1).collect() };
        means.extend(candidates.get(&id).and_then(|_| Some((id, mean().evaluate(&[value]).ok()?))));
    })?;
    let means = candidates.into_iter().map(|(id, (layer, _))| {
        let mut means = vec![0.0; layer.outputs()];
        for own in seen.iter().filter_map(|(_, of_sample)| of_sample.get(&id)) {
            izip!(&mut means, own.values()).for_each(|(mean, own)| *mean += own as f32 / seen.len() as f32);
        }
        (id, means)
    });
    Ok(means.collect())
}

/// `None` unless `means` are finite, and for layers that can lose them.
pub(super) fn apply(graph: Graph, means: &[(ValueId, Vec<f32>)]) -> Option<Graph> {
    if means.is_empty() {
        return Some(graph);
    }
    let (mut candidates, mut biases) = (Finder::candidates(&graph), BTreeMap::<ValueId, Tensor>::new());
    for (id, means) in means {
        let fits =
            |layer: &Layer<'_>| layer.outputs() == means.len() && means.iter().all(|mean| mean.is_finite());
        let (layer, heir) = candidates.remove(id).filter(|(layer, _)| fits(layer))?;
        let bias = biases.remove(id).unwrap_or_else(|| layer.bias.clone());
        biases.insert(*id, bias.map_floats(|bias| izip!(bias, means).for_each(|(bias, mean)| *bias -= mean)));
        if let Heir::Layer(heir, channels) = heir {
            let bias = &biases.remove(&heir.id).unwrap_or_else(|| heir.bias.clone());
            biases.insert(
                heir.id,
                Layer { bias, ..heir }
                    .bias_for_centred(&channels.iter().map(|&channel| means[channel]).collect_vec()),
            );
        }
    }
    Some(graph.rewrite(|builder, id, operands| {
        let bias = builder.constant(biases.get(&id)?.clone());
        Some(builder.add(graph[id].op.clone(), &[operands[0], operands[1], bias]))
    }))
}
