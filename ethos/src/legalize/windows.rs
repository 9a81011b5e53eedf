//! Long strides, very many channels, and large pools and paddings.

use emit::{Val, accumulator, rescale};
use itertools::Itertools;
use tosa::{DType, Op, Tensor};

use super::arithmetic::narrow;
use crate::analysis::range::Range;
use crate::limits::{AXIS, POOL, STRIDE};
use crate::rewrite::Match;

/// How a convolution or a pool slides over height and width.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Window {
    pub(crate) kernel: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) dilation: [usize; 2],
    pub(crate) pad: [[usize; 2]; 2],
}

impl Window {
    pub(crate) fn of(matched: &Match<'_>) -> Option<Self> {
        Self::new(&matched.op, &matched.inputs.get(1).map(|weights| weights.shape()).unwrap_or_default())
    }

    /// A pool has no `weights`.
    pub(crate) fn new(op: &Op, weights: &[usize]) -> Option<Self> {
        let weights = |first: usize| [0, 1].map(|axis| weights[first + axis]);
        let (kernel, stride, dilation, [top, bottom, left, right]) = match *op {
            Op::Conv2d { stride, dilation, pad, .. } => (weights(1), stride, dilation, pad),
            Op::DepthwiseConv2d { stride, dilation, pad, .. } => (weights(0), stride, dilation, pad),
            Op::AvgPool2d { kernel, stride, pad, .. } | Op::MaxPool2d { kernel, stride, pad, .. } => {
                (kernel, stride, [1; 2], pad)
            }
            _ => return None,
        };
        Some(Self { kernel, stride, dilation, pad: [[top, bottom], [left, right]] })
    }

    /// How many places one window covers, along the height or the width.
    pub(crate) fn extent(self, side: usize) -> usize {
        (self.kernel[side] - 1) * self.dilation[side] + 1
    }

    /// Whether the windows cover the input, and each element once.
    pub(crate) fn is_tiling(self) -> bool {
        self.kernel == self.stride && self.dilation == [1; 2] && self.pad == [[0; 2]; 2]
    }

    /// The matched's operator with this window, finished. `data` replaces its first operands.
    pub(crate) fn apply<'e>(self, matched: &Match<'e>, data: &[Val<'e>], shape: &[usize]) -> Val<'e> {
        matched.finish(self.slide(matched, data, shape))
    }

    /// As [`Self::apply`], but not finished.
    pub(crate) fn slide<'e>(self, matched: &Match<'e>, data: &[Val<'e>], shape: &[usize]) -> Val<'e> {
        matched.emitter.add(
            self.in_op(&matched.op),
            &[data, &matched.inputs[data.len()..]].concat(),
            matched.dtype,
            shape,
        )
    }

    /// `op` with this window.
    pub(crate) fn in_op(self, op: &Op) -> Op {
        let mut op = op.clone();
        let [[top, bottom], [left, right]] = self.pad;
        match &mut op {
            Op::Conv2d { stride, dilation, pad, .. } | Op::DepthwiseConv2d { stride, dilation, pad, .. } => {
                (*stride, *dilation, *pad) = (self.stride, self.dilation, [top, bottom, left, right]);
            }
            Op::AvgPool2d { kernel, stride, pad, .. } | Op::MaxPool2d { kernel, stride, pad, .. } => {
                (*kernel, *stride, *pad) = (self.kernel, self.stride, [top, bottom, left, right]);
            }
            _ => {}
        }
        op
    }

    /// The input of a convolution or a maximum with this window's padding, and the window without.
    pub(crate) fn unpadded<'e>(self, matched: &Match<'e>) -> (Val<'e>, Self) {
        let neutral = match matched.op {
            Op::MaxPool2d { .. } => Range::of_type(matched.dtype).low,
            _ => matched.zero_point(3).into(),
        };
        let padded = matched.inputs[0].pad(&[[0; 2], self.pad[0], self.pad[1], [0; 2]], neutral);
        (padded, Self { pad: [[0; 2]; 2], ..self })
    }
}

/// The operator with its stride along one axis cut to [`STRIDE`].
pub(crate) fn shorter_stride<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let mut window = Window::of(matched)?;
    let side = window.stride.iter().position(|&stride| stride > STRIDE)?;
    let (axis, stride) = (side + 1, window.stride[side]);
    let remaining = (1..=STRIDE).rfind(|&divisor| stride.is_multiple_of(divisor))?;
    let factor = stride / remaining;
    Some(if matched.shape[axis] == 1 {
        window.stride[side] = 1;
        window.apply(matched, &[], &matched.shape)
    } else if matches!(matched.op, Op::Conv2d { .. }) && matched.inputs[1].dtype() == DType::Int8 {
        folded_into_channels(matched, window, side, factor)
    } else if window.is_tiling() {
        by_tiles(matched, window)
    } else {
        let mut shape = matched.shape.clone();
        (window.stride[side], shape[axis]) = (remaining, (shape[axis] - 1) * factor + 1);
        window.apply(matched, &[], &shape).stride(axis, 0, matched.shape[axis], factor)
    })
}

/// A convolution that takes `factor` neighbours along one side as one pixel.
fn folded_into_channels<'e>(matched: &Match<'e>, mut window: Window, side: usize, factor: usize) -> Val<'e> {
    let (axis, dilation) = (side + 1, window.dilation[side]);
    let extent = window.extent(side);
    let spare = extent.next_multiple_of(factor) - extent;
    let [before, after] = std::mem::take(&mut window.pad[side]);
    let x = matched.inputs[0].pad_axis(axis, [before, after + spare], matched.zero_point(3).into());
    let zero = f64::from(matched.zero_point(4));
    let (mut shape, [outer, taps, inner]) = (matched.inputs[1].shape(), matched.inputs[1].around_shape(axis));
    shape[axis] *= dilation;
    let dilated = matched.inputs[1].reshape(&[outer * taps, 1, inner]).pad_axis(1, [0, dilation - 1], zero);
    let weights = dilated.reshape(&shape).slice(axis, 0, extent).pad_axis(axis, [0, spare], zero);
    (window.stride[side], window.dilation[side]) = (window.stride[side] / factor, 1);
    window.apply(matched, &[x, weights].map(|x| space_to_depth(x, axis, factor)), &matched.shape)
}

/// Moves each `factor` neighbours along `axis` into the channels.
fn space_to_depth(x: Val<'_>, axis: usize, factor: usize) -> Val<'_> {
    let (mut shape, [outer, length, inner]) = (x.shape(), x.around_shape(axis));
    let blocks = x.reshape(&[outer * length / factor, factor, inner / shape[3], shape[3]]);
    shape[axis] /= factor;
    shape[3] *= factor;
    blocks.transpose(&[0, 2, 1, 3]).reshape(&shape)
}

/// Windows that cover the input once, each laid out as a row of its own.
fn by_tiles<'e>(matched: &Match<'e>, window: Window) -> Val<'e> {
    let ([height, width], channels) = (window.kernel, matched.inputs[0].shape()[3]);
    let (bands, columns, area) = (matched.shape[0] * matched.shape[1], matched.shape[2], height * width);
    let tiles =
        matched.inputs[0].reshape(&[bands, height, columns, width * channels]).transpose(&[0, 2, 1, 3]);
    let mut data = vec![tiles.reshape(&[1, bands * columns, area, channels])];
    if matches!(matched.op, Op::DepthwiseConv2d { .. }) {
        data.push(matched.inputs[1].reshape(&[1, area, channels, matched.shape[3] / channels]));
    }
    let row = Window { kernel: [1, area], stride: [1; 2], ..window };
    row.apply(matched, &data, &[1, bands * columns, 1, matched.shape[3]]).reshape(&matched.shape)
}

/// The operator without padding, after a PAD.
pub(crate) fn padded_first<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    if matches!(matched.op, Op::AvgPool2d { .. }) {
        return average_by_convolution(matched);
    }
    let (padded, window) = Window::of(matched)?.unpadded(matched);
    Some(window.apply(matched, &[padded], &matched.shape))
}

/// The operator for each image, which is sliced and joined by its rows, so that Vela sees no batch.
pub(super) fn image_by_image<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let (window, x) = (Window::of(matched)?, matched.inputs[0]);
    let ([batch, height, width, channels], result) = (x.shape().try_into().ok()?, &matched.shape[1..]);
    let image = |at: usize| {
        let rows = x.reshape(&[batch * height, width, channels]).slice(0, at * height, height);
        window
            .apply(matched, &[rows.reshape(&[1, height, width, channels])], &[&[1], result].concat())
            .reshape(result)
    };
    matched
        .can_be_moved()
        .then(|| Val::concat(&(0..batch).map(image).collect_vec(), 0).reshape(&matched.shape))
}

/// A pool whose kernel is too large: on its side if that fits, or else a maximum for one side at a time.
pub(crate) fn smaller_pool<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    const SIDEWAYS: [usize; 4] = [0, 2, 1, 3];
    let (x, window) = (matched.inputs[0], Window::of(matched)?);
    let Window { kernel: [height, width], stride: [down, across], pad: [rows, columns], .. } = window;
    if POOL.holds([width, height]) {
        let turned =
            Window { kernel: [width, height], stride: [across, down], pad: [columns, rows], ..window };
        let shape = SIDEWAYS.map(|axis| matched.shape[axis]);
        Some(turned.apply(matched, &[x.transpose(&SIDEWAYS)], &shape).transpose(&SIDEWAYS))
    } else if matches!(matched.op, Op::MaxPool2d { .. }) {
        let row = Window { kernel: [1, width], stride: [1, across], pad: [[0; 2], columns], ..window };
        let column = Window { kernel: [height, 1], stride: [down, 1], pad: [rows, [0; 2]], ..window };
        let maxima =
            row.apply(matched, &[], &[matched.shape[0], x.shape()[1], matched.shape[2], matched.shape[3]]);
        Some(column.apply(matched, &[maxima], &matched.shape))
    } else {
        average_by_convolution(matched)
    }
}

/// A pool or a depthwise convolution, for [`AXIS`] channels at a time.
pub(crate) fn by_channels<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let channels = matched.inputs[0].shape()[3];
    let multiplier = matched.shape[3] / channels;
    let part = |start: usize| {
        let (mut operands, mut shape) = (matched.inputs.clone(), matched.shape.clone());
        let count = AXIS.min(channels - start);
        (operands[0], shape[3]) = (operands[0].slice(3, start, count), count * multiplier);
        if matches!(matched.op, Op::DepthwiseConv2d { .. }) {
            operands[1] = operands[1].slice(2, start, count);
            if operands[2].size() > 1 {
                operands[2] = operands[2].slice(0, start * multiplier, shape[3]);
            }
        }
        matched.finish_channels(matched.with_operands(&operands, &shape), start * multiplier)
    };
    matched.can_be_moved().then(|| Val::concat(&(0..channels).step_by(AXIS).map(part).collect_vec(), 3))
}

/// The sum of each window, times the reciprocal of the number of its elements that are not padding.
pub(crate) fn average_by_convolution<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    const SHIFT: u32 = 30;
    let Op::AvgPool2d { kernel, stride, pad, .. } = matched.op else { return None };
    let (x, emitter, channels) = (matched.inputs[0], matched.emitter, matched.shape[3]);
    let acc_type = accumulator(x.dtype());
    let ones = emitter.constant(Tensor::filled(DType::Int8, &[kernel[0], kernel[1], channels, 1], 1.0));
    let bias = emitter.constant(Tensor::filled(acc_type, &[channels], 0.0));
    let op = Op::DepthwiseConv2d { pad, stride, dilation: [1; 2], acc_type, local_bound: false };
    let sums =
        emitter.add(op, &[x, ones, bias, matched.inputs[1], ones.zero_point(0)], acc_type, &matched.shape);
    let [rows, columns] = [0, 1].map(|side| {
        let (first, end) = (pad[2 * side], pad[2 * side] + x.shape()[side + 1]);
        let starts = (0..matched.shape[side + 1]).map(|output| output * stride[side]);
        starts.map(|start| (start + kernel[side]).min(end) - start.max(first)).collect_vec()
    });
    // Rounding up takes a tie away from zero, as AVG_POOL2D does.
    let reciprocals = rows.iter().cartesian_product(&columns).map(|(a, b)| (1 << SHIFT) / (a * b) as i64 + 1);
    let reciprocals =
        emitter.constant(Tensor::from_ints(DType::Int32, &[1, rows.len(), columns.len(), 1], reciprocals));
    let means = narrow(sums, DType::Int32).mul_shifted(reciprocals, SHIFT);
    Some(rescale(means, 0, &[1.0], matched.dtype, matched.zero_point(2)))
}
