//! What a convolution does at no cost: constant matrices, scales, shifts and zero padding.

use graph::masks::is_mask_bias;
use graph::{BinaryOp, DType, Op, Tensor, Val, Window};

use super::movement::hoist;
use crate::patterns::{Affine, Pattern, axis_sources, finite, per_channel};
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![constant_matmul, absorb_after, absorb_before, absorb_padding, hoist];

/// A shift that moves into the bias cancels against the products only after they are rounded, so a larger
/// one would cost digits.
const MAX_SHIFT_BEFORE: f64 = 256.0;

fn constant_matmul<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (Op::MatMul, &[a, b]) = (node.op, node.operands) else { return None };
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

/// The value of a weight that was scaled, unless that took it beyond either end of its type's range.
fn scaled_weight(expression: Val<'_>) -> Option<Val<'_>> {
    let weight = finite(expression)?;
    let is_normal = |x: f64| x.abs() >= half::f16::MIN_POSITIVE.to_f64();
    (weight.dtype() != DType::F16 || weight.as_constant()?.values().any(is_normal)).then_some(weight)
}

/// Batch norm, a bias, a scale.
fn absorb_after<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Affine { x: layer, op, constant } = Affine::of(node.value)?;
    let (Op::Convolution { .. }, &[x, weight, bias]) = (node.sole(layer)?.op(), &layer.operands()[..]) else {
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
fn absorb_before<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (Op::Convolution { windows, groups }, &[input, weight, bias]) = (node.op, node.operands) else {
        return None;
    };
    let (Affine { x, op, constant }, each) = Affine::feeding(node, input)?;
    if weight.as_constant().is_none() || !bias.holds_constant() {
        return None;
    }

    // The weight as [groups, outputs of a group, taps, channels of a group].
    let shape = weight.shape();
    let (outputs, channels) = (shape[0], shape[shape.len() - 1]);
    let grouped = weight.reshape(&[*groups, outputs / groups, weight.size() / outputs / channels, channels]);
    let each = each.reshape(&[*groups, 1, 1, channels]);
    let shifted = || {
        let unpadded = Window::are_unpadded(windows);
        let small = constant.evaluated()?.values().all(|shift| shift.abs() <= MAX_SHIFT_BEFORE);
        let response = (grouped * each).reduce(graph::Reduction::Sum, &[2, 3]).reshape(&[outputs]);
        (unpadded && small && x.dtype() == DType::F32).then(|| finite(bias + response))?
    };
    let (weight, bias) = match op {
        BinaryOp::Add => (weight, shifted()?),
        BinaryOp::Sub => (-weight, shifted()?),
        _ => (scaled_weight(grouped.binary(op, each).reshape(&shape))?, bias),
    };
    Some(node.with(&[x, weight, bias]))
}

fn absorb_padding<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (Op::Convolution { windows, groups }, &[input, weight, bias]) = (node.op, node.operands) else {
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
