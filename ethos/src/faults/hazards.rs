//! Operators that Vela accepts, and then fuses into something that computes another result.

use tosa::{DType, Op, Operator, TensorId};

use crate::analysis::flow::Flow;
use crate::analysis::range::{Range, factors};

/// The most padding that an NPU's registers hold.
pub(crate) const PADDING: usize = 127;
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
    let mut earlier = flow.convolutions().iter().take_while(|other| other.output != convolution.output);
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
