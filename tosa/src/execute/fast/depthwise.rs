//! Depthwise convolution, vectorised along the channels.

use std::ops::AddAssign;

use itertools::izip;

use super::kernel::LANES;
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
                let mut taps = Vec::with_capacity(convolution.window.taps());
                for (pixel, sums) in izip!(first.., sums.chunks_mut(channels)) {
                    taps.clear();
                    convolution.window.for_each_tap(
                        pixel,
                        #[inline(always)]
                        |tap, source| {
                            taps.push((
                                &input[source * channels..][..channels],
                                &weight[tap * channels..][..channels],
                            ));
                        },
                    );
                    let done = add_taps::<LANES, _, _, _>(sums, 0, &taps, multiply);
                    let done = add_taps::<4, _, _, _>(sums, done, &taps, multiply);
                    add_taps::<1, _, _, _>(sums, done, &taps, multiply);
                    izip!(sums, bias).for_each(|(sum, &bias)| *sum += bias);
                }
            },
        );
    })
}

/// Sums one pixel's channels from `first` on, `N` at a time, so that their sums stay in registers. Gives the first
/// channel that is left over.
#[inline(always)]
fn add_taps<const N: usize, X: Copy, W: Copy, S: Copy + AddAssign>(
    sums: &mut [S],
    mut first: usize,
    taps: &[(&[X], &[W])],
    multiply: impl Fn(X, W) -> S,
) -> usize {
    for group in sums[first..].as_chunks_mut::<N>().0 {
        let mut lanes = *group;
        for (inputs, weights) in taps {
            let (inputs, weights) = (&inputs[first..first + N], &weights[first..first + N]);
            for lane in 0..N {
                lanes[lane] += multiply(inputs[lane], weights[lane]);
            }
        }
        (*group, first) = (lanes, first + N);
    }
    first
}
