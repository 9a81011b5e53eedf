//! Quick forms of the operators that take a model's time. Each entry point gives `None` where it
//! cannot be sure of the plain form's result, and the plain form then runs.

mod blocks;
mod dense;
mod depthwise;
mod kernel;
mod rescale;

use std::sync::{Arc, OnceLock};

use itertools::{iproduct, izip};

use self::blocks::Blocks;
use self::dense::Panels;
pub use self::kernel::Kernel;
pub(super) use self::rescale::rescale;
use super::convolution::Convolution;
use super::rescale::Rescale;
use crate::tensor::element_count;
use crate::{DType, Tensor};

/// The largest magnitude of an int8 less a zero point.
const MAX_CENTRED: i64 = 255;

/// Where constant weights stay from run to run, once they are laid out for the kernels.
pub(super) type Cache = OnceLock<Arc<Panels>>;

pub(super) fn convolve(
    convolution: &Convolution<'_>,
    cache: Option<&Cache>,
    kernel: Kernel,
) -> Option<Tensor> {
    let (dtype, shape) = (convolution.bias.dtype(), convolution.shape);
    applies(convolution, kernel).then(|| match dtype {
        DType::Int32 => Tensor::new(shape, int8(convolution, cache, kernel).collect()),
        DType::Int48 => Tensor::new(shape, int16(convolution, cache, kernel)),
        _ if convolution.depthwise => {
            Tensor::new(shape, depthwise::float(convolution, kernel).collect()).cast(dtype)
        }
        _ => Tensor::new(shape, dense::float(convolution)).cast(dtype),
    })
}

pub(super) fn convolve_and_rescale(
    convolution: &Convolution<'_>,
    rescale: &Rescale,
    cache: Option<&Cache>,
    kernel: Kernel,
) -> Option<Tensor> {
    if convolution.bias.dtype() != DType::Int32 || !applies(convolution, kernel) {
        return None;
    }
    rescale::of_blocks(rescale, &int8(convolution, cache, kernel), convolution.shape, kernel)
}

/// Only integer sums that cannot overflow may be added in any order.
fn applies(convolution: &Convolution<'_>, kernel: Kernel) -> bool {
    let Convolution { input, weight, bias, input_zp, weight_zp, .. } = convolution;
    let largest = |x: &Tensor, zero_point: &i64| (1 << (x.dtype().bits() - 1)) + zero_point.abs();
    kernel != Kernel::PLAIN
        && bias.dtype().range().is_none_or(|range| {
            let (depth, x, w) =
                (convolution.depth() as i64, largest(input, input_zp), largest(weight, weight_zp));
            let bytes_fit = depth * x.min(MAX_CENTRED) * w.min(MAX_CENTRED) <= i32::MAX.into();
            bytes_fit && bias.to_ints().iter().all(|bias| bias.abs() + depth * x * w <= *range.end())
        })
}

fn int8<'a>(convolution: &'a Convolution<'_>, cache: Option<&Cache>, kernel: Kernel) -> Blocks<'a, i32> {
    if convolution.depthwise {
        return depthwise::int8(convolution, kernel);
    }
    if cache.is_none() && element_count(convolution.shape) == convolution.output_channels() {
        return dense::one_pixel(convolution, kernel);
    }
    let lay_out = || Arc::new(Panels::new(convolution.weight, convolution.weight_zp));
    let panels = cache.map_or_else(lay_out, |cache| cache.get_or_init(lay_out).clone());
    dense::int8(convolution, panels, kernel)
}

/// One int8 convolution for each byte of the input with each byte of the weights.
fn int16(convolution: &Convolution<'_>, cache: Option<&Cache>, kernel: Kernel) -> Vec<i64> {
    let bias = convolution.bias.values::<i64>();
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
        izip!(&mut sums, int8(&part, cache, kernel).collect())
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

/// A convolution's result in blocks of `pixels` pixels. `fill` gets a block's first pixel, and its sums.
fn by_pixels<'a, T>(
    convolution: &Convolution<'_>,
    pixels: usize,
    fill: impl Fn(usize, &mut [T]) + Sync + 'a,
) -> Blocks<'a, T> {
    let channels = convolution.output_channels();
    let fill = Box::new(move |start, sums: &mut [T]| fill(start / channels, sums));
    Blocks { count: element_count(convolution.shape), length: pixels * channels, fill }
}
