//! An operator as a rule sees it: with its operands in the new graph, and the operators that finish it.

use emit::{Emitter, Val, rescale};
use tosa::{DType, Graph, Op, Operator, ResizeMode, Tensor, TensorId};

use crate::analysis::range::quotients;

pub(crate) struct Match<'e> {
    pub(crate) emitter: &'e Emitter,
    pub(crate) op: Op,
    pub(crate) inputs: Vec<Val<'e>>,
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
    /// The RESCALE that alone reads an accumulator, and the activations after it. They must stay right behind
    /// whatever replaces it: Vela fuses them only there, and no operator moves int48.
    epilogue: Vec<Stage<'e>>,
}

/// A pointwise operator, less its first operand.
struct Stage<'e> {
    op: Op,
    constants: Vec<Val<'e>>,
    dtype: DType,
}

/// For each tensor, the operator that alone uses it, as its first operand.
pub(crate) fn sole_readers(graph: &Graph) -> Vec<Option<&Operator>> {
    let uses = graph.use_counts();
    let mut readers = vec![None; graph.tensor_count()];
    for operator in graph.operators() {
        if let Some(first) = operator.inputs.first().filter(|first| uses[first.index()] == 1) {
            readers[first.index()] = Some(operator);
        }
    }
    readers
}

impl<'e> Match<'e> {
    /// The match, and the old tensor that a rule's result stands for.
    pub(crate) fn new(
        old: &Graph,
        operator: &Operator,
        readers: &[Option<&Operator>],
        emitter: &'e Emitter,
        new: &[Option<Val<'e>>],
    ) -> (Self, TensorId) {
        let values = |ids: &[TensorId]| {
            ids.iter().map(|id| new[id.index()].expect("operands come before their readers")).collect()
        };
        let (mut epilogue, mut last) = (Vec::new(), operator);
        while let Some(next) =
            readers[last.output.index()].filter(|next| finishes(old, last, next, epilogue.len()))
        {
            let dtype = old[next.output].dtype;
            epilogue.push(Stage { op: next.op.clone(), constants: values(&next.inputs[1..]), dtype });
            last = next;
        }
        let (op, inputs, result) = (operator.op.clone(), values(&operator.inputs), &old[operator.output]);
        (
            Self { emitter, op, inputs, dtype: result.dtype, shape: result.shape.clone(), epilogue },
            last.output,
        )
    }

    /// The same operator, on other operands.
    pub(crate) fn with_operands(&self, inputs: &[Val<'e>], shape: &[usize]) -> Val<'e> {
        self.emitter.add(self.op.clone(), inputs, self.dtype, shape)
    }

    /// The value of an operand that TOSA requires to be a constant of one element.
    pub(crate) fn zero_point(&self, operand: usize) -> i32 {
        self.inputs[operand].as_constant().map_or(0, |constant| constant.to_ints()[0] as i32)
    }

    /// The epilogue of `accumulator`, whose last axis holds the operator's channels.
    pub(crate) fn finish(&self, accumulator: Val<'e>) -> Val<'e> {
        self.epilogue.iter().fold(accumulator, |x, stage| stage.apply(x))
    }

    /// As [`Self::finish`], for some of the channels, from `start` on.
    pub(crate) fn finish_channels(&self, accumulator: Val<'e>, start: usize) -> Val<'e> {
        let count = accumulator.shape()[accumulator.rank() - 1];
        self.epilogue.iter().fold(accumulator, |x, stage| {
            let mut constants = stage.constants.clone();
            if let Op::Rescale { per_channel: true, .. } = stage.op {
                constants[..2].iter_mut().for_each(|each| *each = each.slice(0, start, count));
            }
            Stage { op: stage.op.clone(), constants, dtype: stage.dtype }.apply(x)
        })
    }

    /// Whether the finished result is one that an NPU moves freely, and no accumulator.
    pub(crate) fn can_be_moved(&self) -> bool {
        matches!(self.epilogue.last().map_or(self.dtype, |stage| stage.dtype), DType::Int8 | DType::Int16)
    }

    /// As [`Self::finish`], where the operator's result is `accumulator` times `factor`, in any type.
    /// `None` if that result is int48 and no RESCALE takes it.
    pub(crate) fn finish_scaled(&self, accumulator: Val<'e>, factor: f64) -> Option<Val<'e>> {
        let Some((first, rest)) = self.epilogue.split_first() else {
            return (self.dtype != DType::Int48).then(|| rescale(accumulator, 0, &[factor], self.dtype, 0));
        };
        let constants: Vec<Tensor> =
            first.constants.iter().map(|it| it.as_constant()).collect::<Option<_>>()?;
        let [multipliers, shifts, _, zero_point] = &constants[..] else { return None };
        let scales: Vec<f64> = quotients(multipliers, shifts).iter().map(|own| own * factor).collect();
        let rescaled = rescale(accumulator, 0, &scales, first.dtype, zero_point.to_ints()[0] as i32);
        Some(rest.iter().fold(rescaled, |x, stage| stage.apply(x)))
    }
}

/// Whether `next` continues the epilogue, which has `stages` so far and ends in `last`.
fn finishes(graph: &Graph, last: &Operator, next: &Operator, stages: usize) -> bool {
    let constant = next.inputs[1..].iter().all(|&id| graph.constant(id).is_some());
    constant
        && match (&last.op, &next.op) {
            (Op::Conv2d { .. } | Op::Conv3d { .. } | Op::DepthwiseConv2d { .. }, Op::Rescale { .. }) => true,
            (Op::MatMul | Op::Resize { mode: ResizeMode::Bilinear }, Op::Rescale { per_channel, .. }) => {
                !per_channel
            }
            (_, Op::Clamp { .. } | Op::Table) => stages > 0 && graph[next.output].dtype != DType::Int32,
            _ => false,
        }
}

impl<'e> Stage<'e> {
    fn apply(&self, x: Val<'e>) -> Val<'e> {
        x.emitter().add(self.op.clone(), &[&[x], &self.constants[..]].concat(), self.dtype, &x.shape())
    }
}
