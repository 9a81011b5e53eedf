//! Operators that Vela gives the wrong addresses.
//!
//! It makes no copy for a SLICE, a CONCAT, a PAD or a RESHAPE, but has the operator beside it read or write a view of
//! a tensor. Where it then builds that operator from several, it may forget the view.

use tosa::{DType, Op, Operator, TensorId};

use super::hazards::{is_fused, zero_pad_before};
use crate::analysis::flow::Flow;

/// Whether Vela has the reader of `id` take it straight from a larger tensor.
pub(crate) fn is_slice(flow: &Flow<'_>, id: TensorId) -> bool {
    let axes = |id: TensorId| flow[id].shape.iter().skip_while(|&&length| length == 1);
    flow.source(id).is_some_and(|source| source.op == Op::Slice && axes(source.output).eq(axes(id)))
}

/// Whether Vela has the producer of `id` write it straight into a larger tensor, with any RESCALE between them.
pub(crate) fn is_joined(flow: &Flow<'_>, id: TensorId) -> bool {
    flow.sinks(id).into_iter().any(|sink| match sink.op {
        Op::Rescale { .. } => is_joined(flow, sink.output),
        _ => matches!(sink.op, Op::Concat { .. } | Op::Pad),
    })
}

/// Vela runs a convolution or a pool once for each image, each output of a channel, or each phase of a long stride or
/// dilation. If its input is a slice, those runs lose the padding before it, and a dilation also loses its place.
pub(crate) fn splits_slice_wrongly(flow: &Flow<'_>, operator: &Operator, limits: [usize; 3]) -> bool {
    let [longest_stride, longest_dilation, longest_axis] = limits;
    let (stride, dilation, [top, _, left, _]) = match operator.op {
        Op::Conv2d { stride, dilation, pad, .. } | Op::DepthwiseConv2d { stride, dilation, pad, .. } => {
            (stride, dilation, pad)
        }
        Op::AvgPool2d { stride, pad, .. } | Op::MaxPool2d { stride, pad, .. } => (stride, [1; 2], pad),
        Op::Conv3d { .. } => return is_slice(flow, operator.inputs[0]),
        _ => return false,
    };
    let (input, pad) = (&flow[operator.inputs[0]].shape, zero_pad_before(flow, operator));
    let is_split =
        input[0] > 1 || has_multiplier(flow, operator) || stride.iter().any(|&it| it > longest_stride);
    let loses_padding = is_split && (top + left > 0 || pad.is_some());
    let loses_place =
        dilation.iter().any(|&it| it > longest_dilation) || input.iter().any(|&it| it > longest_axis);
    (loses_padding || loses_place) && is_slice(flow, pad.unwrap_or(operator).inputs[0])
}

/// Whether it is a depthwise convolution that Vela runs once for each output of a channel, and then transposes.
pub(crate) fn has_multiplier(flow: &Flow<'_>, operator: &Operator) -> bool {
    matches!(operator.op, Op::DepthwiseConv2d { .. })
        && flow[operator.inputs[1]].shape[2..].iter().all(|&it| it > 1)
}

/// An Ethos-U55 or U65 has no RESCALE from or to int32. One that is not fused becomes a MUL of whole tensors.
pub(crate) fn becomes_product(flow: &Flow<'_>, rescale: &Operator) -> bool {
    [rescale.inputs[0], rescale.output].iter().any(|&id| flow[id].dtype == DType::Int32)
        && !is_fused(flow, rescale)
}

/// Whether a RESCALE of `id` would read a slice, or be made once for each part of its input.
pub(crate) fn is_in_parts(flow: &Flow<'_>, id: TensorId) -> bool {
    flow.source(id).is_some_and(|source| match source.op {
        Op::Rescale { .. } => is_in_parts(flow, source.inputs[0]),
        _ => matches!(source.op, Op::Slice | Op::Concat { .. } | Op::Pad | Op::Tile),
    })
}

/// Whether a RESCALE to `id` would be made once for each of several readers, with the slice that it reads.
pub(crate) fn is_shared_out(flow: &Flow<'_>, id: TensorId) -> bool {
    let sinks = flow.sinks(id);
    sinks.iter().any(|sink| sink.op == Op::Slice && (sinks.len() > 1 || flow.sinks(sink.output).len() > 1))
}

/// A tensor and its RESHAPEs are one tensor to Vela, with the shape of the last. Where it builds an operator from
/// several, it takes that shape for the operand's.
pub(crate) fn has_other_shape(flow: &Flow<'_>, id: TensorId, shape: &[usize]) -> bool {
    let is_other = |reader: &&Operator| reader.op == Op::Reshape && flow[reader.output].shape != shape;
    flow[id].shape != shape || flow.readers(flow.storage(id)).iter().any(is_other)
}

/// An Ethos-U55 or U65 broadcasts one operand. If both need it, Vela first adds zeros to the first, before its RESCALE.
pub(crate) fn broadcasts_wrongly(flow: &Flow<'_>, operator: &Operator) -> bool {
    let (first, result) = (operator.inputs[0], &flow[operator.output]);
    let unscaled = flow.source(first).filter(|it| matches!(it.op, Op::Rescale { .. })).map(|it| it.inputs[0]);
    operator.inputs[..2].iter().all(|&id| flow[id].shape != result.shape)
        && unscaled.into_iter().chain([first]).any(|id| has_other_shape(flow, id, &flow[first].shape))
}
