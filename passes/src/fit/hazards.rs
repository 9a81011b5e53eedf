//! Operators that Vela accepts, and then fuses into something that computes another result.

use tosa::{DType, Graph, Op, Operator, TensorId};

use super::range::{Range, factors};

/// The most padding that an NPU's registers hold.
pub(super) const PADDING: usize = 127;

/// What computes a tensor, past the operators that Vela drops or turns into addresses.
pub(super) fn sources(graph: &Graph, id: TensorId) -> Vec<&Operator> {
    match graph.producer(id) {
        Some(Operator { op: Op::Reshape | Op::Identity, inputs, .. }) => sources(graph, inputs[0]),
        Some(Operator { op: Op::Concat { .. }, inputs, .. }) => {
            inputs.iter().filter_map(|&part| source(graph, part)).collect()
        }
        other => other.into_iter().collect(),
    }
}

/// What computes a tensor, past the operators that Vela drops.
pub(super) fn source(graph: &Graph, id: TensorId) -> Option<&Operator> {
    let mut producers = std::iter::successors(graph.producer(id), |it| graph.producer(*it.inputs.first()?));
    producers.find(|it| !matches!(it.op, Op::Reshape | Op::Identity))
}

fn is_zero(graph: &Graph, id: TensorId) -> bool {
    graph.constant(id).is_some_and(|constant| constant.to_ints() == [0])
}

/// Vela interleaves the results of a depthwise convolution with several outputs for each channel by a TRANSPOSE.
pub(super) fn ends_in_transpose(graph: &Graph, id: TensorId) -> bool {
    source(graph, id).is_some_and(|operator| match operator.op {
        Op::Transpose { .. } => true,
        Op::DepthwiseConv2d { .. } => graph[operator.inputs[1]].shape[3] > 1,
        Op::Rescale { .. } => ends_in_transpose(graph, operator.inputs[0]),
        _ => false,
    })
}

/// Vela fuses a RESCALE with no input zero point into the operator before it, unless both of them scale. One
/// operation saturates only once, at its end, and to the narrower of the two types.
pub(super) fn saturates_wrongly(graph: &Graph, rescale: &Operator) -> bool {
    let is_unit =
        |it: &Operator| factors(graph, it).is_some_and(|all| all.iter().all(|&factor| factor == 1.0));
    let (from, to) = (graph[rescale.inputs[0]].dtype, graph[rescale.output].dtype);
    let widens = from.bytes(1) < to.bytes(1);
    let grows = factors(graph, rescale).is_some_and(|all| all.iter().any(|&factor| factor > 1.0));
    let is_clipped = widens && grows;
    let keeps_values = is_unit(rescale) && is_zero(graph, rescale.inputs[4]);
    let is_wrong_after = |source: &Operator| match source.op {
        Op::Rescale { .. } => {
            let fuses = is_zero(graph, source.inputs[4]) && (is_unit(source) || is_unit(rescale));
            let loses_saturation =
                from != DType::Int32 && !keeps_values && Range::is_exceeded_by(graph, source);
            fuses && (is_clipped || loses_saturation)
        }
        // These wrap, and the fused operation either wraps or saturates.
        Op::Cast if Range::is_exceeded_by(graph, source) => true,
        Op::LogicalLeftShift => is_unit(rescale) && to.bytes(1) < from.bytes(1),
        Op::MaxPool2d { .. } | Op::ReduceMax { .. } | Op::ReduceMin { .. } | Op::Negate | Op::Cast => {
            is_clipped
        }
        Op::BitwiseAnd | Op::BitwiseOr | Op::BitwiseXor | Op::BitwiseNot | Op::Select => is_clipped,
        _ => false,
    };
    is_zero(graph, rescale.inputs[3]) && sources(graph, rescale.inputs[0]).into_iter().any(is_wrong_after)
}

/// Where an Ethos-U55 or U65 adds operands of different scales, it multiplies the coarser one by just this.
pub(super) fn fixed_gain(dtype: DType) -> f64 {
    if dtype == DType::Int8 { 19f64.exp2() } else { 14f64.exp2() }
}

/// Whether Vela would fuse the ADD or SUB before this RESCALE with the RESCALEs of its operands, though neither of
/// those has the [`fixed_gain`]. It does so for any two whole factors of 16 bits.
pub(super) fn has_wrong_gain(graph: &Graph, rescale: &Operator) -> bool {
    let gain = |id: TensorId| {
        let mut widening = source(graph, id)?;
        while widening.op == Op::Slice {
            widening = source(graph, widening.inputs[0])?;
        }
        let [factor] = factors(graph, widening)?[..] else { return None };
        let dtype = graph[widening.inputs[0]].dtype;
        let is_fused = dtype.bytes(1) <= 2 && factor.fract() == 0.0 && factor <= f64::from(i16::MAX);
        is_fused.then_some((dtype, factor))
    };
    let is_wrong = |sum: &Operator| {
        let gains = matches!(sum.op, Op::Add | Op::Sub).then(|| gain(sum.inputs[0]).zip(gain(sum.inputs[1])));
        gains
            .flatten()
            .is_some_and(|((dtype, a), (other, b))| dtype == other && a != b && a.max(b) != fixed_gain(dtype))
    };
    graph[rescale.output].dtype != DType::Int32 && sources(graph, rescale.inputs[0]).into_iter().any(is_wrong)
}

/// Vela takes a PAD with zeros as the padding of the convolution after it. It then forgets that one's zero point,
/// and does not ask whether the amounts fit.
pub(super) fn absorbs_pad_wrongly(graph: &Graph, convolution: &Operator) -> bool {
    let Some(Operator { op: Op::Pad, inputs, .. }) = source(graph, convolution.inputs[0]) else {
        return false;
    };
    let amounts = graph.shape_constant(inputs[1]).unwrap_or_default();
    let is_long = amounts.iter().any(|&amount| amount > PADDING as i64);
    is_zero(graph, inputs[2]) && (is_long || !is_zero(graph, convolution.inputs[3]))
}

/// An Ethos-U85 holds true as -1. Vela turns that into 1 for an output, and for all that read the output.
pub(super) fn is_returned_mask(graph: &Graph, id: TensorId) -> bool {
    graph[id].dtype == DType::Bool && graph.outputs().contains(&id) && graph.producer(id).is_some()
}

/// Vela pads bools with 1, where an Ethos-U85 needs -1.
pub(super) fn pads_with_true(graph: &Graph, pad: &Operator) -> bool {
    graph[pad.output].dtype == DType::Bool && !is_zero(graph, pad.inputs[2])
}
