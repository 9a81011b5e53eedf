//! Scales and shifts by a constant, which a convolution may be able to take.

use graph::{BinaryOp, Function, Op, Val};

use super::axes::Carried;
use super::value::Pattern;
use crate::rules::Candidate;

/// A scale or a shift by a constant: `x op constant`, or `constant - x` if `op` is `Sub`.
pub(crate) struct Affine<'b> {
    pub x: Val<'b>,
    pub op: BinaryOp,
    pub constant: Val<'b>,
}

impl<'b> Affine<'b> {
    pub(crate) fn of(value: Val<'b>) -> Option<Self> {
        let (x, op, constant) = match (value.op(), &value.operands()[..]) {
            (Op::Binary(op @ (BinaryOp::Add | BinaryOp::Mul | BinaryOp::Div)), &[x, constant])
            | (Op::Binary(op @ BinaryOp::Sub), &[constant, x]) => (x, op, constant),
            (Op::Map(Function::Neg), &[x]) => {
                (x, BinaryOp::Mul, x.builder().scalar(x.dtype(), -1.0).with_rank(x.rank()))
            }
            _ => return None,
        };
        (constant.holds_constant() && x.shape() == value.shape()).then_some(Self { x, op, constant })
    }

    /// Whether this is a part of a norm's own scale and shift.
    fn follows_norm(&self) -> bool {
        let is_norm = |x: Val<'b>| matches!(x.op(), Op::Normalize { .. });
        is_norm(self.x) || Self::of(self.x).is_some_and(|scale| is_norm(scale.x))
    }

    /// The scale or shift by channel that makes `input`, and its constant as a vector. `x` has been through the
    /// permutes and reshapes between.
    ///
    /// Nothing but convolutions may need its result, unless it is a norm's. Those amplify a few channels, which
    /// cost the others their resolution in a quantized model, while a residual sum can read them in int16.
    pub(crate) fn feeding(node: &Candidate<'_, 'b>, input: Val<'b>) -> Option<(Self, Val<'b>)> {
        let mut path = vec![input];
        while path[0].op().is_rearrangement() {
            path.insert(0, path[0].operand(0));
        }
        let affine = Self::of(path[0])?;
        let is_freed = |&x: &Val<'b>| {
            node.sole(x).is_some() || node.only_read_by(x, |op| matches!(op, Op::Convolution { .. }))
        };
        let carried =
            path[1..].iter().try_fold(affine.constant, |constant, &moved| constant.carried_down(moved))?;
        let x = path[1..].iter().fold(affine.x, |x, moved| moved.redo(moved.op(), &[x]));
        let pays = (affine.follows_norm() || is_freed(&path[0])) && path[1..].iter().all(is_freed);
        Some((Self { x, ..affine }, per_channel(carried, input)?)).filter(|_| pays)
    }
}

/// One element for each of the channels of `x`, if `constant` varies along no other axis.
pub(crate) fn per_channel<'b>(constant: Val<'b>, x: Val<'b>) -> Option<Val<'b>> {
    let (length, channels) = (*constant.shape().last()?, *x.shape().last()?);
    (constant.size() == length).then(|| constant.reshape(&[length]).broadcast_to(&[channels]))
}

/// The value of an expression of constants, unless it is not finite.
pub(crate) fn finite(expression: Val<'_>) -> Option<Val<'_>> {
    let tensor = expression.evaluated()?;
    let all_finite = tensor.as_floats()?.iter().fold(true, |all, x| all & x.is_finite());
    all_finite.then(|| expression.builder().constant(tensor))
}
