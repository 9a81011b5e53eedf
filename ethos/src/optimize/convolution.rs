//! Convolutions in the shapes that keep an NPU's multipliers busy.

use emit::Val;
use itertools::Itertools;
use tosa::{DType, Op};

use crate::legalize::windows::Window;
use crate::limits::{BRICK, CONVOLUTION, Limits, MOST_SLICES, STRIDE};
use crate::rewrite::Match;
use crate::{Accelerator, Family};

/// TOSA wants the last window to end with the input, and Vela copies an input that is trimmed for a strided
/// operator. One more window over padding costs less, and trimming the result is only an address.
pub(super) fn overhang<'e>(matched: &Match<'e>, _: Accelerator) -> Option<Val<'e>> {
    let (trimmed, mut window) = (matched.inputs[0], Window::of(matched)?);
    let untrimmed = |x: &Val<'e>| {
        let slice = x.producer().filter(|operator| operator.op == Op::Slice)?;
        let [whole, start] = [0, 1].map(|operand| matched.emitter.val(slice.inputs[operand]));
        let same = |axis: usize| whole.shape()[axis] == x.shape()[axis];
        (start.producer()?.op == Op::ConstShape(vec![0; 4]) && same(0) && same(3)).then_some(whole)
    };
    // The lowering trims height and width one after the other.
    let whole = std::iter::successors(untrimmed(&trimmed), untrimmed).take(2).last()?;
    let (from, to, mut shape) = (whole.shape(), trimmed.shape(), matched.shape.clone());
    for side in (0..2).filter(|side| from[side + 1] > to[side + 1]) {
        let (stride, axis) = (window.stride[side], side + 1);
        let after = stride.checked_sub(from[axis] - to[axis]).filter(|&after| after > 0)?;
        let fits = !matches!(matched.op, Op::MaxPool2d { .. }) || after < window.kernel[side];
        if !fits || window.pad[side][1] > 0 || stride > STRIDE {
            return None;
        }
        (window.pad[side][1], shape[axis]) = (after, shape[axis] + 1);
    }
    matched.can_be_moved().then(|| window.apply(matched, &[whole], &shape).crop(&[0; 4], &matched.shape))
}

/// The window of a convolution whose weights can be rearranged, and whose result can be moved.
pub(super) fn plain_window(matched: &Match<'_>) -> Option<Window> {
    let weights = matched.inputs[1];
    let is_plain =
        weights.dtype() == DType::Int8 && weights.as_constant().is_some() && matched.can_be_moved();
    Window::of(matched).filter(|_| is_plain)
}

/// Windows that tile the image, at a stride that no NPU has. One transpose puts the rows of each patch one above
/// the other, and the patches side by side. Colour planes are only more rows, so they need no transpose of their own.
pub(super) fn patches<'e>(matched: &Match<'e>, accelerator: Accelerator) -> Option<Val<'e>> {
    let (x, weights, window) = (matched.inputs[0], matched.inputs[1], plain_window(matched)?);
    let ([height, width], [outputs, _, _, channels]) = (window.kernel, weights.shape().try_into().ok()?);
    if !window.is_tiling() || !(STRIDE + 1..=CONVOLUTION.height).contains(&height) {
        return None;
    }
    let to_channels_last =
        x.producer().filter(|operator| operator.op == Op::Transpose { perms: vec![0, 2, 3, 1] });
    let (image, weights, depth) = match to_channels_last {
        Some(transpose) if matched.shape[0] == 1 && height * channels <= CONVOLUTION.height => {
            (matched.emitter.val(transpose.inputs[0]), weights.transpose(&[0, 1, 3, 2]), width)
        }
        _ => (x, weights, width * channels),
    };
    let (row, count) = (matched.shape[2] * depth, matched.shape[..3].iter().product());
    let (bands, taps) = (image.size() / height / row, image.size() / count / depth);
    let shape = [bands, height, row];
    shape.iter().all(|&length| length <= Limits::of(accelerator).transposed_axis[0]).then(|| {
        let rows = image.reshape(&shape).transpose(&[1, 0, 2]).reshape(&[1, taps, count, depth]);
        let column = Window { kernel: [taps, 1], stride: [1; 2], ..window };
        let data = [rows, weights.reshape(&[outputs, taps, 1, depth])];
        column.apply(matched, &data, &[1, 1, count, outputs]).reshape(&matched.shape)
    })
}

/// A strided convolution of a shallow image takes each stride's pixels as one deeper pixel, which is only a
/// reshape. That leaves fewer multipliers idle.
pub(super) fn wider_pixels<'e>(matched: &Match<'e>, _: Accelerator) -> Option<Val<'e>> {
    let (x, weights, mut window) = (matched.inputs[0], matched.inputs[1], plain_window(matched)?);
    let ([batch, height, width, channels], stride) = (x.shape().try_into().ok()?, window.stride[1]);
    let ([rows, columns], [before, _]) = (window.kernel, window.pad[1]);
    let lead = before.next_multiple_of(stride) - before;
    let taps = (lead + columns).div_ceil(stride);
    if stride == 1 || channels >= BRICK || window.dilation[1] > 1 || width % stride != 0 {
        return None;
    }
    let padded = weights.pad_axis(2, [lead, taps * stride - lead - columns], matched.zero_point(4).into());
    let data = [
        x.reshape(&[batch, height, width / stride, stride * channels]),
        padded.reshape(&[matched.shape[3], rows, taps, stride * channels]),
    ];
    let before = before.div_ceil(stride);
    (window.stride[1], window.pad[1]) = (1, [before, matched.shape[2] - 1 + taps - before - width / stride]);
    Some(window.apply(matched, &data, &matched.shape))
}

/// An NPU gives its accumulators to many channels of few pixels, and reads their scales and biases again for each such
/// block. With few inputs there is too little arithmetic to hide that. One brick of outputs at a time gives the blocks
/// more pixels.
pub(super) fn by_bricks<'e>(matched: &Match<'e>, accelerator: Accelerator) -> Option<Val<'e>> {
    let outputs = plain_window(matched).map(|_| matched.shape[3])?;
    // The others read scales as fast as they write results. In int16, reading the input for each brick costs more.
    let suits = accelerator.family == Family::U85 && matched.inputs[0].dtype() == DType::Int8;
    if !suits || !(2..=MOST_SLICES).contains(&outputs.div_ceil(BRICK)) {
        return None;
    }
    let part = |start: usize| {
        let (mut operands, mut shape) = (matched.inputs.clone(), matched.shape.clone());
        shape[3] = BRICK.min(outputs - start);
        for each in operands[1..3].iter_mut().filter(|each| each.shape()[0] > 1) {
            *each = each.slice(0, start, shape[3]);
        }
        matched.finish_channels(matched.with_operands(&operands, &shape), start)
    };
    Some(Val::concat(&(0..outputs).step_by(BRICK).map(part).collect_vec(), 3))
}
