//! What a convolution does at no cost: constant matrices, scales, shifts and zero padding.

use graph::{BinaryOp, DType, Function, Op, Tensor, Val};

use super::movement::hoist;
use crate::expand::is_mask_bias;
use crate::rules::{Carried, Pattern, Rule, Site, axis_sources};

pub(super) const RULES: &[Rule] = &[constant_matmul, absorb_after, absorb_before, absorb_padding, hoist];

/// A shift that moves into the bias cancels against the products only after they are rounded, so a larger
/// one would cost digits.
const MAX_SHIFT_BEFORE: f64 = 256.0;

fn constant_matmul<'b>(site: &Site<'_, 'b>) -> Option<Val<'b>> {
    let (Op::MatMul, &[a, b]) = (site.op, site.operands) else { return None };
    let rank = a.rank();
    let matrix = |x: Val<'b>| {
        let shape = &x.shape()[rank - 2..];
        (x.holds_constant() && x.size() == shape[0] * shape[1]).then(|| x.reshape(shape))
    };
    let linear = |x: Val<'b>, weight: Val<'b>| {
        let bias = x.builder().constant(Tensor::full(x.dtype(), &weight.shape()[..1], 0.0));
        x.builder().add(Op::Convolution { windows: Vec::new(), groups: 1 }, &[x, weight, bias])
    };
    let transposed = |x: Val<'b>| x.move_axis(x.rank() - 2, x.rank() - 1);
    match matrix(b) {
        Some(weight) => Some(linear(a, transposed(weight))),
        None => matrix(a).map(|weight| transposed(linear(transposed(b), weight))),
    }
}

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
    pub(crate) fn feeding(site: &Site<'_, 'b>, input: Val<'b>) -> Option<(Self, Val<'b>)> {
        let mut path = vec![input];
        while matches!(path[0].op(), Op::Permute(_) | Op::Reshape(_)) {
            path.insert(0, path[0].operand(0));
        }
        let affine = Self::of(path[0])?;
        let is_freed = |&x: &Val<'b>| {
            site.sole(x).is_some() || site.only_read_by(x, |op| matches!(op, Op::Convolution { .. }))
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

/// The value of a weight that was scaled, unless that took it beyond either end of its type's range.
fn scaled_weight(expression: Val<'_>) -> Option<Val<'_>> {
    let weight = finite(expression)?;
    let is_normal = |x: f64| x.abs() >= half::f16::MIN_POSITIVE.to_f64();
    (weight.dtype() != DType::F16 || weight.as_constant()?.values().any(is_normal)).then_some(weight)
}

/// Batch norm, a bias, a scale.
fn absorb_after<'b>(site: &Site<'_, 'b>) -> Option<Val<'b>> {
    let Affine { x: layer, op, constant } = Affine::of(site.value)?;
    let (Op::Convolution { .. }, &[x, weight, bias]) = (site.sole(layer)?.op(), &layer.operands()[..]) else {
        return None;
    };
    let each = per_channel(constant, layer).filter(|_| bias.holds_constant())?;
    let (weight, bias) = match op {
        BinaryOp::Add if is_mask_bias(&constant.evaluated()?) => return None,
        // A bias that arrived quantized keeps its scales.
        BinaryOp::Add if bias.evaluated()?.values().all(|x| x == 0.0) => {
            (weight, finite(each).and(Some(each))?)
        }
        BinaryOp::Add => (weight, finite(bias + each)?),
        _ if weight.as_constant().is_none() => return None,
        BinaryOp::Sub => (-weight, finite(each - bias)?),
        _ => {
            let by_output = each.with_rank(weight.rank()).move_axis(weight.rank() - 1, 0);
            (scaled_weight(weight.binary(op, by_output))?, finite(bias.binary(op, each))?)
        }
    };
    Some(layer.redo(layer.op(), &[x, weight, bias]))
}

/// The scaling of an input, or a norm's affine part. Padding would not be shifted, so it rules out a shift.
fn absorb_before<'b>(site: &Site<'_, 'b>) -> Option<Val<'b>> {
    let (Op::Convolution { windows, groups }, &[input, weight, bias]) = (site.op, site.operands) else {
        return None;
    };
    let (Affine { x, op, constant }, each) = Affine::feeding(site, input)?;
    if weight.as_constant().is_none() || !bias.holds_constant() {
        return None;
    }

    // The weight as [groups, outputs of a group, taps, channels of a group].
    let shape = weight.shape();
    let (outputs, channels) = (shape[0], shape[shape.len() - 1]);
    let grouped = weight.reshape(&[*groups, outputs / groups, weight.size() / outputs / channels, channels]);
    let each = each.reshape(&[*groups, 1, 1, channels]);
    let shifted = || {
        let unpadded = windows.iter().all(|window| window.before + window.after == 0);
        let small = constant.evaluated()?.values().all(|shift| shift.abs() <= MAX_SHIFT_BEFORE);
        let response = (grouped * each).reduce(graph::Reduction::Sum, &[2, 3]).reshape(&[outputs]);
        (unpadded && small && x.dtype() == DType::F32).then(|| finite(bias + response))?
    };
    let (weight, bias) = match op {
        BinaryOp::Add => (weight, shifted()?),
        BinaryOp::Sub => (-weight, shifted()?),
        _ => (scaled_weight(grouped.binary(op, each).reshape(&shape))?, bias),
    };
    Some(site.with(&[x, weight, bias]))
}

fn absorb_padding<'b>(site: &Site<'_, 'b>) -> Option<Val<'b>> {
    let (Op::Convolution { windows, groups }, &[input, weight, bias]) = (site.op, site.operands) else {
        return None;
    };
    let sources = axis_sources(&input.op(), &input.operands().first()?.shape());
    let padded = if sources.is_some() { input.operand(0) } else { input };
    let sources = sources.unwrap_or_else(|| (0..input.rank()).map(Some).collect());
    let Op::Pad { mut amounts, value: 0.0 } = padded.op() else { return None };

    let (mut windows, mut shape) = (windows.clone(), input.shape());
    let first = input.rank() - 1 - windows.len();
    for (axis, window) in (first..).zip(&mut windows) {
        let Some(source) = sources[axis] else { continue };
        let [before, after] = amounts[source];
        // A window that lies wholly in the padding is more than an NPU's own padding does.
        if (window.before + before).max(window.after + after) < window.extent() {
            (window.before, window.after) = (window.before + before, window.after + after);
            shape[axis] -= before + after;
            amounts[source] = [0, 0];
        }
    }
    if shape == input.shape() {
        return None;
    }
    let rest = padded.redo(Op::Pad { amounts, value: 0.0 }, &[padded.operand(0)]);
    let moved =
        if let Op::Permute(_) = input.op() { input.redo(input.op(), &[rest]) } else { rest.reshape(&shape) };
    Some(input.builder().add(Op::Convolution { windows, groups: *groups }, &[moved, weight, bias]))
}
