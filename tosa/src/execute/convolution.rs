//! The four convolutions and MATMUL, which are all one sum of products over a window.

use rayon::prelude::*;

use super::window::Window;
use super::{Outcome, layout, single};
use crate::tensor::element_count;
use crate::{Op, Tensor};

/// The channels are the last axis of `input` and of `shape`, the result's.
pub(super) struct Convolution<'a> {
    pub(super) window: Window,
    /// Whether an output channel reads only the input channel of its own number.
    pub(super) depthwise: bool,
    pub(super) input: Tensor,
    /// `[taps, channels]` if depthwise, else `[output channels, taps, input channels]`.
    pub(super) weight: &'a Tensor,
    /// One for each output channel, of the result's type.
    pub(super) bias: Tensor,
    pub(super) input_zp: i64,
    pub(super) weight_zp: i64,
    pub(super) shape: &'a [usize],
}

impl<'a> Convolution<'a> {
    pub(super) fn new(op: &Op, operands: &'a [Tensor], shape: &'a [usize]) -> Self {
        let [input, weight, bias, input_zp, weight_zp] = operands else {
            unreachable!("{} takes five operands", op.name())
        };
        let (last, depthwise) = (shape.len() - 1, matches!(op, Op::DepthwiseConv2d { .. }));
        let taps = if depthwise { &weight.shape()[..2] } else { &weight.shape()[1..last] };
        Self {
            window: Window::new(op, input.shape(), shape, taps),
            depthwise,
            input: if depthwise { repeat_channels(input, weight.shape()[3]) } else { input.clone() },
            weight,
            bias: layout::broadcast(bias, &shape[last..]),
            input_zp: single(input_zp),
            weight_zp: single(weight_zp),
            shape,
        }
    }

    pub(super) fn input_channels(&self) -> usize {
        self.input.shape()[self.input.shape().len() - 1]
    }

    pub(super) fn output_channels(&self) -> usize {
        self.bias.count()
    }

    /// How many products each result sums.
    pub(super) fn depth(&self) -> usize {
        self.window.taps() * if self.depthwise { 1 } else { self.input_channels() }
    }

    pub(super) fn run(&self) -> Outcome {
        let dtype = self.bias.dtype();
        let Some(range) = dtype.range() else {
            let sums = self.plain(Tensor::to_floats, |x, w| x * w, |sum, term| Some(sum + term));
            return Ok(Tensor::from_floats(dtype, self.shape, sums.into_iter().flatten()));
        };
        let multiply = |x, w| (x - self.input_zp) * (w - self.weight_zp);
        let sums = self
            .plain(Tensor::to_ints, multiply, |sum, term| Some(sum + term).filter(|sum| range.contains(sum)));
        let sums: Vec<_> =
            sums.into_iter().collect::<Option<_>>().ok_or(format!("a sum overflows {dtype}"))?;
        Ok(Tensor::from_ints(dtype, self.shape, sums))
    }

    /// Each result is its terms added in the specification's order, and then the bias.
    fn plain<T: Copy + Default + Send + Sync>(
        &self,
        widen: fn(&Tensor) -> Vec<T>,
        multiply: impl Fn(T, T) -> T + Sync,
        add: impl Fn(T, T) -> Option<T> + Sync,
    ) -> Vec<Option<T>> {
        let (input, weight, bias) = (widen(&self.input), widen(self.weight), widen(&self.bias));
        let (inputs, outputs) = (self.input_channels(), self.output_channels());
        let result = |place: usize| {
            let (pixel, channel) = (place / outputs, place % outputs);
            let mut sum = Some(T::default());
            self.window.for_each_tap(pixel, |tap, source| {
                let (x, w, count) = match self.depthwise {
                    true => (source * inputs + channel, tap * outputs + channel, 1),
                    false => (source * inputs, channel * self.depth() + tap * inputs, inputs),
                };
                for at in 0..count {
                    sum = sum.and_then(|sum| add(sum, multiply(input[x + at], weight[w + at])));
                }
            });
            add(sum?, bias[channel])
        };
        (0..element_count(self.shape)).into_par_iter().map(result).collect()
    }
}

fn repeat_channels(x: &Tensor, times: usize) -> Tensor {
    let channels = x.shape()[3];
    layout::tile(&x.reshape(&[x.count(), 1]), &[x.count(), times])
        .reshape(&[x.count() / channels, channels * times])
}
