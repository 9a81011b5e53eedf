//! Attention masks become softmax's operand, since a huge number among the scores would ruin their scale.

use graph::Comparison::{Gt, Le};
use graph::masks::{ABSORBING, HIDING, SURELY_HIDING, is_mask_bias};
use graph::{BinaryOp, DType, EmptyRow, Function, Op, Reduction, Tensor, Val};

use crate::patterns::Pattern;
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![extract_mask, never_empty];

/// How far above the softmax a mask is looked for.
const MAX_DEPTH: usize = 12;

/// A value that is `scores` where `kept` is true, and hidden elsewhere. Both broadcast to it.
#[derive(Clone, Copy)]
struct Masked<'b> {
    kept: Val<'b>,
    scores: Val<'b>,
    /// The highest of the numbers that hide.
    hider: f64,
    /// Whether the hider was added to the scores, and did not replace them.
    added: bool,
}

fn extract_mask<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Softmax { axis, log, empty_row } = *node.op else { return None };
    let x = node.operands[0];
    let Masked { mut kept, scores, hider, added } = Masked::of(x, MAX_DEPTH)?;
    // With no scores beside them, huge numbers are the scores themselves, at a low temperature.
    if scores.size() == 1 && hider.is_finite() {
        return None;
    }
    let absorbs = hider <= if x.dtype() == DType::F16 { half::f16::MIN.into() } else { ABSORBING };
    let given = node.operands.get(1).copied();
    let empty_row = match (hider, given) {
        (f64::NEG_INFINITY, _) => empty_row,
        // The logarithm shows how deep a score was hidden.
        _ if log && !absorbs => return None,
        (_, None) if absorbs || !added => EmptyRow::Uniform,
        // A row with every score hidden has none hidden more than the others.
        _ => {
            let visible = given.map_or(kept, |given| given & kept);
            kept = kept | !visible.reduce(Reduction::Max, &[axis]);
            empty_row
        }
    };
    let mask = given.map_or(kept, |given| given & kept);
    Some(x.builder().add(Op::Softmax { axis, log, empty_row }, &[scores.broadcast_to(&x.shape()), mask]))
}

/// Codes are never -inf, so only a mask can empty a row.
fn never_empty<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Softmax { axis, log, empty_row } = *node.op else { return None };
    let plain =
        |operands| node.value.builder().add(Op::Softmax { axis, log, empty_row: EmptyRow::Nan }, operands);
    let always = |test: Val<'b>| Some(test.evaluated()?.uniform() == Some(1.0));
    match *node.operands {
        [_, mask] if !mask.holds_constant() => None,
        [_, mask] if always(mask)? => Some(plain(&node.operands[..1])),
        [_, mask] if !always(mask.reduce(Reduction::Max, &[axis]))? => None,
        _ => (empty_row != EmptyRow::Nan).then(|| plain(node.operands)),
    }
}

impl<'b> Masked<'b> {
    /// `None` if nothing in `x` is hidden.
    fn of(x: Val<'b>, depth: usize) -> Option<Self> {
        let depth = depth.checked_sub(1).filter(|_| x.dtype().is_float())?;
        let operand = |index| Self::of(x.operand(index), depth);
        let two = |first: usize| {
            let found = [operand(first), operand(first + 1)];
            let or_bare = |index: usize| found[index].unwrap_or_else(|| Self::bare(x.operand(first + index)));
            found.iter().any(Option::is_some).then(|| (or_bare(0), or_bare(1)))
        };
        match x.op() {
            Op::Constant(tensor) => Self::of_constant(x, &tensor),
            Op::Select => two(1).map(|(a, b)| Self::select(x.operand(0), a, b)),
            // Adding one number to every score hides none.
            Op::Binary(BinaryOp::Add) if x.operand(1).number().is_some() => {
                operand(0).map(|inner| Self { scores: inner.scores + x.operand(1), ..inner })
            }
            Op::Binary(BinaryOp::Add) => two(0).map(|(a, b)| Self {
                kept: a.kept & b.kept,
                scores: a.scores + b.scores,
                hider: a.hider.max(b.hider),
                added: true,
            }),
            Op::Binary(BinaryOp::Sub) => {
                let bias = Self::of_indicator(x.operand(1), -1.0)?;
                Some(Self { scores: x.operand(0) + bias.scores, added: true, ..bias })
            }
            Op::Binary(BinaryOp::Mul | BinaryOp::Div) => {
                Self::of_indicator(x, 1.0).or_else(|| Self::of_product(x, depth))
            }
            Op::Map(Function::Clamp { min: min @ ..=SURELY_HIDING, max: f64::INFINITY }) => {
                operand(0).map(|inner| Self { hider: inner.hider.max(min), ..inner })
            }
            Op::Cast(dtype) => operand(0).map(|inner| Self {
                scores: inner.scores.cast(dtype),
                hider: Tensor::full(dtype, &[], inner.hider).uniform().unwrap_or(inner.hider),
                ..inner
            }),
            op if op.only_moves() => operand(0).map(|inner| {
                let moved = |part: Val<'b>| match part.size() {
                    1 => part.reshape(&vec![1; x.rank()]),
                    _ => part.broadcast_to(&x.operand(0).shape()).apply(op.clone()),
                };
                Self { kept: moved(inner.kept), scores: moved(inner.scores), ..inner }
            }),
            _ => None,
        }
    }

    fn bare(scores: Val<'b>) -> Self {
        Self { kept: Self::uniform(scores, DType::Bool, 1.0), scores, hider: f64::NEG_INFINITY, added: false }
    }

    fn uniform(like: Val<'b>, dtype: DType, number: f64) -> Val<'b> {
        like.builder().scalar(dtype, number).with_rank(like.rank())
    }

    fn of_constant(x: Val<'b>, tensor: &Tensor) -> Option<Self> {
        let limit = if x.size() == 1 || is_mask_bias(tensor) { HIDING } else { SURELY_HIDING };
        let hider = tensor.values().filter(|&x| x <= limit).reduce(f64::max)?;
        let kept = !x.compare(Le, limit);
        let known = |expression: Val<'b>| expression.evaluated().map(|tensor| x.builder().constant(tensor));
        Some(Self { kept: known(kept)?, scores: known(kept.select(x, 0.0))?, hider, added: false })
    }

    fn select(condition: Val<'b>, a: Self, b: Self) -> Self {
        let (kept, scores) = match (a.kept.number(), b.kept.number()) {
            (Some(0.0), _) => (!condition & b.kept, b.scores),
            (_, Some(0.0)) => (condition & a.kept, a.scores),
            _ => ((condition & a.kept) | (!condition & b.kept), condition.select(a.scores, b.scores)),
        };
        Self { kept, scores, hider: a.hider.max(b.hider), added: a.added || b.added }
    }

    /// `sign * x`, where `x` is a huge number times what marks the hidden places, as in `(1 - mask) * -1e9`.
    fn of_indicator(x: Val<'b>, sign: f64) -> Option<Self> {
        let (marks, hider) = x.scaled().map(|(marks, factor)| (marks, sign * factor))?;
        if hider > SURELY_HIDING || hider.is_nan() {
            return None;
        }
        // Floats count as marks only in these idioms: a smaller factor on them may be a low temperature.
        let is_complement = marks.pair(BinaryOp::Sub).is_some_and(|[one, _]| one.number() == Some(1.0));
        let of_floats = || (is_complement || hider <= ABSORBING).then(|| marks.compare(Le, HIDING / hider));
        let kept = whole_mask(marks).or_else(of_floats)?;
        Some(Self { kept, scores: Self::uniform(x, x.dtype(), 0.0), hider, added: false })
    }

    /// Masked scores times a positive number, or times a bool that lifts the mask from whole rows.
    fn of_product(x: Val<'b>, depth: usize) -> Option<Self> {
        if let Some((scores, factor)) = x.scaled() {
            let inner = Self::of(scores, depth)?;
            let hider = inner.hider * factor;
            return (hider <= HIDING).then(|| Self { scores: inner.scores * factor, hider, ..inner });
        }
        x.either(BinaryOp::Mul, |bias, switch| {
            let on = switch.under(&Op::Cast(x.dtype())).filter(|on| on.dtype() == DType::Bool)?;
            let inner = Self::of(bias, depth).filter(|inner| inner.hider.is_finite())?;
            Some(Self { kept: inner.kept | !on, scores: inner.scores * switch, ..inner })
        })
    }
}

/// Where `marks` is zero, if it is `mask` or `1 - mask` for a mask of bools or of the integers 0 and 1.
fn whole_mask(marks: Val<'_>) -> Option<Val<'_>> {
    match marks.op() {
        Op::Cast(_) => match marks.operand(0) {
            mask if mask.dtype() == DType::Bool => Some(!mask),
            mask if mask.dtype().is_integer() => Some(!mask.compare(Gt, 0.0)),
            _ => None,
        },
        Op::Binary(BinaryOp::Sub) if marks.operand(0).number() == Some(1.0) => {
            Some(!whole_mask(marks.operand(1))?)
        }
        op if op.only_moves() => Some(whole_mask(marks.operand(0))?.apply(op)),
        _ => None,
    }
}
