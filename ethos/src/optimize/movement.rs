//! Transposes, paddings and slices in the forms that move the fewest bytes.

use emit::{Val, moving_blocks, rescale};
use itertools::iproduct;
use tosa::{DType, Op, Tensor};

use crate::limits::{BRICK, Limits};
use crate::rewrite::Match;
use crate::{Accelerator, Family};

/// An NPU copies a pixel of a few channels no faster than one of a whole brick. A convolution by zeros and ones takes a
/// run of pixels as one, and so fills its bursts.
const RUN: usize = 8;

/// A transpose of colour planes, or a PAD of a few channels.
pub(super) fn by_convolution<'e>(matched: &Match<'e>, _: Accelerator) -> Option<Val<'e>> {
    let moved = match matched.op {
        Op::Pad => with_more_channels(matched),
        _ => interleaved(matched),
    };
    Some(moved?.reshape(&matched.shape))
}

/// A part of one long row, such as a waveform, as whole rows of a matrix. An NPU works through a single pixel's
/// channels with most of its lanes idle.
pub(super) fn in_rows<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    const FEWEST_ELEMENTS: usize = 2048;
    const WIDTHS: [usize; 3] = [64, 32, 16];
    let (x, length) = (matched.inputs[0], *matched.shape.last().filter(|_| matched.op == Op::Slice)?);
    let Op::ConstShape(starts) = matched.inputs[1].producer()?.op else { return None };
    let start = *starts.last()? as usize;
    let is_long_row = x.shape().last() == Some(&x.size()) && length >= FEWEST_ELEMENTS;
    let width = WIDTHS
        .into_iter()
        .find(|&width| [x.size(), start, length].iter().all(|n| n.is_multiple_of(width)))?;
    is_long_row.then(|| {
        x.reshape(&[x.size() / width, width]).slice(0, start / width, length / width).reshape(&matched.shape)
    })
}

/// The two lengths of a TRANSPOSE that is one of a matrix.
fn as_matrix(matched: &Match<'_>) -> Option<[usize; 2]> {
    let Op::Transpose { perms } = &matched.op else { return None };
    moving_blocks(&matched.inputs[0].shape(), perms).0.try_into().ok()
}

/// An Ethos-U55 or U65 exchanges two axes in a pass, so it takes two passes to move one axis past two others.
pub(super) fn with_fewer_axes<'e>(matched: &Match<'e>, accelerator: Accelerator) -> Option<Val<'e>> {
    let (x, [rows, columns]) = (matched.inputs[0], as_matrix(matched)?);
    let longest = Limits::of(accelerator).transposed_axis[usize::from(x.dtype() == DType::Int32)];
    let several = x.shape().iter().filter(|&&length| length > 1).count() > 2;
    (accelerator.family != Family::U85 && several && rows.max(columns) <= longest)
        .then(|| x.reshape(&[rows, columns]).transpose(&[1, 0]).reshape(&matched.shape))
}

fn interleaved<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let (x, [rows, columns]) = (matched.inputs[0], as_matrix(matched)?);
    is_shallow_image(x, rows).then(|| {
        let planes = x.reshape(&[1, rows, columns / RUN, RUN]);
        picked(planes, RUN * rows, 0, |to| Some((to % rows, to / rows)))
    })
}

/// A PAD of the channels alone.
fn with_more_channels<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let (x, Op::ConstShape(amounts)) = (matched.inputs[0], matched.inputs[1].producer()?.op) else {
        return None;
    };
    let [ref others @ .., before, _] = amounts[..] else { return None };
    let (from, to) = (*x.shape().last()?, *matched.shape.last()?);
    if others.iter().any(|&amount| amount != 0) || to >= BRICK || !is_shallow_image(x, from) {
        return None;
    }
    let source = |place: usize| {
        let channel = (place % to).checked_sub(before as usize).filter(|&channel| channel < from)?;
        Some((0, place / to * from + channel))
    };
    let runs = x.reshape(&[1, 1, x.size() / from / RUN, RUN * from]);
    Some(picked(runs, RUN * to, matched.inputs[2].as_constant()?.to_ints()[0], source))
}

fn is_shallow_image(x: Val<'_>, channels: usize) -> bool {
    x.dtype() == DType::Int8 && channels < BRICK && (x.size() / channels).is_multiple_of(RUN)
}

/// From `x[1, rows, runs, depth]`, `[1, 1, runs, outputs]`. Each output is the element at the row and the depth that
/// `source` names, or else `fill`.
fn picked(
    x: Val<'_>,
    outputs: usize,
    fill: i64,
    source: impl Fn(usize) -> Option<(usize, usize)>,
) -> Val<'_> {
    let (emitter, rows, depth) = (x.emitter(), x.shape()[1], x.shape()[3]);
    let ones =
        iproduct!(0..outputs, 0..rows, 0..depth).map(|(to, row, at)| i8::from(source(to) == Some((row, at))));
    let bias = (0..outputs).map(|to| if source(to).is_some() { 0 } else { fill });
    let weights = emitter.constant(Tensor::new(&[outputs, rows, 1, depth], ones.collect()));
    let bias = emitter.constant(Tensor::from_ints(DType::Int32, &[outputs], bias));
    rescale(x.conv2d(weights, 0, bias), 0, &[1.0], DType::Int8, 0)
}
