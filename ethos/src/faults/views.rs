//! Operators that Vela gives the wrong addresses.
//!
//! It makes no copy for a SLICE, a CONCAT, a PAD or a RESHAPE, but has the operator beside it read or write a view of
//! a tensor. Where it then builds that operator from several, it may forget the view.

use tosa::{DType, Op, Operator, TensorId};

use super::hazards::{is_fused, zero_pad_before};
use crate::analysis::flow::{Flow, is_binary, is_dropped};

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

/// Vela makes an unfused RESCALE once for each of its readers, with that reader's shape for the result. That is another
/// shape than the input's if a RESHAPE follows a second RESCALE, which Vela has fused into the reader.
pub(crate) fn is_shared_in_other_shape(flow: &Flow<'_>, rescale: &Operator) -> bool {
    let reshapes = |reader: &&Operator| {
        matches!(reader.op, Op::Rescale { .. })
            && flow.readers(reader.output).iter().any(|it| it.op == Op::Reshape)
    };
    let readers = flow.readers(rescale.output);
    readers.len() > 1 && readers.iter().any(reshapes) && !is_fused(flow, rescale)
}

/// A tensor and its RESHAPEs are one tensor to Vela, with the shape of the last. Where it builds an operator from
/// several, it takes that shape for the operand's.
pub(crate) fn has_other_shape(flow: &Flow<'_>, id: TensorId, shape: &[usize]) -> bool {
    let is_other = |reader: &&Operator| is_dropped(reader) && flow[reader.output].shape != shape;
    flow[id].shape != shape || flow.readers(flow.storage(id)).iter().any(is_other)
}

/// Vela may reshape a maximum, or the like, to one along the second of three axes. It then forgets a slice or a join.
/// After a sum that it has reshaped alike, it sets aside too little memory between the two.
pub(crate) fn reduces_wrongly(flow: &Flow<'_>, operator: &Operator, axis: usize) -> bool {
    fn follows_sum(flow: &Flow<'_>, id: TensorId) -> bool {
        flow.source(id).is_some_and(|source| match source.op {
            Op::Rescale { .. } | Op::Clamp { .. } | Op::Table => follows_sum(flow, source.inputs[0]),
            _ => matches!(source.op, Op::ReduceSum { .. }),
        })
    }
    let input = operator.inputs[0];
    let is_reshaped = (flow[input].shape.len(), axis) != (3, 1);
    let has_view = !matches!(operator.op, Op::ArgMax { .. })
        && (is_slice(flow, input) || is_joined(flow, operator.output));
    is_reshaped && (has_view || axis + 1 == flow[input].shape.len() && follows_sum(flow, input))
}

/// An Ethos-U55 or U65 broadcasts one operand. If both need it, Vela first adds zeros to the first, before its RESCALE.
pub(crate) fn broadcasts_wrongly(flow: &Flow<'_>, operator: &Operator) -> bool {
    let (first, result) = (operator.inputs[0], &flow[operator.output]);
    let unscaled = flow.source(first).filter(|it| matches!(it.op, Op::Rescale { .. })).map(|it| it.inputs[0]);
    operator.inputs[..2].iter().all(|&id| flow[id].shape != result.shape)
        && unscaled.into_iter().chain([first]).any(|id| has_other_shape(flow, id, &flow[first].shape))
}

/// Vela runs a window, or an operator that broadcasts, once for each image. If there are just two, it notes no addresses
/// for the second, so a transfer does not wait for that one.
pub(crate) fn runs_on_pair(flow: &Flow<'_>, operator: &Operator) -> bool {
    let result = &flow[operator.output];
    let is_split = match operator.op {
        Op::Conv2d { .. } | Op::DepthwiseConv2d { .. } | Op::AvgPool2d { .. } | Op::MaxPool2d { .. } => true,
        ref op => {
            is_binary(op)
                && operator.inputs[..2].iter().any(|&id| (2..result.count()).contains(&flow[id].count()))
        }
    };
    is_split && matches!(result.shape[..], [.., 2, _, _, _])
}

/// Vela pads a batch by copying runs as long as all of the later axes together. An Ethos-U55 or U65 copies int32 as twice
/// as many int16, and Vela drops what then passes `longest`.
pub(crate) fn pads_in_part(flow: &Flow<'_>, pad: &Operator, longest: usize) -> bool {
    let (input, result) = (&flow[pad.inputs[0]], &flow[pad.output].shape);
    let first = input.shape.iter().zip(result).position(|(from, to)| from != to);
    input.dtype == DType::Int32
        && matches!(input.shape[..], [(2..), _, _, _] | [_, _, _, _, _, ..])
        && first.is_some_and(|axis| 2 * result[axis + 1..].iter().product::<usize>() > longest)
}
