//! Operators that Vela accepts, and then fuses into something that computes another result.

use tosa::{DType, Op, OpKind, Operator, TensorId};

use crate::analysis::flow::{Flow, is_pointwise};
use crate::analysis::range::{Range, factors};

/// The most padding that an NPU's registers hold.
pub(crate) const PADDING: usize = 127;
/// The most operations in a chain.
const CHAIN: usize = 4;
/// The only factor that an int16 TABLE applies itself.
const TABLE_FACTOR: f64 = 1.0 / 128.0;

fn is_zero(flow: &Flow<'_>, id: TensorId) -> bool {
    flow.constant(id).is_some_and(|constant| constant.to_ints() == [0])
}

/// Vela interleaves the results of a depthwise convolution with several outputs for each channel by a TRANSPOSE.
pub(crate) fn ends_in_transpose(flow: &Flow<'_>, id: TensorId) -> bool {
    flow.source(id).is_some_and(|operator| match operator.op {
        Op::Transpose { .. } => true,
        Op::DepthwiseConv2d { .. } => flow[operator.inputs[1]].shape[3] > 1,
        Op::Rescale { .. } => ends_in_transpose(flow, operator.inputs[0]),
        _ => false,
    })
}

/// Vela fuses a RESCALE with no input zero point into the operator before it, unless both of them scale. One
/// operation saturates only once, at its end, and to the narrower of the two types.
pub(crate) fn saturates_wrongly(flow: &Flow<'_>, rescale: &Operator) -> bool {
    let is_unit =
        |it: &Operator| factors(flow, it).is_some_and(|all| all.iter().all(|&factor| factor == 1.0));
    let (from, to) = (flow[rescale.inputs[0]].dtype, flow[rescale.output].dtype);
    let widens = from.bytes(1) < to.bytes(1);
    let grows = factors(flow, rescale).is_some_and(|all| all.iter().any(|&factor| factor > 1.0));
    let is_clipped = widens && grows;
    let keeps_values = is_unit(rescale) && is_zero(flow, rescale.inputs[4]);
    let is_wrong_after = |source: &Operator| match source.op {
        Op::Rescale { .. } => {
            let fuses = is_zero(flow, source.inputs[4]) && (is_unit(source) || is_unit(rescale));
            let loses_saturation =
                from != DType::Int32 && !keeps_values && Range::is_exceeded_by(flow, source);
            fuses && (is_clipped || loses_saturation)
        }
        // These wrap, and the fused operation either wraps or saturates.
        Op::Cast if Range::is_exceeded_by(flow, source) => true,
        Op::LogicalLeftShift => is_unit(rescale) && to.bytes(1) < from.bytes(1),
        Op::MaxPool2d { .. } | Op::ReduceMax { .. } | Op::ReduceMin { .. } | Op::Negate | Op::Cast => {
            is_clipped
        }
        Op::BitwiseAnd | Op::BitwiseOr | Op::BitwiseXor | Op::BitwiseNot | Op::Select => is_clipped,
        _ => false,
    };
    is_zero(flow, rescale.inputs[3]) && flow.sources(rescale.inputs[0]).into_iter().any(is_wrong_after)
}

/// Where an Ethos-U55 or U65 adds operands of different scales, it multiplies the coarser one by just this.
pub(crate) fn fixed_gain(dtype: DType) -> f64 {
    if dtype == DType::Int8 { 19f64.exp2() } else { 14f64.exp2() }
}

/// Whether Vela would fuse the ADD or SUB before this RESCALE with the RESCALEs of its operands, though neither of
/// those has the [`fixed_gain`]. It does so for any two whole factors of 16 bits.
pub(crate) fn has_wrong_gain(flow: &Flow<'_>, rescale: &Operator) -> bool {
    let gain = |id: TensorId| {
        let mut widening = flow.source(id)?;
        while widening.op == Op::Slice {
            widening = flow.source(widening.inputs[0])?;
        }
        let [factor] = factors(flow, widening)?[..] else { return None };
        let dtype = flow[widening.inputs[0]].dtype;
        let is_fused = dtype.bytes(1) <= 2 && factor.fract() == 0.0 && factor <= f64::from(i16::MAX);
        is_fused.then_some((dtype, factor))
    };
    let is_wrong = |sum: &Operator| {
        let gains = matches!(sum.op, Op::Add | Op::Sub).then(|| gain(sum.inputs[0]).zip(gain(sum.inputs[1])));
        gains
            .flatten()
            .is_some_and(|((dtype, a), (other, b))| dtype == other && a != b && a.max(b) != fixed_gain(dtype))
    };
    flow[rescale.output].dtype != DType::Int32 && flow.sources(rescale.inputs[0]).into_iter().any(is_wrong)
}

/// The PAD with zeros that Vela takes as the padding of a convolution without any.
pub(crate) fn zero_pad_before<'g>(flow: &Flow<'g>, operator: &Operator) -> Option<&'g Operator> {
    let is_unpadded = matches!(
        operator.op,
        Op::Conv2d { pad: [0, 0, 0, 0], .. } | Op::DepthwiseConv2d { pad: [0, 0, 0, 0], .. }
    );
    flow.source(operator.inputs[0])
        .filter(|it| is_unpadded && it.op == Op::Pad && is_zero(flow, it.inputs[2]))
}

/// With such a PAD, Vela forgets the convolution's zero point, and does not ask whether the amounts fit.
pub(crate) fn absorbs_pad_wrongly(flow: &Flow<'_>, convolution: &Operator) -> bool {
    zero_pad_before(flow, convolution).is_some_and(|pad| {
        let amounts = flow.shape_constant(pad.inputs[1]).unwrap_or_default();
        amounts.iter().any(|&amount| amount > PADDING as i64) || !is_zero(flow, convolution.inputs[3])
    })
}

/// An Ethos-U85 holds true as -1. Vela turns that into 1 for an output, and for all that read the output.
pub(crate) fn is_returned_mask(flow: &Flow<'_>, id: TensorId) -> bool {
    flow[id].dtype == DType::Bool && flow.outputs().contains(&id) && flow.producer(id).is_some()
}

/// Whether a RESHAPE or an IDENTITY returns a mask that others read too. To Vela they all read the output.
pub(crate) fn returns_shared_mask(flow: &Flow<'_>, view: &Operator) -> bool {
    is_returned_mask(flow, view.output) && flow.readers(view.inputs[0]).len() > 1
}

/// Vela merges a TRANSPOSE with a RESHAPE or a TRANSPOSE before it, and a convolution with a PAD, even if that one's
/// result is an output. It makes a TRANSPOSE of its own for a MATMUL's second operand. If two cancel, what stands
/// before them writes to their result instead.
pub(crate) fn swallows_output(flow: &Flow<'_>, operator: &Operator) -> bool {
    let is_returned = |id: TensorId| [id, flow.storage(id)].iter().any(|id| flow.outputs().contains(id));
    let moves = |id: TensorId| {
        flow.producer(id).is_some_and(|it| matches!(it.op, Op::Reshape | Op::Transpose { .. }))
    };
    let transposes = |sink: &Operator| match sink.op {
        Op::MatMul => flow.storage(sink.inputs[1]) == operator.output,
        _ => matches!(sink.op, Op::Transpose { .. }),
    };
    let merges = match operator.op {
        Op::Transpose { .. } => {
            moves(operator.inputs[0]) || flow.sole_sink(operator.output).is_some_and(transposes)
        }
        Op::MatMul => return ends_in_transpose(flow, operator.inputs[1]) && is_returned(operator.inputs[1]),
        _ => zero_pad_before(flow, operator).is_some(),
    };
    merges && is_returned(operator.inputs[0])
}

/// Where tables have no memory of their own, every operation without one overwrites them. Vela forgets that for a
/// TRANSPOSE and a MATMUL, and does not load an equal table again. A CLAMP of its own, right before, reminds it.
pub(crate) fn may_be_stale(flow: &Flow<'_>, table: &Operator) -> bool {
    let entries = |it: &Operator| flow.constant(it.inputs[1]);
    let is_reminder =
        |it: &Operator| matches!(it.op, Op::Clamp { .. }) && !ends_in_transpose(flow, it.inputs[0]);
    let transposes =
        [OpKind::Transpose, OpKind::MatMul, OpKind::ReduceSum].iter().any(|&kind| !flow.all(kind).is_empty())
            || flow.all(OpKind::DepthwiseConv2d).iter().any(|it| ends_in_transpose(flow, it.output));
    transposes
        && !flow.source(table.inputs[0]).is_some_and(is_reminder)
        && flow
            .all(OpKind::Table)
            .iter()
            .any(|other| other.output != table.output && entries(other) == entries(table))
}

/// An Ethos-U85 runs a few pointwise operators as one chain, and Vela loads all of a chain's tables before it starts.
/// An int16 one fills the memory for them. No TABLE joins a chain right after a CLAMP.
pub(crate) fn overwrites_table(flow: &Flow<'_>, table: &Operator) -> bool {
    fn has_rival(flow: &Flow<'_>, id: TensorId, links: usize, is_large: bool) -> bool {
        let Some(source) = flow.source(id).filter(|it| flow.sole_sink(it.output).is_some()) else {
            return false;
        };
        let follow = |links: usize| source.inputs.iter().any(|&id| has_rival(flow, id, links, is_large));
        match source.op {
            Op::Table => is_large || flow[source.inputs[0]].dtype == DType::Int16,
            Op::Rescale { .. } | Op::Clamp { .. } => follow(links),
            _ => is_pointwise(&source.op) && links > 0 && follow(links - 1),
        }
    }
    let input = table.inputs[0];
    !flow.source(input).is_some_and(|source| matches!(source.op, Op::Clamp { .. }))
        && has_rival(flow, input, CHAIN - 1, flow[input].dtype == DType::Int16)
}

/// A GATHER or a SCATTER is a transfer, and Vela lets the next operation overwrite its indices meanwhile. That one waits
/// only if it reads the result, and it is sure to if it is the result's only reader, and needs nothing else.
pub(crate) fn may_lose_indices(flow: &Flow<'_>, transfer: &Operator) -> bool {
    let waits = |sink: &Operator| {
        matches!(sink.op, Op::Clamp { .. } | Op::Table | Op::Add | Op::LogicalOr)
            && sink.inputs[1..].iter().all(|&id| flow.constant(id).is_some())
    };
    flow.constant(transfer.inputs[1]).is_none() && !flow.sole_sink(transfer.output).is_some_and(waits)
}

/// Vela encodes equal weights with equal scales once, along with the bias and the zero point of the first.
pub(crate) fn has_twin(flow: &Flow<'_>, convolution: &Operator) -> bool {
    let constants = |it: &Operator, place: usize| flow.constant(it.inputs[place]);
    let same = |other: &Operator, place: usize| constants(other, place) == constants(convolution, place);
    let scales =
        |it: &Operator| flow.sole_sink(it.output).and_then(|sink| factors(flow, sink)).unwrap_or(vec![1.0]);
    let is_twin = |other: &Operator| {
        flow[other.inputs[1]].shape == flow[convolution.inputs[1]].shape
            && same(other, 1)
            && (!same(other, 4) || !same(other, 2) && scales(other) == scales(convolution))
    };
    let mut earlier =
        flow.all(convolution.op.kind()).iter().take_while(|other| other.output != convolution.output);
    constants(convolution, 1).is_some() && earlier.any(|other| is_twin(other))
}

/// Whether Vela is sure to make a RESCALE part of the operator before or after it, on an Ethos-U55 or U65.
pub(crate) fn is_fused(flow: &Flow<'_>, rescale: &Operator) -> bool {
    if flow[rescale.inputs[0]].dtype.bytes(1) <= 2 {
        return flow.sole_sink(rescale.output).is_some_and(|sink| takes_narrow_operands(flow, sink));
    }
    let source = flow.source(rescale.inputs[0]).filter(|source| flow.sole_sink(source.output).is_some());
    source.is_some_and(|source| match (&source.op, factors(flow, rescale).as_deref()) {
        (Op::Conv2d { .. } | Op::DepthwiseConv2d { .. }, _) | (Op::MatMul, Some([_])) => true,
        (Op::Table, Some(&[factor])) => factor == TABLE_FACTOR && flow[rescale.output].dtype == DType::Int16,
        (Op::Add | Op::Sub | Op::Mul, Some(&[factor])) => {
            let shifts = source.op == Op::Mul && !is_zero(flow, source.inputs[2]);
            factor == 1.0
                || !shifts
                    && flow[rescale.output].dtype != DType::Int32
                    && takes_narrow_operands(flow, source)
        }
        _ => false,
    })
}

/// Whether Vela fuses the RESCALEs of both operands into the operator, on an Ethos-U55 or U65.
fn takes_narrow_operands(flow: &Flow<'_>, operator: &Operator) -> bool {
    let gain = |place: usize| {
        let widening =
            flow.source(*operator.inputs.get(place)?).filter(|it| flow.sole_sink(it.output).is_some())?;
        let ([factor], dtype) =
            (factors(flow, widening)?.try_into().ok()?, flow[*widening.inputs.first()?].dtype);
        (dtype.bytes(1) <= 2).then_some((dtype, factor))
    };
    let is_narrowed = |sink: &Operator| {
        matches!(sink.op, Op::Rescale { per_channel: false, .. }) && flow[sink.output].dtype != DType::Int32
    };
    let Some(((dtype, a), (_, b))) = gain(0).zip(gain(1)).filter(|(a, b)| a.0 == b.0) else { return false };
    match operator.op {
        Op::Add | Op::Sub | Op::Mul if [a, b] == [1.0; 2] => true,
        Op::Add | Op::Sub => {
            a != b
                && f64::max(a, b) == fixed_gain(dtype)
                && flow.sole_sink(operator.output).is_some_and(is_narrowed)
        }
        _ => false,
    }
}
