//! Operators that Vela accepts, and that the NPU would then get wrong.

use tosa::{DType, Graph, Op, Operator};

use super::arithmetic::factors;

/// Whether an int48 result is an output, or is a convolution's and may need more than `bits`.
pub(super) fn overflows(graph: &Graph, operator: &Operator, bits: u32) -> bool {
    let largest_sum = || {
        let (weights, bias) =
            (graph.constant(operator.inputs[1])?, graph.constant(*operator.inputs.get(2)?)?);
        let depth = weights.count() / graph[operator.output].shape.last()?;
        let weight = weights.as_slice::<i8>()?.iter().map(|weight| i64::from(weight.unsigned_abs())).max()?;
        Some(bias.to_ints().into_iter().map(i64::abs).max()? - depth as i64 * weight * i64::from(i16::MIN))
    };
    graph[operator.output].dtype == DType::Int48
        && (graph.outputs().contains(&operator.output)
            || operator.inputs.len() > 1 && largest_sum() >= Some(1 << (bits - 1)))
}

/// What computes the first operand, past the operators that Vela drops.
pub(super) fn source<'g>(graph: &'g Graph, operator: &'g Operator) -> Option<&'g Operator> {
    let mut producers =
        std::iter::successors(Some(operator), |it| graph.producer(*it.inputs.first()?)).skip(1);
    producers.find(|it| !matches!(it.op, Op::Reshape | Op::Identity))
}

/// Vela interleaves the results of a depthwise convolution with several outputs for each channel by a TRANSPOSE.
pub(super) fn ends_in_transpose(graph: &Graph, operator: &Operator) -> bool {
    match operator.op {
        Op::Transpose { .. } => true,
        Op::DepthwiseConv2d { .. } => graph[operator.inputs[1]].shape[3] > 1,
        Op::Rescale { .. } => source(graph, operator).is_some_and(|source| ends_in_transpose(graph, source)),
        _ => false,
    }
}

/// Vela fuses a RESCALE with no input zero point into an operator that does not scale yet. If the RESCALE widens
/// the type, it then clips the *result* to the narrow type's range, which is wrong for a factor above 1.
pub(super) fn is_clipped(graph: &Graph, rescale: &Operator) -> Option<bool> {
    let factors_of =
        |it: &Operator| Some(factors(graph.constant(it.inputs[1])?, graph.constant(it.inputs[2])?));
    let widens = graph[rescale.inputs[0]].dtype.bytes(1) < graph[rescale.output].dtype.bytes(1);
    let source = widens.then(|| source(graph, rescale))??;
    let takes_a_scale = match source.op {
        Op::Rescale { .. } => factors_of(source)?.iter().all(|&factor| factor == 1.0),
        Op::MaxPool2d { .. } | Op::ReduceMax { .. } | Op::ReduceMin { .. } | Op::Negate | Op::Cast => true,
        Op::BitwiseAnd | Op::BitwiseOr | Op::BitwiseXor | Op::BitwiseNot => true,
        _ => false,
    };
    let is_centred = graph.constant(rescale.inputs[3])?.to_ints() == [0];
    Some(takes_a_scale && is_centred && factors_of(rescale)?.iter().any(|&factor| factor > 1.0))
}
