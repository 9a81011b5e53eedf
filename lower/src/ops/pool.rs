//! Maximum and average pools.

use emit::{Val, accumulator};
use graph::{PoolKind, Window};
use itertools::Itertools;
use quant::{Quantization, Width};
use tosa::{DType, Tensor};

use super::Lowering;
use super::operation::Operation;
use super::window::Sliding;
use crate::fixed::{Channel, Codes, narrow_channels};
use crate::value::Storage;

/// The shortest side of a window whose columns are worth pooling first.
const LARGE_WINDOW: usize = 4;
/// How many times the result's own rounding error the columns' roundings may leave in it.
const MOST_COARSENING: f64 = 2.0;

impl<'e> Operation<'_, 'e> {
    pub(super) fn pool(&self, kind: PoolKind, windows: &[Window]) -> Lowering<Val<'e>> {
        self.check_windows(windows, "pool in two steps with smaller kernels, and export again")?;
        let storage = self.operands[0].storage().unwrap_or(self.storage);
        let x = self.operands[0].stored_as(storage);
        let is_dilated = windows.iter().any(|window| window.extent() > window.kernel);
        let is_padded = windows.iter().any(|window| window.before + window.after > 0);
        if let (
            PoolKind::Average,
            &[depth, down, across],
            Storage::Quantized(own),
            Storage::Quantized(result),
        ) = (kind, windows, storage, self.storage)
            && is_padded
            && !is_dilated
            && own.width == Width::Int8
            && result.scale < own.scale
        {
            let x = Codes::new(x, own);
            self.check_accumulator(DType::Int32, largest_sum(x, windows))?;
            return Ok(padded_volume_average(x, [depth, down, across], result).val);
        }
        let (x, ref windows) = match *windows {
            [depth, down, across]
                if kind == PoolKind::Average
                    && depth.before + depth.after == 0
                    && storage != self.storage =>
            {
                (interleaved(x, depth), vec![over_groups(down, depth.kernel), across])
            }
            _ => (x, windows.to_vec()),
        };
        let pooled = match (kind, storage, self.storage) {
            (PoolKind::Max, ..) if is_dilated => {
                let axes = x.rank() - 1 - windows.len()..;
                axes.zip(windows).fold(x, |x, (axis, &window)| dilated_max(x, axis, window))
            }
            (PoolKind::Max, ..) => separably(x, windows, |input| input.max_pool()),
            (PoolKind::Average, ..) if is_dilated => {
                return Err(self.refusal("is a dilated average pool").into());
            }
            // TFLite averages the codes themselves, and so rounds a tie away from code 0, not from the zero point.
            (PoolKind::Average, Storage::Quantized(own), _)
                if self.context.rounds_as_tflite && storage == self.storage =>
            {
                self.check_accumulator(DType::Int32, largest_sum(Codes::new(x, own), windows))?;
                separably(x, windows, |input| input.average_pool(0))
            }
            (PoolKind::Average, Storage::Quantized(own), Storage::Quantized(result))
                if windows.len() < 3 && !is_padded =>
            {
                let x = Codes::new(x, own);
                self.check_accumulator(accumulator(x.val.dtype()), largest_sum(x, windows))?;
                return Ok(average(x, windows, result, self.takes_shortcuts).val);
            }
            (PoolKind::Average, Storage::Quantized(own), _) => {
                self.check_accumulator(DType::Int32, largest_sum(Codes::new(x, own), windows))?;
                separably(x, windows, |input| input.average_pool(own.zero_point))
            }
            (PoolKind::Average, ..) => separably(x, windows, |input| input.average_pool(0)),
        };
        Ok(self.context.computed(pooled, storage).stored_as(self.storage))
    }
}

fn largest_sum(x: Codes<'_>, windows: &[Window]) -> f64 {
    windows.iter().map(|window| window.kernel as f64).product::<f64>() * x.reach()
}

/// An average over one or two axes, without padding.
///
/// AVG_POOL2D rounds at its input's scale, which is far coarser than a mean needs, so this is a depthwise
/// convolution by ones where the scales differ. An NPU pools up to four times as fast as it convolves, so
/// `in_two_steps` pools the columns of a large window first: their roundings average out, and the results lie
/// side by side, as the NPU makes them.
pub(super) fn average<'e>(
    x: Codes<'e>,
    windows: &[Window],
    result: Quantization,
    in_two_steps: bool,
) -> Codes<'e> {
    let own = x.quantization;
    let sliding = |x, windows: &[Window]| Sliding::new(x, windows, own.zero_point.into());
    if own == result && largest_sum(x, windows) < f64::from(i32::MAX) {
        return Codes::new(sliding(x.val, windows).average_pool(own.zero_point), own);
    }
    let averages_out = |columns: usize| own.scale / (columns as f64).sqrt() <= MOST_COARSENING * result.scale;
    let input = match *windows {
        [down, across]
            if in_two_steps
                && down.kernel.min(across.kernel) >= LARGE_WINDOW
                && averages_out(across.kernel) =>
        {
            let columns = sliding(x.val, &[down, Window::POINT]).average_pool(own.zero_point);
            sliding(columns, &[Window::POINT, across])
        }
        _ => sliding(x.val, windows),
    };
    let (emitter, channels, taps) = (x.val.emitter(), input.channels(), input.kernel().iter().product());
    let ones = emitter.constant(Tensor::filled(DType::Int8, &[channels, taps], 1.0));
    let no_bias = emitter.constant(Tensor::filled(accumulator(x.val.dtype()), &[channels], 0.0));
    let sums = input.convolve(own.zero_point, ones, 0, no_bias);
    narrow_channels(
        sums,
        &[Channel { scale: own.scale / taps as f64, bound: taps as f64 * x.reach() }],
        result,
    )
}

/// An int8 average over three axes. Two pools in turn would each round at the input's scale. So this averages in
/// 16 bits with the padding as zeros, and then makes up for the padding's share of each window.
fn padded_volume_average<'e>(x: Codes<'e>, windows: [Window; 3], result: Quantization) -> Codes<'e> {
    let ([depth, down, across], own, shape) = (windows, x.quantization, x.val.shape());
    let first = shape.len() - 4;
    let padded = x.val.pad_axis(first, [depth.before, depth.after], own.zero_point.into());
    let planes = Codes { val: interleaved(padded, Window { before: 0, after: 0, ..depth }), ..x };
    let fine = Quantization::new(Width::Int16, own.scale / 128.0, 0);
    let diluted = average(planes, &[over_groups(down, depth.kernel), across], fine, false);

    let gains = windows.into_iter().zip(&shape[first..]).map(|(window, &length)| {
        let inside = |index| (0..window.kernel).filter_map(|tap| window.position(index, tap, length)).count();
        let count = window.count(length).expect("the window fits");
        (0..count).map(|index| window.kernel as f64 / inside(index).max(1) as f64).collect_vec()
    });
    let gains = gains.multi_cartesian_product().map(|gains| gains.iter().product::<f64>()).collect_vec();
    let factors = Quantization::covering(Width::Int16, 0.0, gains.iter().copied().fold(1.0, f64::max));
    let codes = gains.iter().map(|&gain| i64::from(factors.code(gain)));
    let factor = x.val.emitter().constant(Tensor::from_ints(DType::Int16, &[1, gains.len(), 1], codes));
    let rows = diluted.val.reshape(&[shape[..first].iter().product(), gains.len(), shape[first + 3]]);
    Codes::new(rows, fine).wide().times(Codes::new(factor, factors).wide(), 1.0).narrow(result)
}

/// Puts the planes that each `depth` window reads into one, row by row, so that a flat pool covers them all.
fn interleaved(x: Val<'_>, depth: Window) -> Val<'_> {
    let [batch, length, plane] = x.around_shape(x.rank() - 4);
    let [.., rows, columns, channels] = x.shape()[..] else { unreachable!("a pool has three spatial axes") };
    let count = depth.count(length).expect("the window fits");
    let planes = x.reshape(&[batch, length, plane]);
    let tap =
        |tap| planes.stride(1, tap, count, depth.stride).reshape(&[batch * count * rows, columns * channels]);
    let stacked = Val::concat(&(0..depth.kernel).map(tap).collect_vec(), 1);
    stacked.reshape(&[batch * count, rows * depth.kernel, columns, channels])
}

/// The same window, where each position has become `size` of them.
fn over_groups(Window { kernel, stride, dilation, before, after }: Window, size: usize) -> Window {
    Window {
        kernel: kernel * size,
        stride: stride * size,
        dilation,
        before: before * size,
        after: after * size,
    }
}

/// TOSA pools two axes at most. A third is pooled afterwards, which gives the same for both kinds.
fn separably<'e>(x: Val<'e>, windows: &[Window], pool: impl Fn(&Sliding<'e>) -> Val<'e>) -> Val<'e> {
    let [depth, plane @ ..] = windows else { return x };
    if plane.len() < 2 {
        return pool(&Sliding::new(x, windows, 0.0));
    }
    let pooled = pool(&Sliding::new(x, plane, 0.0));
    if *depth == Window::POINT {
        return pooled;
    }
    let [batch, length, _] = x.around_shape(x.rank() - 4);
    let channels = x.shape()[x.rank() - 1];
    let columns = pooled.reshape(&[batch, length, pooled.size() / (batch * length * channels), channels]);
    pool(&Sliding::new(columns, &[*depth, Window::POINT], 0.0))
}

/// Stacks what each tap of the window reads, and pools across the stack.
fn dilated_max(x: Val<'_>, axis: usize, window: Window) -> Val<'_> {
    let mut shape = x.shape();
    shape[axis] = window.count(shape[axis]).expect("the window fits");
    let lowest = x.dtype().range().map_or(f64::NEG_INFINITY, |range| *range.start() as f64);
    let padded = x.pad_axis(axis, [window.before, window.after], lowest);
    let channels = shape[shape.len() - 1];
    let tap = |tap: usize| {
        let read = padded.stride(axis, tap * window.dilation, shape[axis], window.stride);
        read.reshape(&[1, 1, read.size() / channels, channels])
    };
    let stack = Val::concat(&(0..window.kernel).map(tap).collect_vec(), 1);
    let across = [Window { kernel: window.kernel, ..Window::POINT }, Window::POINT];
    Sliding::new(stack, &across, lowest).max_pool().reshape(&shape)
}
