//! Maximum and average pools.

use graph::{PoolKind, Window};
use itertools::Itertools;
use quant::Quantization;
use tosa::{DType, Tensor};

use super::Lowering;
use super::fixed::{Channel, Codes, narrow_channels};
use super::site::Site;
use super::value::Storage;
use super::window::{Sliding, accumulator};
use crate::emit::Val;

impl<'e> Site<'_, 'e> {
    pub(super) fn pool(&self, kind: PoolKind, windows: &[Window]) -> Lowering<Val<'e>> {
        self.check_windows(windows, "pool in two steps with smaller kernels, and export again")?;
        let storage = self.operands[0].storage().unwrap_or(self.storage);
        let x = self.operands[0].stored_as(storage);
        let is_dilated = windows.iter().any(|window| window.extent() > window.kernel);
        let pooled = match (kind, storage, self.storage) {
            (PoolKind::Max, ..) if is_dilated => {
                let axes = x.rank() - 1 - windows.len()..;
                axes.zip(windows).fold(x, |x, (axis, &window)| dilated_max(x, axis, window))
            }
            (PoolKind::Max, ..) => separably(x, windows, |input| input.max_pool()),
            (PoolKind::Average, ..) if is_dilated => {
                return Err(self.refusal("is a dilated average pool").into());
            }
            (PoolKind::Average, Storage::Quantized(own), Storage::Quantized(result))
                if own != result && windows.len() < 3 =>
            {
                let input = Sliding::new(x, windows, own.zero_point.into());
                if !input.is_padded() {
                    let count: usize = input.kernel().iter().product();
                    return Ok(window_sums(&input, own, (count as f64).recip(), result).val);
                }
                input.average_pool(own.zero_point)
            }
            (PoolKind::Average, ..) => {
                separably(x, windows, |input| input.average_pool(storage.encode(0.0) as i32))
            }
        };
        Ok(self.context.computed(pooled, storage).stored_as(self.storage))
    }
}

/// `factor` times the sum of each window, rounded once. AVG_POOL2D would round at its input's scale, which is
/// far coarser than a mean needs, so this is a depthwise convolution by ones.
pub(super) fn window_sums<'e>(
    input: &Sliding<'e>,
    own: Quantization,
    factor: f64,
    result: Quantization,
) -> Codes<'e> {
    let (x, taps) = (Codes::new(input.input, own), input.kernel().iter().product());
    let (emitter, channels) = (x.val.emitter(), x.val.shape()[3]);
    let ones = emitter.constant(Tensor::filled(DType::Int8, &[channels, taps], 1.0));
    let no_bias = emitter.constant(Tensor::filled(accumulator(x.val.dtype()), &[channels], 0.0));
    let sums = input.convolve(own.zero_point, ones, 0, no_bias);
    narrow_channels(sums, &[Channel { scale: own.scale * factor, bound: taps as f64 * x.reach() }], result)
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
