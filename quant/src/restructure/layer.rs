//! The layers that a change of their input or their result can be folded into.

use graph::{DType, Graph, Op, Tensor, Val, ValueId, ValueMap};
use itertools::izip;
use serde::{Deserialize, Serialize};

/// A factor, in quarters of an octave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Gain(i8);

impl Gain {
    /// The nearest, from `1 / most` to `most`.
    pub(super) fn near(factor: f32, most: f32) -> Self {
        Self((4.0 * factor.clamp(most.recip(), most).log2()).round() as i8)
    }

    pub(super) fn factor(self) -> f32 {
        libm::exp2f(f32::from(self.0) / 4.0)
    }

    pub(super) fn inverse(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

/// A convolution in one group, whose float32 weight is its own, and whose bias is its own or zero.
#[derive(Clone, Copy)]
pub(super) struct Layer<'g> {
    pub id: ValueId,
    pub input: ValueId,
    pub weight: &'g Tensor,
    pub bias: &'g Tensor,
}

impl<'g> Layer<'g> {
    pub(super) fn all(graph: &'g Graph) -> ValueMap<Option<Self>> {
        let readers = graph.readers();
        let is_own = |id: ValueId| readers[id].len() == 1 && !graph.is_output(id);
        let layer = |id: ValueId| {
            let (Op::Convolution { groups: 1, .. }, &[input, own, shift]) =
                (&graph[id].op, &graph[id].operands[..])
            else {
                return None;
            };
            let (weight, bias) = (graph.constant(own)?, graph.constant(shift)?);
            let is_plain = weight.dtype() == DType::F32 && weight.ty().size() > 0 && graph[id].ty.size() > 0;
            (is_plain && is_own(own) && (is_own(shift) || bias.uniform() == Some(0.0))).then_some(Self {
                id,
                input,
                weight,
                bias,
            })
        };
        graph.nodes().map(|(id, _)| layer(id)).collect()
    }

    pub(super) fn weights(self) -> &'g [f32] {
        self.weight.as_floats().unwrap_or_default()
    }

    pub(super) fn inputs(self) -> usize {
        self.weight.shape()[self.weight.shape().len() - 1]
    }

    pub(super) fn outputs(self) -> usize {
        self.weight.shape()[0]
    }

    /// Whether it may be mixed, which a pruned one may not: it would lose its zeros.
    pub(super) fn is_dense(self) -> bool {
        let some = &self.weights()[..self.weights().len().min(1 << 14)];
        4 * some.iter().filter(|&&weight| weight == 0.0).count() < some.len()
    }

    /// The bias that gives a linear layer the same results when its input has lost these means.
    pub(super) fn bias_for_centred(self, means: &[f32]) -> Tensor {
        let moved = |row: &[f32]| {
            izip!(row, means).map(|(&weight, &mean)| f64::from(weight) * f64::from(mean)).sum::<f64>()
        };
        let bias = izip!(self.bias.values(), self.weights().chunks(means.len()))
            .map(|(bias, row)| (bias + moved(row)) as f32);
        Tensor::floats(self.bias.shape(), bias.collect())
    }

    /// A few rows of the weight, each with one element for each input channel.
    pub(super) fn some_rows(self) -> impl Iterator<Item = &'g [f32]> {
        const ROWS: usize = 128;
        let rows = self.weights().chunks(self.inputs());
        rows.clone().step_by(rows.len().div_ceil(ROWS))
    }
}

/// The root mean square of each column.
pub(super) fn column_sizes<'r>(rows: impl Iterator<Item = &'r [f32]>, columns: usize) -> Vec<f32> {
    let (mut sums, mut count) = (vec![0.0; columns], 0.0);
    for row in rows {
        izip!(&mut sums, row).for_each(|(sum, weight)| *sum += weight * weight);
        count += 1.0;
    }
    sums.into_iter().map(|sum: f32| (sum / count).sqrt()).collect()
}

/// Changes a layer so that it reads channels that have these gains.
pub(super) fn undo_gains(graph: &mut Graph, layer: ValueId, gains: &[Gain]) {
    let factors: Vec<_> = gains.iter().map(|gain| gain.inverse().factor()).collect();
    graph.change_constant(graph[layer].operands[1], |weights| {
        weights
            .chunks_mut(gains.len())
            .for_each(|row| izip!(row, &factors).for_each(|(w, factor)| *w *= factor));
    });
}

/// Changes a layer so that its results have these gains.
pub(super) fn apply_gains(graph: &mut Graph, layer: ValueId, gains: &[Gain]) {
    for place in [1, 2] {
        graph.change_constant(graph[layer].operands[place], |values| {
            for (row, factor) in
                izip!(values.chunks_mut(values.len() / gains.len()), gains.iter().map(|gain| gain.factor()))
            {
                row.iter_mut().for_each(|value| *value *= factor);
            }
        });
    }
}

pub(super) fn identity(width: usize) -> Tensor {
    Tensor::floats(
        &[width, width],
        (0..width * width).map(|at| f32::from(at.is_multiple_of(width + 1))).collect(),
    )
}

/// With as many groups as the weight's shape leaves.
pub(super) fn linear(x: Val<'_>, weight: Tensor, bias: Vec<f32>) -> Val<'_> {
    let (builder, groups) = (x.builder(), x.shape()[x.rank() - 1] / weight.shape()[1]);
    let [weight, bias] = [weight, Tensor::floats(&[bias.len()], bias)].map(|tensor| builder.constant(tensor));
    builder.add(Op::Convolution { windows: Vec::new(), groups }, &[x, weight, bias])
}
