//! Convolutions and matrix products.

use std::borrow::Cow;

use kernels::{Panels, Patches, Winograd};

use super::element::Element;
use super::movement::{pad, permute};
use super::strides::{for_each_run, strides};
use crate::{Tensor, Window};

/// A convolution's weight, in the order that its kernel reads.
pub(super) enum Filter {
    /// One output channel for each input channel: tap by tap.
    Depthwise(Vec<f32>),
    /// A matrix for each group.
    Grouped(Vec<Panels>),
    /// For one call in one group, the weight as it is.
    Plain(Tensor),
    Winograd(Winograd),
}

impl Filter {
    pub(super) fn new(weight: &Tensor, groups: usize) -> Self {
        if groups == 1 { Self::Plain(weight.clone()) } else { Self::packed(weight, groups) }
    }

    fn packed(weight: &Tensor, groups: usize) -> Self {
        let (data, shape) = (f32::data(weight), weight.shape());
        let (outputs, depth) = (shape[0] / groups, shape[1..].iter().product());
        if outputs == 1 && shape.last() == Some(&1) {
            return Self::Depthwise(permute(data, &[groups, depth], &[1, 0]));
        }
        let panels = |group| Panels::new(&data[group * outputs * depth..], [depth, outputs], [1, depth]);
        Self::Grouped((0..groups).map(panels).collect())
    }

    /// As [`Self::new`], but takes longer over a form that is quicker on many samples. `shape` is the result's.
    pub(super) fn for_many_calls(
        weight: &Tensor,
        groups: usize,
        windows: &[Window],
        shape: &[usize],
    ) -> Self {
        let plain = windows.iter().all(|window| (window.kernel, window.stride, window.dilation) == (3, 1, 1));
        match (weight.shape(), shape) {
            (&[outputs, _, _, channels], &[.., height, width, _])
                if groups == 1 && plain && Winograd::pays(channels, outputs, [height, width]) =>
            {
                Self::Winograd(Winograd::new(f32::data(weight), channels))
            }
            _ => Self::packed(weight, groups),
        }
    }

    /// `shape` is the result's.
    pub(super) fn convolve(
        &self,
        x: &Tensor,
        bias: &Tensor,
        windows: &[Window],
        shape: &[usize],
    ) -> Vec<f32> {
        let (bias, channels) = (f32::data(bias), x.shape()[shape.len() - 1]);
        let mut result = vec![0.0; shape.iter().product()];
        match self {
            _ if channels == 0 => result = bias.repeat(result.len() / bias.len()),
            Self::Depthwise(weights) => with_patches(x, windows, shape, channels, false, |patches| {
                patches.multiply_channels(weights, bias, &mut result);
            }),
            Self::Grouped(groups) => {
                with_patches(x, windows, shape, channels / groups.len(), true, |patches| {
                    for (group, panels) in groups.iter().enumerate() {
                        let [input, output] =
                            [channels, bias.len()].map(|count| group * count / groups.len());
                        let patches = Patches { data: &patches.data[input..], ..patches };
                        patches.multiply(panels, &bias[output..], &mut result[output..], bias.len());
                    }
                })
            }
            Self::Plain(weight) => with_patches(x, windows, shape, channels, true, |patches| {
                let depth = weight.ty().size() / bias.len();
                patches.multiply_once(f32::data(weight), depth, [1, depth], bias, &mut result, bias.len());
            }),
            Self::Winograd(winograd) => {
                let (images, sides) = shape.split_at(shape.len() - 3);
                let tiled = |(window, side): (&Window, &usize)| Window {
                    after: window.after + side.next_multiple_of(Winograd::TILE) - side,
                    ..*window
                };
                let (data, _) = padded(x, &windows.iter().zip(sides).map(tiled).collect::<Vec<_>>());
                let images = data.chunks(data.len() / images.iter().product::<usize>());
                for (image, result) in images.zip(result.chunks_mut(sides.iter().product())) {
                    winograd.convolve(image, bias, sides[1], result);
                }
            }
        }
        result
    }
}

/// Hands `multiply` the windows of `x` for a result of this `shape`, with `run` channels under each tap. With
/// `join`, taps that lie side by side are one run, which matters when the channels are few.
fn with_patches(
    x: &Tensor,
    windows: &[Window],
    shape: &[usize],
    mut run: usize,
    join: bool,
    multiply: impl FnOnce(Patches<'_>),
) {
    let (data, padded_shape) = padded(x, windows);
    let (first, last) = (shape.len() - 1 - windows.len(), shape.len() - 1);
    let mut window_steps = strides(&padded_shape)[..last].to_vec();
    let mut tap_steps = window_steps[first..].to_vec();
    for (axis, window) in windows.iter().enumerate() {
        window_steps[first + axis] = window_steps[first + axis].saturating_mul(window.stride);
        tap_steps[axis] = tap_steps[axis].saturating_mul(window.dilation);
    }
    let mut kernel: Vec<_> = windows.iter().map(|window| window.kernel).collect();
    if join && tap_steps.last() == Some(&run) {
        run *= kernel.pop().unwrap_or(1);
    }
    let (starts, taps) = (&offsets(&shape[..last], &window_steps), &offsets(&kernel, &tap_steps));
    multiply(Patches { data: &data, starts, taps, run });
}

/// The elements and the shape of `x` with the windows' padding.
fn padded<'x>(x: &'x Tensor, windows: &[Window]) -> (Cow<'x, [f32]>, Vec<usize>) {
    let mut amounts = vec![[0, 0]; x.shape().len() - 1 - windows.len()];
    amounts.extend(windows.iter().map(|window| [window.before, window.after]).chain([[0, 0]]));
    let shape: Vec<_> = x.shape().iter().zip(&amounts).map(|(length, [a, b])| length + a + b).collect();
    let data = f32::data(x);
    (if shape == x.shape() { data.into() } else { pad(data, x.shape(), &amounts, 0.0, &shape).into() }, shape)
}

/// Where each position of `shape` lies, in order.
fn offsets(shape: &[usize], strides: &[usize]) -> Vec<usize> {
    let mut offsets = Vec::with_capacity(shape.iter().product());
    for_each_run(shape, [strides], |run| offsets.extend(run.places().map(|[at]| at)));
    offsets
}

/// `shape` is the result's.
pub(super) fn matmul(a: &Tensor, b: &Tensor, shape: &[usize]) -> Vec<f32> {
    let axis = shape.len() - 2;
    let (rows, depth, columns) = (shape[axis], b.shape()[axis], shape[axis + 1]);
    let (starts, bias) = (&offsets(&[rows], &[depth]), vec![0.0; columns]);
    let [lefts, rights] = [a, b].map(|operand| offsets(&shape[..axis], &strides(operand.shape())));
    let mut result = vec![0.0; shape.iter().product()];
    for (product, left, right) in itertools::izip!(result.chunks_mut(rows * columns), lefts, rights) {
        let panels = Panels::new(&f32::data(b)[right..], [depth, columns], [columns, 1]);
        let patches = Patches { data: &f32::data(a)[left..], starts, taps: &[0], run: depth };
        patches.multiply(&panels, &bias, product, columns);
    }
    result
}
