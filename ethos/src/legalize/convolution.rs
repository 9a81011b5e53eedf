//! Convolutions that an NPU lacks, from those that it has.

use emit::{Val, rescale};
use itertools::Itertools;
use tosa::{DType, Op, Tensor};

use super::arithmetic::{narrow, uniform};
use super::indexing;
use super::windows::Window;
use crate::analysis::sums;
use crate::limits::{AXIS, CONVOLUTION};
use crate::rewrite::Match;

/// A CONV3D as a CONV2D, with each output plane as a batch and the planes that it reads side by side.
pub(super) fn flattened<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let Op::Conv3d {
        pad: [front, back, pad @ ..],
        stride: [step, stride @ ..],
        dilation: [gap, dilation @ ..],
        acc_type,
        local_bound,
    } = matched.op
    else {
        return None;
    };
    let (&batch, &depth, &height, &width, &outputs) = matched.shape.iter().collect_tuple()?;
    let (x, weights) = (matched.inputs[0], matched.inputs[1]);
    let (taps, plane) = (weights.shape()[1], x.shape().split_off(2));
    let padded = x.around(1).pad_axis(1, [front, back], matched.zero_point(3).into());
    let planes = (0..taps).map(|tap| {
        padded.stride(1, tap * gap, depth, step).reshape(&[&[batch * depth], &plane[..]].concat())
    });
    let kernel = weights.shape();
    let weights =
        weights.transpose(&[0, 2, 3, 1, 4]).reshape(&[outputs, kernel[2], kernel[3], taps * kernel[4]]);
    let operands = [&[Val::concat(&planes.collect_vec(), 3), weights], &matched.inputs[2..]].concat();
    let op = Op::Conv2d { pad, stride, dilation, acc_type, local_bound };
    let sums = matched.emitter.add(op, &operands, matched.dtype, &[batch * depth, height, width, outputs]);
    (weights.dtype() == DType::Int8).then(|| matched.finish(sums).reshape(&matched.shape))
}

/// A linear layer whose inputs are dealt out along a row of pixels, under a kernel as wide as the row.
pub(super) fn with_channels_in_rows<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let window = Window::of(matched)?;
    let is_linear = window.kernel == [1; 2] && window.stride == [1; 2] && window.pad == [[0; 2]; 2];
    let (channels, outputs) = (matched.inputs[0].shape()[3], matched.shape[3]);
    let (width, pixels) = (channels.div_ceil(AXIS), matched.inputs[0].size() / channels);
    let depth = channels.div_ceil(width);
    (is_linear && matched.inputs[1].dtype() == DType::Int8).then(|| {
        let [x, weights] = [0, 1].map(|at| {
            matched.inputs[at].pad_axis(3, [0, width * depth - channels], matched.zero_point(at + 3).into())
        });
        let data = [x.reshape(&[1, pixels, width, depth]), weights.reshape(&[outputs, 1, width, depth])];
        Window { dilation: [1; 2], ..window }
            .apply(matched, &data, &[1, pixels, 1, outputs])
            .reshape(&matched.shape)
    })
}

/// The sum of two convolutions, each with half of the kernel's rows, columns or channels.
pub(super) fn in_halves<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    /// Nothing adds int48, so such sums are first cut to this many bits.
    const BITS: u32 = 28;
    let (padded, window) = Window::of(matched)?.unpadded(matched);
    let (weights, bias) = (matched.inputs[1], matched.inputs[2]);
    let axis = match window.kernel {
        [height, _] if height > CONVOLUTION.height => 1,
        kernel if !CONVOLUTION.holds(kernel) => 2,
        _ => 3,
    };
    let weight_axis = axis - usize::from(matches!(matched.op, Op::DepthwiseConv2d { .. }));
    let largest = sums::largest(&matched.op, &weights.as_constant()?, &bias.as_constant()?)?;
    let unit = f64::from((largest.max(1).ilog2() + 1).saturating_sub(BITS)).exp2();
    let half = |start: usize, count: usize, bias: Val<'e>| {
        let x = match axis - 1 {
            side @ (0 | 1) => {
                let (stride, dilation) = (window.stride[side], window.dilation[side]);
                padded.slice(
                    axis,
                    start * dilation,
                    (matched.shape[axis] - 1) * stride + (count - 1) * dilation + 1,
                )
            }
            _ => padded.slice(axis, start, count),
        };
        let sums =
            window.slide(matched, &[x, weights.slice(weight_axis, start, count), bias], &matched.shape);
        if matched.dtype == DType::Int48 { rescale(sums, 0, &[unit.recip()], DType::Int32, 0) } else { sums }
    };
    let length = weights.shape()[weight_axis];
    let no_bias = matched.emitter.constant(Tensor::filled(matched.dtype, &bias.shape(), 0.0));
    let sums = half(0, length / 2, bias) + half(length / 2, length.div_ceil(2), no_bias);
    if matched.dtype == DType::Int48 { matched.finish_scaled(sums, unit) } else { Some(matched.finish(sums)) }
}

/// The same convolution with other weights: one more column, of zeros, over more padding.
pub(super) fn with_wider_kernel<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let mut window = Window::of(matched)?;
    window.pad[1][1] += window.dilation[1];
    let axis = if matches!(matched.op, Op::DepthwiseConv2d { .. }) { 1 } else { 2 };
    let weights = matched.inputs[1].pad_axis(axis, [0, 1], matched.zero_point(4).into());
    Some(window.apply(matched, &[matched.inputs[0], weights], &matched.shape))
}

/// A DEPTHWISE_CONV2D whose input has each channel once for each of its outputs.
pub(super) fn with_repeated_channels<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let (window, outputs) = (Window::of(matched)?, matched.shape[3]);
    let multiplier = matched.inputs[1].shape()[3];
    let x =
        indexing::pick(matched.inputs[0], 3, &(0..outputs).map(|output| output / multiplier).collect_vec())?;
    let weights = matched.inputs[1].reshape(&[window.kernel[0], window.kernel[1], outputs, 1]);
    Some(window.apply(matched, &[x, weights], &matched.shape))
}

/// A CONV2D as a MATMUL of its windows, and a DEPTHWISE_CONV2D as a sum of products.
pub(super) fn variable<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let (&x, &weights, &bias) = matched.inputs[..3].iter().collect_tuple()?;
    let (outputs, zero_points) = (matched.shape[3], [matched.zero_point(3), matched.zero_point(4)]);
    let pixels = matched.shape[..3].iter().product();
    // Nothing adds to int48.
    if weights.dtype() != DType::Int8 || (matched.dtype == DType::Int48 && uniform(bias) != Some(0)) {
        return None;
    }
    let sums = if weights.as_constant().is_some() {
        let mut operands = matched.inputs.clone();
        operands[2] = matched.emitter.constant(Tensor::filled(matched.dtype, &[outputs], 0.0));
        matched.with_operands(&operands, &matched.shape)
    } else if matches!(matched.op, Op::Conv2d { .. }) {
        let rows = Val::concat(&taps(matched)?, 3);
        let depth = rows.shape()[3];
        let columns = weights.reshape(&[1, outputs, depth]).transpose(&[0, 2, 1]);
        if x.dtype() == DType::Int16 && zero_points[1] != 0 {
            return None;
        }
        rows.reshape(&[1, pixels, depth]).matmul(narrow(columns, x.dtype()), zero_points)
    } else if matched.dtype == DType::Int32 {
        let channels = x.shape()[3];
        let centred = |x: Val<'e>, zero_point: i32| rescale(x, zero_point, &[1.0], DType::Int16, 0);
        let taps = taps(matched)?;
        let weights = centred(weights.reshape(&[taps.len(), channels, outputs / channels]), zero_points[1]);
        let product = |(at, tap): (usize, Val<'e>)| {
            centred(tap.reshape(&[pixels, channels, 1]), zero_points[0]) * weights.slice(0, at, 1)
        };
        taps.into_iter()
            .enumerate()
            .map(product)
            .reduce(|sum, term| sum + term)?
            .reshape(&[1, pixels, outputs])
    } else {
        return None;
    };
    let mut bias_shape = vec![1; sums.rank()];
    bias_shape[sums.rank() - 1] = bias.size();
    let sums = if uniform(bias) == Some(0) { sums } else { sums + bias.reshape(&bias_shape) };
    Some(matched.finish(sums).reshape(&matched.shape))
}

/// For each element of the kernel, the input that it meets at each output.
fn taps<'e>(matched: &Match<'e>) -> Option<Vec<Val<'e>>> {
    let (padded, Window { kernel, stride, dilation, .. }) = Window::of(matched)?.unpadded(matched);
    let along = |x: Val<'e>, side: usize| {
        (0..kernel[side])
            .map(move |tap| x.stride(side + 1, tap * dilation[side], matched.shape[side + 1], stride[side]))
    };
    Some(along(padded, 0).flat_map(|rows| along(rows, 1)).collect())
}
