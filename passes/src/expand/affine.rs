//! Scales and shifts by channel that no neighbour could take as they were.

use graph::{BinaryOp, Op, Reduction, Tensor, Val};

use crate::patterns::{Affine, Pattern, finite, per_channel};
use crate::rules::{Candidate, Rule, rules};

pub(super) const BYTES: &[Rule] = rules![shift_bytes_first, shift_as_channel];
pub(super) const DEPTHWISE: &[Rule] = rules![depthwise];

/// With fewer, a convolution's ten bytes of bias and scale for each channel cost more than it saves.
const MIN_ROWS: usize = 4;
const LARGEST_BYTE: f64 = 255.0;

fn is_bytes(x: Val<'_>) -> bool {
    x.builder().graph().holds_bytes(x.id())
}

/// `bytes * k + c` is `(bytes + c / k) * k`, whose scale any convolution takes.
fn shift_bytes_first<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let [scaled, shift] = node.value.pair(BinaryOp::Add)?;
    let (bytes, factor) =
        node.sole(scaled)?.scaled().filter(|&(x, _)| is_bytes(x) && shift.holds_constant())?;
    Some((bytes + finite(shift / factor)?) * factor)
}

/// A padded convolution of shifted bytes reads the bytes themselves, and takes the shift from one more channel,
/// which is constant in the image and zero in the padding. Shifting first would round each pixel again.
fn shift_as_channel<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let (Op::Convolution { groups: 1, .. }, &[input, weight, bias]) = (node.op, node.operands) else {
        return None;
    };
    let (affine, each) = Affine::feeding(node, input)?;
    if affine.op != BinaryOp::Add || !is_bytes(affine.x) || weight.as_constant().is_none() {
        return None;
    }
    let depth = weight.rank() - 1;
    let response = finite((weight * each).reduce(Reduction::Sum, &[depth]) / LARGEST_BYTE)?;
    let widened = affine.x.pad(input.rank() - 1, [0, 1], LARGEST_BYTE);
    Some(node.with(&[widened, weight.concat(&[response], depth), bias]))
}

/// A convolution has a multiplier and a bias for each channel, so it scales and shifts with one rounding. An
/// NPU also reads those once, and not again for each element as it would a constant operand.
fn depthwise<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Affine { x, op, constant } = Affine::of(node.value)?;
    let channels = constant.size();
    if channels == 1 || x.size() < MIN_ROWS * channels || !x.dtype().is_float() {
        return None;
    }
    let each = finite(per_channel(constant, x)?)?;
    let all = |value| x.builder().constant(Tensor::full(x.dtype(), &[channels], value));
    let (scales, shifts) = match op {
        BinaryOp::Add => (all(1.0), each),
        BinaryOp::Sub => (all(-1.0), each),
        _ => (finite(all(1.0).binary(op, each))?, all(0.0)),
    };
    let op = Op::Convolution { windows: Vec::new(), groups: channels };
    Some(x.builder().add(op, &[x, scales.reshape(&[channels, 1]), shifts]))
}
