//! Ways around Vela's [hazards](super::hazards).

use tosa::{DType, Op, Operator};

use super::hazards::fixed_gain;
use super::range::{Range, factors};
use super::site::Site;
use crate::emit::Val;
use crate::lower::{LONGEST_SHIFT, rescale};

/// The operator, behind one that changes nothing and that Vela fuses with neither of its neighbours' scales.
pub(super) fn kept_apart<'e>(site: &Site<'e>) -> Val<'e> {
    let (x, Range { low, high }) = (site.inputs[0], Range::of_type(site.inputs[0].dtype()));
    let barrier = if x.dtype() == DType::Int32 { x.max(low) } else { x.clamp(low, high) };
    site.finish(site.with_operands(&[&[barrier], &site.inputs[1..]].concat(), &site.shape))
}

/// A RESCALE of a sum, with both terms shifted left until one has the [`fixed_gain`], and the sum shifted back.
pub(super) fn with_fixed_gain<'e>(site: &Site<'e>) -> Option<Val<'e>> {
    let sum = site.inputs[0].before_reshape().producer().filter(|it| matches!(it.op, Op::Add | Op::Sub))?;
    let term = |at: usize| {
        let widened = site.emitter.val(sum.inputs[at]);
        let factor = widened.inspect(|graph, id| factors(graph, graph.producer(id)?))?[0];
        let operands = widened.producer()?.inputs;
        let zero_point = site.emitter.val(operands[3]).as_constant()?.to_ints()[0];
        Some((site.emitter.val(operands[0]), zero_point as i32, factor))
    };
    let terms @ [(first, _, a), (_, _, b)] = [term(0)?, term(1)?];
    let places = (fixed_gain(first.dtype()) / a.max(b)).log2();
    let longest = site.inputs[2].inspect(Range::of).high + places;
    (places.fract() == 0.0 && longest <= f64::from(LONGEST_SHIFT)).then(|| {
        let [a, b] = terms.map(|(x, zero_point, factor)| {
            rescale(x, zero_point, &[factor * places.exp2()], DType::Int32, 0)
        });
        let mut operands = site.inputs.clone();
        operands[0] = a.binary(sum.op, b).reshape(&site.shape);
        operands[2] = (operands[2].cast(DType::Int32) + places).cast(DType::Int8);
        site.with_operands(&operands, &site.shape)
    })
}

/// The operator, with the operand at `place` computed once more for it.
pub(super) fn with_own_operand<'e>(site: &Site<'e>, place: usize) -> Option<Val<'e>> {
    let (shared, mut operands) = (site.inputs[place], site.inputs.clone());
    let Operator { op, inputs, .. } = shared.producer()?;
    let inputs: Vec<_> = inputs.into_iter().map(|id| site.emitter.val(id)).collect();
    operands[place] = site.emitter.add_unfolded(op, &inputs, shared.dtype(), &shared.shape());
    Some(site.with_operands(&operands, &site.shape))
}

/// A PAD of bools with true, as the complement of one with false.
pub(super) fn padded_with_false<'e>(site: &Site<'e>) -> Val<'e> {
    let operands = [!site.inputs[0], site.inputs[1], site.emitter.number(DType::Bool, 1, 0.0)];
    !site.with_operands(&operands, &site.shape)
}
