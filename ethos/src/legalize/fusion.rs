//! Ways around Vela's [hazards](super::hazards), and its faults with [views](super::views).

use emit::{LONGEST_SHIFT, Val, rescale};
use tosa::{DType, Op, Operator};

use crate::analysis::range::{Range, factors};
use crate::faults::hazards::fixed_gain;
use crate::rewrite::Match;

/// A copy of `x` that Vela keeps, and fuses with neither of its neighbours' scales.
fn barrier(x: Val<'_>) -> Val<'_> {
    let Range { low, high } = Range::of_type(x.dtype());
    match x.dtype() {
        DType::Bool => x | 0.0,
        DType::Int32 => x + 0.0,
        _ => x.clamp(low, high),
    }
}

/// The operator, with a [`barrier`] before its operand at `place`.
pub(super) fn kept_apart<'e>(matched: &Match<'e>, place: usize) -> Val<'e> {
    let mut operands = matched.inputs.clone();
    operands[place] = barrier(operands[place]);
    matched.finish(matched.with_operands(&operands, &matched.shape))
}

/// The operator, with a [`barrier`] after it.
pub(super) fn with_own_result<'e>(matched: &Match<'e>) -> Val<'e> {
    barrier(matched.finish(matched.with_operands(&matched.inputs, &matched.shape)))
}

/// An operator of two tensors, with two neighbouring axes merged. `None` if no two broadcast alike.
pub(super) fn with_fewer_axes<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let are_alike = |axis: usize| {
        let fits = |pair: &[usize]| pair == [1, 1] || pair == &matched.shape[axis..][..2];
        matched.inputs[..2].iter().all(|x| fits(&x.shape()[axis..][..2]))
    };
    let axis = (0..matched.shape.len() - 1).find(|&axis| are_alike(axis))?;
    let merged = |mut shape: Vec<usize>| {
        let length = shape.remove(axis);
        shape[axis] *= length;
        shape
    };
    let mut operands = matched.inputs.clone();
    operands[..2].iter_mut().for_each(|x| *x = x.reshape(&merged(x.shape())));
    Some(matched.with_operands(&operands, &merged(matched.shape.clone())).reshape(&matched.shape))
}

/// A RESCALE of a sum, with both terms shifted left until one has the [`fixed_gain`], and the sum shifted back.
pub(super) fn with_fixed_gain<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let sum =
        matched.inputs[0].before_reshape().producer().filter(|it| matches!(it.op, Op::Add | Op::Sub))?;
    let term = |at: usize| {
        let widened = matched.emitter.val(sum.inputs[at]);
        let factor = widened.inspect(|graph, id| factors(graph, graph.producer(id)?))?[0];
        let operands = widened.producer()?.inputs;
        let zero_point = matched.emitter.val(operands[3]).as_constant()?.to_ints()[0];
        Some((matched.emitter.val(operands[0]), zero_point as i32, factor))
    };
    let terms @ [(first, _, a), (_, _, b)] = [term(0)?, term(1)?];
    let places = (fixed_gain(first.dtype()) / a.max(b)).log2();
    let longest = matched.inputs[2].inspect(Range::of).high + places;
    (places.fract() == 0.0 && longest <= f64::from(LONGEST_SHIFT)).then(|| {
        let [a, b] = terms.map(|(x, zero_point, factor)| {
            rescale(x, zero_point, &[factor * places.exp2()], DType::Int32, 0)
        });
        let mut operands = matched.inputs.clone();
        operands[0] = a.binary(sum.op, b).reshape(&matched.shape);
        operands[2] = (operands[2].cast(DType::Int32) + places).cast(DType::Int8);
        matched.with_operands(&operands, &matched.shape)
    })
}

/// The operator, with the operand at `place` computed once more for it.
pub(super) fn with_own_operand<'e>(matched: &Match<'e>, place: usize) -> Option<Val<'e>> {
    let (shared, mut operands) = (matched.inputs[place], matched.inputs.clone());
    let Operator { op, inputs, .. } = shared.producer()?;
    let inputs: Vec<_> = inputs.into_iter().map(|id| matched.emitter.val(id)).collect();
    operands[place] = matched.emitter.add_unfolded(op, &inputs, shared.dtype(), &shared.shape());
    Some(matched.with_operands(&operands, &matched.shape))
}
