//! How large the sums of a convolution can grow.

use tosa::{DType, Graph, Op, Operator, Tensor};

/// The largest sum of the magnitudes of one output's weights.
pub(crate) fn heaviest(op: &Op, weights: &Tensor) -> Option<i64> {
    let (shape, codes) = (weights.shape(), weights.as_slice::<i8>()?);
    let magnitude = |code: &i8| i64::from(code.unsigned_abs());
    if let Op::DepthwiseConv2d { .. } = op {
        let outputs = shape[2] * shape[3];
        (0..outputs).map(|output| codes[output..].iter().step_by(outputs).map(magnitude).sum()).max()
    } else {
        codes.chunks(codes.len() / shape[0]).map(|row| row.iter().map(magnitude).sum()).max()
    }
}

/// The largest magnitude of a result, for an int16 input.
pub(crate) fn largest(op: &Op, weights: &Tensor, bias: &Tensor) -> Option<i64> {
    Some(bias.to_ints().into_iter().map(i64::abs).max()? - heaviest(op, weights)? * i64::from(i16::MIN))
}

/// Whether an int48 result is an output, or is a convolution's and may need more than `bits`.
pub(crate) fn overflow(graph: &Graph, operator: &Operator, bits: u32) -> bool {
    let constant = |at: usize| graph.constant(*operator.inputs.get(at)?);
    let largest = || largest(&operator.op, constant(1)?, constant(2)?);
    graph[operator.output].dtype == DType::Int48
        && (graph.outputs().contains(&operator.output) || largest() >= Some(1 << (bits - 1)))
}
