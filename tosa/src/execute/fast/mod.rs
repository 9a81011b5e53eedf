//! Quick forms of the operators that take a model's time. Each entry point gives `None` where it
//! cannot be sure of the plain form's result, and the plain form then runs.

mod dense;
mod depthwise;
mod kernel;
mod rescale;

use itertools::izip;
use rayon::prelude::*;

pub(super) use self::dense::Panels;
pub use self::kernel::Kernel;
pub(super) use self::rescale::rescale;
use super::convolution::Convolution;
use crate::tensor::element_count;
use crate::{DType, Tensor};

/// The largest magnitude of an int8 less a zero point.
const MAX_CENTRED: i64 = 255;

pub(super) fn convolve(
    convolution: &Convolution<'_>,
    kernel: Kernel,
    panels: Option<&Panels>,
) -> Option<Tensor> {
    if kernel == Kernel::PLAIN {
        return None;
    }
    let dtype = convolution.bias.dtype();
    let Some(range) = dtype.range() else {
        let sums = if convolution.depthwise {
            depthwise::float(convolution, kernel)
        } else {
            dense::float(convolution)
        };
        return Some(Tensor::new(convolution.shape, sums).cast(dtype));
    };
    // Only sums that cannot overflow may be added in any order.
    let bound = convolution.depth() as i64 * MAX_CENTRED * (128 + convolution.weight_zp.abs());
    let bias = convolution.bias.to_ints();
    let reach = if dtype == DType::Int48 { bound << 8 } else { bound };
    let fits = convolution.weight.dtype().bits() <= 8
        && bound <= i32::MAX.into()
        && bias.iter().all(|bias| bias.abs() + reach <= *range.end());
    fits.then(|| match dtype {
        DType::Int48 => Tensor::new(convolution.shape, int16(convolution, &bias, kernel, panels)),
        _ => Tensor::new(convolution.shape, int8(convolution, kernel, panels)),
    })
}

fn int8(convolution: &Convolution<'_>, kernel: Kernel, panels: Option<&Panels>) -> Vec<i32> {
    match panels {
        _ if convolution.depthwise => depthwise::int8(convolution, kernel),
        Some(panels) => dense::int8(convolution, panels, kernel),
        None => dense::int8(convolution, &Panels::new(convolution.weight, convolution.weight_zp), kernel),
    }
}

/// An int16 is 256 times its signed high byte plus its unsigned low byte: two int8 convolutions.
fn int16(convolution: &Convolution<'_>, bias: &[i64], kernel: Kernel, panels: Option<&Panels>) -> Vec<i64> {
    let half = |byte: fn(i16) -> i8, input_zp| {
        let bytes = convolution.input.values().iter().map(|&value| byte(value)).collect();
        let input = Tensor::new(convolution.input.shape(), bytes);
        let bias = Tensor::new(&[bias.len()], vec![0; bias.len()]);
        int8(&Convolution { input, input_zp, bias, ..convolution.clone() }, kernel, panels)
    };
    let (high, low) = (half(|value| (value >> 8) as i8, 0), half(|value| value as i8 ^ i8::MIN, -128));
    izip!(high, low, bias.iter().cycle())
        .map(|(high, low, bias)| 256 * i64::from(high) + i64::from(low) + bias)
        .collect()
}

/// Makes a convolution's result on all cores: `fill` gets the first of at most `pixels` pixels, and their sums.
fn in_blocks<T: Copy + Default + Send>(
    convolution: &Convolution<'_>,
    pixels: usize,
    fill: impl Fn(usize, &mut [T]) + Sync,
) -> Vec<T> {
    let mut sums = vec![T::default(); element_count(convolution.shape)];
    let blocks = sums.par_chunks_mut(pixels * convolution.output_channels());
    blocks.enumerate().for_each(|(block, sums)| fill(block * pixels, sums));
    sums
}
