//! Quick forms of the operators that take a model's time. Each entry point gives `None` where it
//! cannot be sure of the plain form's result, and the plain form then runs.

mod dense;
mod depthwise;
mod kernel;
mod rescale;

use itertools::{iproduct, izip};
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
    let largest = |x: &Tensor, zero_point: i64| (1 << (x.dtype().bits() - 1)) + zero_point.abs();
    let (x, w) = (
        largest(&convolution.input, convolution.input_zp),
        largest(convolution.weight, convolution.weight_zp),
    );
    let (depth, bias) = (convolution.depth() as i64, convolution.bias.to_ints());
    let bytes_fit = depth * x.min(MAX_CENTRED) * w.min(MAX_CENTRED) <= i32::MAX.into();
    (bytes_fit && bias.iter().all(|bias| bias.abs() + depth * x * w <= *range.end())).then(|| match dtype {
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

/// One int8 convolution for each byte of the input with each byte of the weights.
fn int16(convolution: &Convolution<'_>, bias: &[i64], kernel: Kernel, panels: Option<&Panels>) -> Vec<i64> {
    let mut sums = bias.repeat(element_count(convolution.shape) / bias.len());
    let (inputs, weights) =
        (bytes(&convolution.input, convolution.input_zp), bytes(convolution.weight, convolution.weight_zp));
    for (x, w) in iproduct!(&inputs, &weights) {
        let part = Convolution {
            input: x.values.clone(),
            input_zp: x.zero_point,
            weight: &w.values,
            weight_zp: w.zero_point,
            bias: Tensor::filled(DType::Int32, &[bias.len()], 0.0),
            ..*convolution
        };
        let shift = x.shift + w.shift;
        izip!(&mut sums, int8(&part, kernel, panels))
            .for_each(|(sum, part)| *sum += i64::from(part) << shift);
    }
    sums
}

/// A part of a tensor that stands for `(values - zero_point) << shift`.
struct Byte {
    values: Tensor,
    zero_point: i64,
    shift: u32,
}

/// An int16 is its signed high byte and its unsigned low one.
fn bytes(x: &Tensor, zero_point: i64) -> Vec<Byte> {
    let Some(wide) = x.as_slice::<i16>() else {
        return vec![Byte { values: x.clone(), zero_point, shift: 0 }];
    };
    let high = Tensor::new(x.shape(), wide.iter().map(|value| (value >> 8) as i8).collect());
    let low = Tensor::new(x.shape(), wide.iter().map(|&value| value as i8 ^ i8::MIN).collect());
    vec![Byte { values: high, zero_point: 0, shift: 8 }, Byte { values: low, zero_point: -128, shift: 0 }]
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
