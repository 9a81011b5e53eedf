//! Bool tensors as int8 masks of 0 and 1.

use emit::Val;
use tosa::{DType, Op, Tensor};

use super::arithmetic::{NARROWABLE, magnitude, masked, maximum, minimum, narrow, uniform, widen};
use crate::rewrite::Match;

/// An operator that took or gave bools, whose bool operands are masks by now.
pub(super) fn rebuild<'e>(matched: &Match<'e>) -> Val<'e> {
    let operand = |at: usize| matched.inputs[at];
    match matched.op {
        Op::Const(ref bools) => {
            matched.emitter.constant(Tensor::from_ints(DType::Int8, bools.shape(), bools.to_ints()))
        }
        Op::Equal => test(difference(operand(0), operand(1)), |x| x == 0),
        Op::Greater => test(difference(operand(0), operand(1)), |x| x > 0),
        Op::GreaterEqual => test(difference(operand(0), operand(1)), |x| x >= 0),
        Op::Select => select(operand(0), operand(1), operand(2)),
        Op::LogicalNot => test(operand(0), |x| x == 0),
        Op::LogicalAnd => masked(operand(0), operand(1)),
        Op::LogicalOr => test(widen(operand(0)) + widen(operand(1)), |x| x > 0),
        Op::LogicalXor => test(widen(operand(0)) - widen(operand(1)), |x| x != 0),
        Op::ReduceAny { axis } => maximum(operand(0), axis),
        Op::ReduceAll { axis } => minimum(operand(0), axis),
        Op::Cast if matched.dtype != DType::Bool => narrow(operand(0), matched.dtype),
        Op::Cast if magnitude(operand(0)) > NARROWABLE => test(operand(0).clamp(-1.0, 1.0), |x| x != 0),
        Op::Cast => test(operand(0), |x| x != 0),
        // All others only move elements.
        _ => matched.emitter.add(matched.op.clone(), &matched.inputs, DType::Int8, &matched.shape),
    }
}

/// The mask of where `holds` is true of `x`, saturated to int8.
pub(crate) fn test(x: Val<'_>, holds: fn(i8) -> bool) -> Val<'_> {
    let entries = (i8::MIN..=i8::MAX).map(|code| i8::from(holds(code))).collect();
    narrow(x, DType::Int8).table(Tensor::new(&[256], entries))
}

/// A small number with the sign of `a - b`, which itself may overflow.
fn difference<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    if magnitude(a) + magnitude(b) <= NARROWABLE {
        return a - b;
    }
    // The neighbours of a constant cost nothing.
    let exchanged = a.as_constant().is_some();
    let (other, centre) = if exchanged { (b, a) } else { (a, b) };
    let below = centre.max(f64::from(i32::MIN + 1)) - 1.0;
    let above = centre.min(f64::from(i32::MAX - 1)) + 1.0;
    let near = other.max(below).min(above);
    if exchanged { centre - near } else { near - centre }
}

pub(super) fn select<'e>(mask: Val<'e>, if_true: Val<'e>, if_false: Val<'e>) -> Val<'e> {
    let terms = [masked(if_true, mask), masked(if_false, test(mask, |x| x == 0))];
    let sum = narrow(widen(terms[0]) + widen(terms[1]), if_true.dtype());
    let alone = |term: Val<'e>, other: Val<'e>| {
        (uniform(other) == Some(0) && term.shape() == sum.shape()).then_some(term)
    };
    alone(terms[0], if_false).or(alone(terms[1], if_true)).unwrap_or(sum)
}
