//! Scalar functions that an exporter or the model's author spelt out, made whole again.
//!
//! No pattern looks through a `FakeQuant`: the user chose that rounding.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use graph::BinaryOp::{Add, Div, Mul};
use graph::{Comparison, Function, Op, Val};

use crate::patterns::Pattern;
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![reassemble];

type Found<'b> = Option<(Function, Val<'b>)>;

fn reassemble<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let y = node.value;
    let (function, x) = match node.op {
        _ if !y.dtype().is_float() => None,
        Op::Select => piecewise(y),
        Op::Binary(Mul | Div) => gated(y).or_else(|| ramp(y)),
        Op::Map(Function::Clamp { .. }) => ramp(y),
        Op::Map(Function::Reciprocal) => sigmoid_denominator(y.operand(0)).map(|x| (Function::Sigmoid, x)),
        _ => None,
    }?;
    Some(x.map(function))
}

fn plus(y: Val<'_>, expected: f64) -> Option<Val<'_>> {
    y.with_number(Add).filter(|&(_, number)| number == expected).map(|(x, _)| x)
}

fn times(y: Val<'_>, expected: f64) -> Option<Val<'_>> {
    if expected == 1.0 {
        return Some(y);
    }
    y.scaled().filter(|&(_, number)| y.rounds_to(number, expected)).map(|(x, _)| x)
}

/// `x` of `relu6(x + 3)`.
fn relu6_of_shifted(y: Val<'_>) -> Option<Val<'_>> {
    plus(y.mapped(Function::Clamp { min: 0.0, max: 6.0 })?, 3.0)
}

/// `x` of `1 + exp(-x)`.
fn sigmoid_denominator(y: Val<'_>) -> Option<Val<'_>> {
    times(plus(y, 1.0)?.mapped(Function::Exp)?, -1.0)
}

fn ramp(y: Val<'_>) -> Found<'_> {
    let scaled_first = || times(plus(y.mapped(Function::Clamp { min: 0.0, max: 1.0 })?, 0.5)?, 1.0 / 6.0);
    let x = times(y, 1.0 / 6.0).and_then(relu6_of_shifted).or_else(scaled_first)?;
    Some((Function::Hardsigmoid, x))
}

/// `x * gate(x)`, with any constant factor wherever it was written.
fn gated(y: Val<'_>) -> Found<'_> {
    if let Some([x, denominator]) = y.pair(Div)
        && sigmoid_denominator(denominator) == Some(x)
    {
        return Some((Function::Silu, x));
    }
    let (product, outer) = y.scaled().unwrap_or((y, 1.0));
    product.either(Mul, |input, gate| {
        let (gate, inner) = gate.scaled().unwrap_or((gate, 1.0));
        let fits = |(x, factor): (_, f64)| {
            let (function, expected) = gate_of(gate, x)?;
            y.rounds_to(outer * inner * factor, expected).then_some((function, x))
        };
        fits((input, 1.0)).or_else(|| fits(input.scaled()?))
    })
}

/// The function `factor * x * gate`, and that factor.
fn gate_of<'b>(gate: Val<'b>, x: Val<'b>) -> Option<(Function, f64)> {
    let softplus = Function::Softplus { beta: 1.0, threshold: 20.0 };
    let bell = |function| plus(gate, 1.0)?.mapped(function);
    let cubic = |sum: Val<'b>| {
        let is_cube = |y: Val<'b>| y.mapped(Function::Power { exponent: 3.0 }) == Some(x);
        sum.either(Add, |first, rest| times(rest, 0.044715).filter(|&y| is_cube(y)).map(|_| first))
    };
    let tanh_gelu = || cubic(times(bell(Function::Tanh)?, FRAC_2_SQRT_PI * FRAC_1_SQRT_2)?);
    let candidates = [
        (gate.mapped(Function::Sigmoid), Function::Silu, 1.0),
        (gate.mapped(Function::Hardsigmoid), Function::Hardswish, 1.0),
        (relu6_of_shifted(gate), Function::Hardswish, 1.0 / 6.0),
        (gate.mapped(Function::Tanh).and_then(|y| y.mapped(softplus)), Function::Mish, 1.0),
        (bell(Function::Erf).and_then(|y| times(y, FRAC_1_SQRT_2)), Function::Gelu, 0.5),
        (tanh_gelu(), Function::GeluTanh, 0.5),
    ];
    candidates
        .into_iter()
        .find(|&(found, ..)| found == Some(x))
        .map(|(_, function, factor)| (function, factor))
}

/// A choice between `x` and a function of it, at a threshold.
fn piecewise(y: Val<'_>) -> Found<'_> {
    let [condition, a, b] = y.operands()[..] else { return None };
    let Op::Compare(comparison) = condition.op() else { return None };
    let (tested, threshold) = (condition.operand(0), condition.operand(1).number()?);
    match comparison {
        Comparison::Le if a.number() == Some(0.0) && tested.mapped(Function::Abs) == Some(b) => {
            Some((Function::Hardshrink { lambda: threshold }, b))
        }
        Comparison::Gt | Comparison::Ge if threshold == 0.0 && tested == a => {
            let (_, slope) = b.scaled().filter(|&(x, slope)| x == a && slope.is_finite())?;
            Some((Function::LeakyRelu { slope }, a))
        }
        Comparison::Gt => {
            let beta = if tested == a { 1.0 } else { tested.scaled().filter(|&(x, _)| x == a)?.1 };
            let exponent = times(b, beta.recip())?.mapped(Function::Log1p)?.mapped(Function::Exp)?;
            (exponent == tested).then_some((Function::Softplus { beta, threshold }, a))
        }
        _ => None,
    }
}
