//! A convolution as a matrix product: each output pixel's window, copied into a row, times the weights.

use std::sync::Arc;

use itertools::izip;
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};
use rayon::prelude::*;

use super::kernel::{LANES, Weights};
use super::{Blocks, Convolution, Kernel, by_pixels};
use crate::{DType, Tensor};

/// The rows of a tile: with AVX2, their sums fill twelve of the sixteen registers.
const TILE_ROWS: usize = 6;
/// The rows of one task. They share each panel while it is in the cache.
const INT_BLOCK_ROWS: usize = 4 * TILE_ROWS;
const FLOAT_BLOCK_ROWS: usize = 128;
/// About how much of the weights one task lays out.
const PAIRS_IN_TASK: usize = 512;

/// Integer weights less their zero point, in the order that a tile reads them: a panel for every
/// [`LANES`] output channels, padded with zeros.
#[derive(Debug)]
pub(in crate::execute) struct Panels {
    weights: Vec<Weights>,
    /// The length of a panel.
    pairs: usize,
}

impl Panels {
    /// The first axis of `weight` is the output channel.
    pub(super) fn new(weight: &Tensor, zero_point: i64) -> Self {
        let channels = weight.shape()[0];
        let depth = weight.count() / channels;
        let (pairs, centred) = (depth.div_ceil(2), |w: i8| i16::from(w) - zero_point as i16);
        let mut weights = vec![Weights::default(); channels.div_ceil(LANES) * pairs];
        let panels = weights.par_chunks_mut(pairs).zip(weight.values::<i8>().par_chunks(LANES * depth));
        panels.with_min_len(PAIRS_IN_TASK.div_ceil(pairs)).for_each(|(panel, filters)| {
            for (lane, filter) in izip!(0..LANES, filters.chunks(depth)) {
                let (whole, odd) = filter.as_chunks::<2>();
                izip!(&mut *panel, whole).for_each(|(lanes, pair)| lanes.0[lane] = pair.map(centred));
                odd.iter().for_each(|&last| panel[pairs - 1].0[lane][0] = centred(last));
            }
        });
        Self { weights, pairs }
    }
}

/// The windows of `count` pixels from `first` on, each in a row of `length`. Padding reads as zero.
#[inline(always)]
fn patches<T: Copy, P: Copy + Default>(
    convolution: &Convolution<'_>,
    input: &[T],
    (first, count): (usize, usize),
    length: usize,
    convert: impl Fn(T) -> P,
) -> Vec<P> {
    let channels = convolution.input_channels();
    if convolution.window.is_pointwise() && length == channels {
        return input[first * channels..][..count * channels].iter().map(|&x| convert(x)).collect();
    }
    let mut rows = vec![P::default(); count * length];
    for (pixel, row) in izip!(first.., rows.chunks_mut(length)) {
        convolution.window.for_each_tap(
            pixel,
            #[inline(always)]
            |tap, source| {
                for (to, &from) in izip!(&mut row[tap * channels..], &input[source * channels..][..channels])
                {
                    *to = convert(from);
                }
            },
        );
    }
    rows
}

pub(super) fn int8<'a>(
    convolution: &'a Convolution<'_>,
    panels: Arc<Panels>,
    kernel: Kernel,
) -> Blocks<'a, i32> {
    let (input, bias) = (convolution.input.values::<i8>(), convolution.bias.values::<i32>());
    let (channels, pairs, zero_point) = (bias.len(), panels.pairs, convolution.input_zp as i16);
    by_pixels(convolution, INT_BLOCK_ROWS, move |first, sums: &mut [i32]| {
        kernel.vectorised(
            #[inline(always)]
            || {
                let count = sums.len() / channels;
                let rows =
                    patches(convolution, input, (first, count), 2 * pairs, |x| i16::from(x) - zero_point);
                let rows = rows.as_chunks().0;
                for (panel, (weights, bias)) in
                    izip!(panels.weights.chunks(pairs), bias.chunks(LANES)).enumerate()
                {
                    let place = |row: usize| row * channels + panel * LANES;
                    let tiled = count - count % TILE_ROWS;
                    for row in (0..tiled).step_by(TILE_ROWS) {
                        for (row, products) in
                            izip!(row.., &kernel.tile::<TILE_ROWS>(&rows[row * pairs..], weights))
                        {
                            store(&mut sums[place(row)..], products, bias);
                        }
                    }
                    for row in tiled..count {
                        store(
                            &mut sums[place(row)..],
                            &kernel.tile::<1>(&rows[row * pairs..], weights)[0],
                            bias,
                        );
                    }
                }
            },
        );
    })
}

/// A result of one pixel, such as a classifier's, reads each weight once: laying them out would cost more.
pub(super) fn one_pixel<'a>(convolution: &'a Convolution<'_>, kernel: Kernel) -> Blocks<'a, i32> {
    let (input_zp, weight_zp) = (convolution.input_zp as i16, convolution.weight_zp as i16);
    let row = patches(convolution, convolution.input.values::<i8>(), (0, 1), convolution.depth(), |x| {
        i16::from(x) - input_zp
    });
    by_pixels(convolution, 1, move |_, sums: &mut [i32]| {
        let filters = convolution.weight.values::<i8>().chunks(row.len());
        kernel.vectorised(
            #[inline(always)]
            || {
                for (sum, filter, bias) in izip!(sums, filters, convolution.bias.values::<i32>()) {
                    let products = izip!(&row, filter)
                        .map(|(&x, &w)| i32::from(x) * i32::from(i16::from(w) - weight_zp));
                    *sum = products.sum::<i32>() + bias;
                }
            },
        );
    })
}

#[inline(always)]
fn store(sums: &mut [i32], products: &[i32; LANES], bias: &[i32]) {
    // A whole panel gets a loop of known length, which becomes vector instructions.
    if let (Some(sums), Some(bias)) = (sums.first_chunk_mut::<LANES>(), bias.first_chunk::<LANES>()) {
        *sums = std::array::from_fn(|lane| products[lane] + bias[lane]);
    } else {
        izip!(sums, products, bias).for_each(|(sum, product, bias)| *sum = product + bias);
    }
}

pub(super) fn float(convolution: &Convolution<'_>) -> Vec<f32> {
    const FITS: &str = "a matrix has as many elements as its shape";
    let [input, weight, bias] =
        [&convolution.input, convolution.weight, &convolution.bias].map(|x| x.cast(DType::Fp32));
    let (channels, depth) = (convolution.output_channels(), convolution.depth());
    let weight = ArrayView2::from_shape((channels, depth), weight.values::<f32>()).expect(FITS);
    by_pixels(convolution, FLOAT_BLOCK_ROWS, |first, sums: &mut [f32]| {
        let count = sums.len() / channels;
        let rows = patches(convolution, input.values(), (first, count), depth, |x: f32| x);
        let rows = ArrayView2::from_shape((count, depth), &rows).expect(FITS);
        let mut products = ArrayViewMut2::from_shape((count, channels), &mut *sums).expect(FITS);
        general_mat_mul(1.0, &rows, &weight.t(), 0.0, &mut products);
        izip!(sums, bias.values::<f32>().iter().cycle()).for_each(|(sum, bias)| *sum += bias);
    })
    .collect()
}
