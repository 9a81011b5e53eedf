//! Sliding windows as TOSA wants them: two or three spatial axes, and a last window that ends with the input.

use emit::{Val, accumulator};
use graph::Window;
use itertools::Itertools;
use tosa::{DType, Level, NanMode, Op};

use super::Lowering;
use super::operation::Operation;

/// An input of `[batch, spatial.., channels]`, and windows that fit it exactly.
pub(super) struct Sliding<'e> {
    pub(super) input: Val<'e>,
    windows: Vec<Window>,
}

impl<'e> Sliding<'e> {
    /// `fill` is the element that padding stands for.
    pub(super) fn new(x: Val<'e>, windows: &[Window], fill: f64) -> Self {
        let mut input = x.reshape(&image_shape(x, windows));
        let mut windows = [&vec![Window::POINT; 2usize.saturating_sub(windows.len())], windows].concat();
        if windows.iter().all(|&window| window == Window::POINT) {
            windows.truncate(input.rank() - 2);
        }
        for (axis, window) in (1..).zip(&mut windows) {
            let count = window.count(input.shape()[axis]).expect("the window fits");
            let covered = (count - 1) * window.stride + window.extent();
            if covered <= window.before {
                input = input.pad_axis(axis, [std::mem::take(&mut window.before), 0], fill);
            }
            let length = input.shape()[axis].min(covered - window.before);
            input = input.slice(axis, 0, length);
            window.after = covered - window.before - length;
            // NPUs limit strides and dilations even where they have no effect.
            window.stride = if count == 1 { 1 } else { window.stride };
            window.dilation = if window.kernel == 1 { 1 } else { window.dilation };
        }
        Self { input, windows }
    }

    pub(super) fn kernel(&self) -> Vec<usize> {
        self.windows.iter().map(|window| window.kernel).collect()
    }

    fn each<const N: usize>(&self, field: impl Fn(&Window) -> usize) -> [usize; N] {
        std::array::from_fn(|axis| field(&self.windows[axis]))
    }

    fn pad<const N: usize>(&self) -> [usize; N] {
        std::array::from_fn(|side| [self.windows[side / 2].before, self.windows[side / 2].after][side % 2])
    }

    fn emit(&self, op: Op, rest: &[Val<'e>], dtype: DType, channels: usize) -> Val<'e> {
        let mut shape = self.input.shape();
        for (length, window) in shape[1..].iter_mut().zip(&self.windows) {
            *length = window.count(*length).expect("the window fits");
        }
        shape[self.windows.len() + 1] = channels;
        self.input.emitter().add(op, &[&[self.input], rest].concat(), dtype, &shape)
    }

    pub(super) fn channels(&self) -> usize {
        self.input.shape()[self.windows.len() + 1]
    }

    /// The same windows over some of the channels.
    pub(super) fn channel_range(&self, start: usize, length: usize) -> Self {
        Self { input: self.input.slice(self.windows.len() + 1, start, length), windows: self.windows.clone() }
    }

    /// The accumulators of a convolution. `weight` is `[outputs, ..]`; with one input channel for each output
    /// but more in the input, it is depthwise.
    pub(super) fn convolve(
        &self,
        zero_point: i32,
        weight: Val<'e>,
        weight_zero_point: i32,
        bias: Val<'e>,
    ) -> Val<'e> {
        let (outputs, kernel) = (weight.shape()[0], self.kernel());
        let taps: usize = kernel.iter().product();
        let inputs = weight.size() / outputs / taps;
        let acc_type = accumulator(self.input.dtype());
        let (stride, dilation) = (|window: &Window| window.stride, |window: &Window| window.dilation);
        let dense = || weight.reshape(&[&[outputs], &kernel[..], &[inputs]].concat());
        let (op, weight) = if kernel.len() == 3 {
            let (pad, stride, dilation) = (self.pad(), self.each(stride), self.each(dilation));
            (Op::Conv3d { pad, stride, dilation, acc_type, local_bound: false }, dense())
        } else {
            let (pad, stride, dilation) = (self.pad(), self.each(stride), self.each(dilation));
            if inputs == self.channels() {
                (Op::Conv2d { pad, stride, dilation, acc_type, local_bound: false }, dense())
            } else {
                let shape = [kernel[0], kernel[1], self.channels(), outputs / self.channels()];
                let weight = weight.reshape(&[outputs, taps]).transpose(&[1, 0]).reshape(&shape);
                (Op::DepthwiseConv2d { pad, stride, dilation, acc_type, local_bound: false }, weight)
            }
        };
        let rest = [weight, bias, self.input.zero_point(zero_point), weight.zero_point(weight_zero_point)];
        self.emit(op, &rest, bias.dtype(), outputs)
    }

    pub(super) fn max_pool(&self) -> Val<'e> {
        let (kernel, stride) = (self.each(|window| window.kernel), self.each(|window| window.stride));
        let op = Op::MaxPool2d { kernel, stride, pad: self.pad(), nan_mode: NanMode::Propagate };
        self.emit(op, &[], self.input.dtype(), self.channels())
    }

    pub(super) fn average_pool(&self, zero_point: i32) -> Val<'e> {
        let (kernel, stride) = (self.each(|window| window.kernel), self.each(|window| window.stride));
        let acc_type = if self.input.dtype().is_float() { DType::Fp32 } else { DType::Int32 };
        let op = Op::AvgPool2d { kernel, stride, pad: self.pad(), acc_type };
        self.emit(op, &[self.input.zero_point(zero_point); 2], self.input.dtype(), self.channels())
    }
}

/// The shape of `x` with one batch axis and at least two spatial ones. An NPU works through a batch one entry
/// at a time, reading the weights anew for each, so batch axes become spatial ones where no window minds.
fn image_shape(x: Val<'_>, windows: &[Window]) -> Vec<usize> {
    let shape = x.shape();
    let (batch, rest) = shape.split_at(shape.len() - windows.len() - 1);
    let batch: usize = batch.iter().product();
    let channels = rest[windows.len()];
    if windows.iter().all(|&window| window == Window::POINT) {
        let is_image = |shape: &Vec<usize>| matches!(shape[..], [1, _, _, last] if last == channels);
        let images = [shape.clone(), x.before_reshape().shape()].into_iter().find(is_image);
        return images.unwrap_or_else(|| vec![1, 1, x.size() / channels, channels]);
    }
    let front = if windows.len() == 1 { vec![1, batch] } else { vec![batch] };
    front.into_iter().chain(rest.iter().copied()).collect_vec()
}

impl Operation<'_, '_> {
    pub(super) fn check_windows(&self, windows: &[Window], help: &str) -> Lowering<()> {
        let Level { max_kernel, max_stride, .. } = Level::EIGHT_K;
        let lengths = self.node.ty.shape.iter().rev().skip(1);
        for (window, &count) in windows.iter().rev().zip(lengths) {
            let stride = if count == 1 { 1 } else { window.stride };
            let sizes = [
                ("kernel", window.extent(), max_kernel),
                ("stride", stride, max_stride),
                ("padding", window.before.max(window.after), max_kernel),
            ];
            if let Some((what, size, most)) = sizes.into_iter().find(|&(_, size, most)| size > most) {
                let refusal = self.refusal(format!("has a {what} {size} wide"));
                return Err(refusal.limit(format!("TOSA level 8K allows at most {most}")).help(help).into());
            }
        }
        Ok(())
    }
}
