//! Arithmetic that has no fixed-point form, from steps that have one.

use std::f64::consts::PI;
use std::sync::Arc;

use graph::Comparison::{Eq, Gt, Lt};
use graph::{BinaryOp, Chain, Function, Op, Reduction, Span, Step, Val};

use crate::patterns::Pattern;
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![zero, binary, product, root_last];

/// Codes have no NaN, no infinity and only one zero.
fn zero<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Binary(op @ (BinaryOp::Add | BinaryOp::Mul)) = *node.op else { return None };
    let (x, 0.0) = node.value.with_number(op)? else { return None };
    Some(if op == BinaryOp::Add { x } else { node.operands[1].broadcast_to(&x.shape()) })
}

fn binary<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (&Op::Binary(op), &[a, b]) = (node.op, node.operands) else { return None };
    let is_scalar = |x: Val<'b>| x.holds_constant() && x.size() == 1;
    // With a scalar it is a function of one tensor, and becomes a table.
    if !a.dtype().is_float() || is_scalar(a) || is_scalar(b) {
        return None;
    }
    Some(match op {
        BinaryOp::Pow => power(a, b),
        BinaryOp::Atan2 => angle(a, b),
        _ => return None,
    })
}

fn power<'b>(base: Val<'b>, exponent: Val<'b>) -> Val<'b> {
    let is_zero = base.compare(Eq, 0.0);
    let logarithm = (!is_zero).select(base.map(Function::Abs).map(Function::Log), 0.0);
    let magnitude = (logarithm * exponent).map(Function::Exp);
    // Only a whole exponent is defined for a negative base, and its code is merely near one.
    let is_odd = exponent.map(Function::Round).binary(BinaryOp::Remainder, 2.0).compare(Gt, 0.5);
    let signed = (base.compare(Lt, 0.0) & is_odd).select(-magnitude, magnitude);
    (!(is_zero & exponent.compare(Gt, 0.0))).select(signed, 0.0)
}

/// By way of `|y| / (|x| + |y|)`, which unlike `y / x` stays between 0 and 1.
fn angle<'b>(y: Val<'b>, x: Val<'b>) -> Val<'b> {
    let height = y.map(Function::Abs);
    let share = height / (height + x.map(Function::Abs)).max(smallest_normal(x));
    // The clamp changes nothing, but shows the range where there is no data to measure it on.
    let share = share.map(Function::Clamp { min: 0.0, max: 1.0 });
    let steps = vec![
        Step::Variable,
        Step::Constant(1.0),
        Step::Binary(BinaryOp::Sub, 1, 0),
        Step::Binary(BinaryOp::Atan2, 0, 2),
    ];
    let acute = share.map(Function::Chain(Arc::new(Chain { steps })));
    let upper = x.compare(Lt, 0.0).select(PI - acute, acute);
    y.compare(Lt, 0.0).select(-upper, upper)
}

fn smallest_normal(x: Val<'_>) -> f64 {
    if x.dtype() == graph::DType::F16 { half::f16::MIN_POSITIVE.into() } else { f32::MIN_POSITIVE.into() }
}

/// The least of some roots, such as distances, is the root of the least. Each root of a wide value takes a dozen passes.
fn root_last<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Reduce { reduction: Reduction::Min | Reduction::Max, .. } = node.op else { return None };
    let roots = node.sole(node.operands[0].if_current()?)?;
    let unshaped = if let Op::Reshape(_) = roots.op() { node.sole(roots.operand(0))? } else { roots };
    Some(node.with(&[unshaped.mapped(Function::Sqrt)?.reshape(&roots.shape())]).map(Function::Sqrt))
}

/// Products in as few rounds as there can be, since each round has a scale of its own.
fn product<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let mut x = *node.operands.first().filter(|x| x.dtype().is_float())?;
    match *node.op {
        Op::Reduce { reduction: Reduction::Product, ref axes } => {
            for &axis in axes {
                while let length @ 2.. = x.shape()[axis] {
                    let (low, high) = (length.div_ceil(2), length / 2);
                    x = x.slice(axis, Span::new(0, low))
                        * x.slice(axis, Span::new(low, high)).pad(axis, [0, low - high], 1.0);
                }
            }
        }
        Op::Scan { reduction: Reduction::Product, axis } => {
            let length = x.shape()[axis];
            for distance in (0..).map(|round| 1 << round).take_while(|&distance| distance < length) {
                x = x * x.slice(axis, Span::new(0, length - distance)).pad(axis, [distance, 0], 1.0);
            }
        }
        _ => return None,
    }
    Some(x)
}
