//! Pointwise operators that do nothing, and one spelling for those that have several.

use graph::{BinaryOp, Comparison, DType, Function, Op, Val};

use crate::patterns::Pattern;
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![constant_last, neutral_number, map, logic, cast, repeated_rounding];

fn constant_last<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    use BinaryOp::*;
    let &[a, b] = node.operands else { return None };
    let misplaced = a.holds_constant() && !b.holds_constant();
    match *node.op {
        Op::Binary(op @ (Add | Mul | Min | Max | And | Or | Xor)) if misplaced => Some(b.binary(op, a)),
        Op::Compare(comparison) if misplaced => Some(b.compare(comparison.mirrored(), a)),
        Op::Binary(Sub) if b.dtype().is_float() && b.as_constant().is_some() => Some(a + -b),
        Op::Binary(Div) if a.number() == Some(1.0) => Some(b.map(Function::Reciprocal)),
        _ => None,
    }
}

fn neutral_number<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    use BinaryOp::*;
    let Op::Binary(op) = *node.op else { return None };
    let (x, number) = node.value.with_number(op)?;
    let (float, bool) = (x.dtype().is_float(), x.dtype() == DType::Bool);
    let clamp = |min, max| (!number.is_nan()).then(|| x.map(Function::Clamp { min, max }));
    match (op, number) {
        (Mul | Div | Pow, 1.0) => Some(x),
        (FloorDiv | TruncDiv, 1.0) if !float => Some(x),
        // Adding the positive zero changes the negative one.
        (Add, 0.0) if float => number.is_sign_negative().then_some(x),
        (Add | Sub | Or | Xor | ShiftLeft | ShiftRight, 0.0) => Some(x),
        (And, 1.0) if bool => Some(x),
        (Mul | And, 0.0) if !float => Some(node.operands[1].broadcast_to(&x.shape())),
        (Or, 1.0) if bool => Some(node.operands[1].broadcast_to(&x.shape())),
        (Max, _) if float => clamp(number, f64::INFINITY),
        (Min, _) if float => clamp(f64::NEG_INFINITY, number),
        _ => None,
    }
}

fn map<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Map(function) = node.op else { return None };
    let x = node.operands[0];
    match (function, x.op()) {
        (
            Function::Clamp { min: f64::NEG_INFINITY, max: f64::INFINITY }
            | Function::Power { exponent: 1.0 },
            _,
        ) => Some(x),
        (&Function::Clamp { min, max }, Op::Map(Function::Clamp { min: low, max: high })) => {
            let both = Function::Clamp { min: low.clamp(min, max), max: high.clamp(min, max) };
            if both == (Function::Clamp { min: low, max: high }) {
                return Some(x);
            }
            Some(node.sole(x)?.operand(0).map(both))
        }
        (Function::Neg, Op::Map(Function::Neg)) => Some(x.operand(0)),
        (Function::Reciprocal, Op::Map(Function::Sqrt)) => Some(x.operand(0).map(Function::Rsqrt)),
        _ => None,
    }
}

fn logic<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    if let (Op::Select, &[condition, a, b]) = (node.op, node.operands) {
        if let Some(opposite) = condition.negated() {
            return Some(opposite.select(b, a));
        }
        let chosen = if a == b || condition.number()? != 0.0 { a } else { b };
        return Some(chosen.broadcast_to(&node.value.shape()));
    }
    let x = node.value.negated()?;
    match x.op() {
        Op::Compare(Comparison::Eq) => Some(x.operand(0).compare(Comparison::Ne, x.operand(1))),
        Op::Compare(Comparison::Ne) => Some(x.operand(0).compare(Comparison::Eq, x.operand(1))),
        _ => x.negated(),
    }
}

fn cast<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Cast(to) = *node.op else { return None };
    let x = node.operands[0];
    if x.dtype() == to {
        return Some(x);
    }
    let source = x.under(&Op::Cast(x.dtype()))?;
    let lossless = match (source.dtype().range(), x.dtype().range()) {
        (Some(from), Some(via)) => via.contains(from.start()) && via.contains(from.end()),
        (None, None) => x.dtype() == DType::F32 || source.dtype().is_float8() && !x.dtype().is_float8(),
        _ => source.dtype() == DType::Bool,
    };
    lossless.then(|| source.cast(to))
}

fn repeated_rounding<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::FakeQuant(grid) = node.op else { return None };
    let x = node.operands[0];
    (x.under(node.op).is_some() || x.grid()? == *grid).then_some(x)
}
