//! Depthwise convolution, vectorised along the channels.

use std::ops::AddAssign;

use itertools::izip;

use super::{Convolution, Kernel, in_blocks};
use crate::{DType, Element};

/// About how many results one task makes.
const BLOCK: usize = 8192;

pub(super) fn int8(convolution: &Convolution<'_>, kernel: Kernel) -> Vec<i32> {
    let (input_zp, weight_zp) = (convolution.input_zp as i16, convolution.weight_zp as i16);
    let weight: Vec<_> =
        convolution.weight.values::<i8>().iter().map(|&w| i16::from(w) - weight_zp).collect();
    let multiply = move |x: i8, w: i16| i32::from(i16::from(x) - input_zp) * i32::from(w);
    convolve(convolution, kernel, convolution.input.values(), &weight, multiply)
}

pub(super) fn float(convolution: &Convolution<'_>, kernel: Kernel) -> Vec<f32> {
    let [input, weight] = [&convolution.input, convolution.weight].map(|x| x.cast(DType::Fp32));
    convolve(convolution, kernel, input.values(), weight.values(), |x: f32, w: f32| x * w)
}

fn convolve<X: Element, W: Element, S: Element + AddAssign>(
    convolution: &Convolution<'_>,
    kernel: Kernel,
    input: &[X],
    weight: &[W],
    multiply: impl Fn(X, W) -> S + Copy + Sync,
) -> Vec<S> {
    let (channels, bias) = (convolution.output_channels(), convolution.bias.cast(S::DTYPE));
    in_blocks(convolution, BLOCK.div_ceil(channels), |first, sums: &mut [S]| {
        kernel.vectorised(
            #[inline(always)]
            || {
                for (pixel, sums) in izip!(first.., sums.chunks_mut(channels)) {
                    convolution.window.for_each_tap(
                        pixel,
                        #[inline(always)]
                        |tap, source| {
                            accumulate(
                                sums,
                                &input[source * channels..],
                                &weight[tap * channels..],
                                multiply,
                            );
                        },
                    );
                    izip!(sums, bias.values()).for_each(|(sum, &bias)| *sum += bias);
                }
            },
        );
    })
}

#[inline(always)]
fn accumulate<X: Copy, W: Copy, S: AddAssign>(
    sums: &mut [S],
    input: &[X],
    weight: &[W],
    multiply: impl Fn(X, W) -> S,
) {
    for (sum, &x, &w) in izip!(sums, input, weight) {
        *sum += multiply(x, w);
    }
}
