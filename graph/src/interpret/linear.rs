//! Convolutions and matrix products.

use std::borrow::Cow;

use kernels::{Panels, Patches};

use super::movement::{pad, permute};
use super::operator::Element;
use super::strides::{for_each_run, strides};
use crate::{Tensor, Window};

/// A convolution's weight, in the order that its kernel reads.
pub(super) enum Filter {
    /// One output channel for each input channel: tap by tap.
    Depthwise(Vec<f32>),
    /// A matrix for each group.
    Grouped(Vec<Panels>),
}

impl Filter {
    pub(super) fn new(weight: &Tensor, groups: usize) -> Self {
        let (data, shape) = (f32::data(weight), weight.shape());
        let (outputs, depth) = (shape[0] / groups, shape[1..].iter().product());
        if outputs == 1 && shape.last() == Some(&1) {
            return Self::Depthwise(permute(data, &[groups, depth], &[1, 0]));
        }
        let panels = |group| Panels::new(&data[group * outputs * depth..], [depth, outputs], [1, depth]);
        Self::Grouped((0..groups).map(panels).collect())
    }

    /// `shape` is the result's.
    pub(super) fn convolve(
        &self,
        x: &Tensor,
        bias: &Tensor,
        windows: &[Window],
        shape: &[usize],
    ) -> Vec<f32> {
        let (bias, last) = (f32::data(bias), shape.len() - 1);
        let (first, channels) = (last - windows.len(), x.shape()[last]);
        if channels == 0 {
            return bias.repeat(shape[..last].iter().product());
        }
        let (data, padded_shape) = padded(x, windows);
        let pixel_steps = &strides(&padded_shape)[..last];
        let (mut window_steps, mut tap_steps) = (pixel_steps.to_vec(), pixel_steps[first..].to_vec());
        for (axis, window) in windows.iter().enumerate() {
            window_steps[first + axis] = window_steps[first + axis].saturating_mul(window.stride);
            tap_steps[axis] = tap_steps[axis].saturating_mul(window.dilation);
        }
        let mut kernel: Vec<_> = windows.iter().map(|window| window.kernel).collect();
        let groups = match self {
            Self::Depthwise(_) => 1,
            Self::Grouped(groups) => groups.len(),
        };
        let mut run = channels / groups;
        // Taps that lie side by side are read as one run, which matters when the channels are few.
        if matches!(self, Self::Grouped(_)) && tap_steps.last() == Some(&run) {
            run *= kernel.pop().unwrap_or(1);
        }
        let (starts, taps) = (&offsets(&shape[..last], &window_steps), &offsets(&kernel, &tap_steps));
        let patches = Patches { data: &data, starts, taps, run };
        let mut result = vec![0.0; shape.iter().product()];
        match self {
            Self::Depthwise(weights) => patches.multiply_channels(weights, bias, &mut result),
            Self::Grouped(panels) => {
                for (group, panels) in panels.iter().enumerate() {
                    let patches = Patches { data: &data[group * channels / groups..], ..patches };
                    let output = group * bias.len() / groups;
                    patches.multiply(panels, &bias[output..], &mut result[output..], bias.len());
                }
            }
        }
        result
    }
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
