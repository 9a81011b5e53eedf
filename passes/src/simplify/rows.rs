//! Softmax and the norms, made whole again from their steps.

use graph::BinaryOp::{Add, Div, Mul, Sub};
use graph::{Comparison, EmptyRow, Function, Op, Reduction, Val};

use crate::patterns::Pattern;
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![softmax, safe_softmax, never_empty, normalize];

/// How far above a softmax its scores are followed.
const MAX_DEPTH: usize = 6;

/// The operand and the axes of a reduction.
fn reduced(y: Val<'_>, expected: Reduction) -> Option<(Val<'_>, Vec<usize>)> {
    match y.op() {
        Op::Reduce { reduction, axes } if reduction == expected => Some((y.operand(0), axes)),
        _ => None,
    }
}

/// The dividend and the divisor.
fn quotient(y: Val<'_>) -> Option<[Val<'_>; 2]> {
    y.pair(Div).or_else(|| y.either(Mul, |a, b| Some([a, b.mapped(Function::Reciprocal)?])))
}

/// `exp(s) / sum(exp(s))` or `s - log(sum(exp(s)))`, where `s = x - max(x)`.
fn softmax<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (shifted, total, log) = match node.value.pair(Sub) {
        Some([shifted, logarithm]) => (shifted, logarithm.mapped(Function::Log)?, true),
        None => quotient(node.value).and_then(|[a, total]| Some((a.mapped(Function::Exp)?, total, false)))?,
    };
    let ([x, top], (terms, axes)) = (shifted.pair(Sub)?, reduced(total, Reduction::Sum)?);
    let [axis] = axes[..] else { return None };
    let whole = terms.mapped(Function::Exp)? == shifted && reduced(top, Reduction::Max)? == (x, axes);
    whole.then(|| x.apply(Op::Softmax { axis, log, empty_row: EmptyRow::Nan }))
}

/// `softmax(x)` where any of the row is not -inf, and zero elsewhere.
fn safe_softmax<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (Op::Select, &[condition, a, b]) = (node.op, node.operands) else { return None };
    let (shares, zero, reduction, comparison) = match a.number() {
        Some(_) => (b, a, Reduction::Min, Comparison::Eq),
        None => (a, b, Reduction::Max, Comparison::Ne),
    };
    let (Op::Softmax { axis, log: false, .. }, &[x]) = (shares.op(), &shares.operands()[..]) else {
        return None;
    };
    let (test, axes) = reduced(condition, reduction)?;
    let whole = test.under(&Op::Compare(comparison))? == x
        && (axes, test.operand(1).number(), zero.number())
            == (vec![axis], Some(f64::NEG_INFINITY), Some(0.0));
    whole.then(|| shares.redo(Op::Softmax { axis, log: false, empty_row: EmptyRow::Zeros }, &[x]))
}

/// Caring for empty rows costs work that is wasted where each row keeps a score.
fn never_empty<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Softmax { axis, log, empty_row: EmptyRow::Zeros | EmptyRow::Uniform } = *node.op else {
        return None;
    };
    let mut kept = finite_places(node.operands[0], MAX_DEPTH)?;
    if let Some(&mask) = node.operands.get(1) {
        kept = kept & Some(mask).filter(|mask| mask.holds_constant())?;
    }
    let every_row = kept.reduce(Reduction::Max, &[axis]).evaluated()?.uniform() == Some(1.0);
    every_row
        .then(|| node.value.builder().add(Op::Softmax { axis, log, empty_row: EmptyRow::Nan }, node.operands))
}

/// An expression of constants that is true where `x` is not masked. A layer's own results count as finite.
fn finite_places(x: Val<'_>, depth: usize) -> Option<Val<'_>> {
    let of = |index| finite_places(x.operand(index), depth.checked_sub(1)?);
    let everywhere = || x.builder().scalar(graph::DType::Bool, 1.0).with_rank(x.rank());
    match x.op() {
        Op::MatMul | Op::Convolution { .. } | Op::Normalize { .. } | Op::FakeQuant(_) => Some(everywhere()),
        Op::Constant(_) => Some(x.compare(Comparison::Gt, f64::NEG_INFINITY)),
        Op::Binary(Add) => Some(of(0)? & of(1)?),
        Op::Select if x.operand(0).holds_constant() => Some(x.operand(0).select(of(1)?, of(2)?)),
        op if op.is_rearrangement() => (of(0)?.evaluated()?.uniform() == Some(1.0)).then(everywhere),
        _ => x.scaled().filter(|&(_, factor)| factor.is_normal() && factor > 0.0).and_then(|_| of(0)),
    }
}

/// `y / sqrt(mean(y²) + epsilon)`, where `y` may be `x - mean(x)`.
fn normalize<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let inverse_root =
        |y: Val<'b>| y.mapped(Function::Rsqrt).or_else(|| y.mapped(Function::Power { exponent: -0.5 }));
    let root = |y: Val<'b>| y.mapped(Function::Sqrt).or_else(|| y.mapped(Function::Power { exponent: 0.5 }));
    let (y, power) = (node.value.either(Mul, |y, factor| Some((y, inverse_root(factor)?))))
        .or_else(|| node.value.pair(Div).and_then(|[y, divisor]| Some((y, root(divisor)?))))?;
    let (variance, epsilon) = power.with_number(Add).unwrap_or((power, 0.0));
    let (squares, axes) = mean(variance)?;
    let squared =
        squares.mapped(Function::Power { exponent: 2.0 }) == Some(y) || squares.pair(Mul) == Some([y, y]);
    let uncentered =
        y.pair(Sub).filter(|&[x, center]| mean(center) == Some((x, axes.clone()))).map(|[x, _]| x);
    let op = Op::Normalize { axes, centered: uncentered.is_some(), epsilon };
    (squared && (0.0..f64::INFINITY).contains(&epsilon)).then(|| uncentered.unwrap_or(y).apply(op))
}

fn mean(y: Val<'_>) -> Option<(Val<'_>, Vec<usize>)> {
    reduced(y, Reduction::Mean).or_else(|| {
        let (sum, factor) = y.scaled()?;
        reduced(sum, Reduction::Sum).filter(|(x, _)| y.rounds_to(factor, sum.size() as f64 / x.size() as f64))
    })
}
