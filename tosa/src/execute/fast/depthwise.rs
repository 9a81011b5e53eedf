//! Depthwise convolution, vectorised along the channels.

use std::ops::AddAssign;

use itertools::izip;

use super::{Blocks, Convolution, Kernel, by_pixels};
use crate::{DType, Element, Tensor};

/// About how many results one task makes.
const BLOCK: usize = 4096;

pub(super) fn int8<'a>(convolution: &'a Convolution<'_>, kernel: Kernel) -> Blocks<'a, i32> {
    let (input_zp, weight_zp) = (convolution.input_zp as i32, convolution.weight_zp as i32);
    let weight = convolution.weight.values::<i8>().iter().map(|&w| i32::from(w) - weight_zp).collect();
    let multiply = move |x: i8, w: i32| (i32::from(x) - input_zp) * w;
    convolve(convolution, kernel, &Tensor::new(convolution.weight.shape(), weight), multiply)
}

pub(super) fn float<'a>(convolution: &'a Convolution<'_>, kernel: Kernel) -> Blocks<'a, f32> {
    convolve(convolution, kernel, &convolution.weight.cast(DType::Fp32), |x: f32, w: f32| x * w)
}

fn convolve<'a, X: Element, W: Element, S: Element + AddAssign>(
    convolution: &'a Convolution<'_>,
    kernel: Kernel,
    weight: &Tensor,
    multiply: impl Fn(X, W) -> S + Copy + Sync + 'a,
) -> Blocks<'a, S> {
    let (input, weight, bias) =
        (convolution.input.cast(X::DTYPE), weight.clone(), convolution.bias.cast(S::DTYPE));
    let channels = convolution.output_channels();
    by_pixels(convolution, BLOCK.div_ceil(channels), move |first, sums: &mut [S]| {
        let (input, weight, bias) = (input.values::<X>(), weight.values::<W>(), bias.values::<S>());
        kernel.vectorised(
            #[inline(always)]
            || {
                for (pixel, sums) in izip!(first.., sums.chunks_mut(channels)) {
                    convolution.window.for_each_tap(
                        pixel,
                        #[inline(always)]
                        |tap, source| {
                            for (sum, &x, &w) in
                                izip!(&mut *sums, &input[source * channels..], &weight[tap * channels..])
                            {
                                *sum += multiply(x, w);
                            }
                        },
                    );
                    izip!(sums, bias).for_each(|(sum, &bias)| *sum += bias);
                }
            },
        );
    })
}
