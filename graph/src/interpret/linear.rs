//! Convolutions and matrix products.

use ndarray::ArrayView2;

use super::operator::Element;
use super::spatial::Slide;
use super::strides::{for_each_run, strides};
use crate::{Tensor, Window};

pub(super) fn convolution(
    x: &Tensor,
    weight: &Tensor,
    bias: &Tensor,
    windows: &[Window],
    groups: usize,
) -> Vec<f32> {
    let (data, channels) = (f32::data(x), x.shape()[x.shape().len() - 1]);
    let (weights, bias) = (f32::data(weight), f32::data(bias));
    let (depth, width) = (weights.len() / bias.len(), channels / groups);
    let mut patches = vec![Vec::new(); groups];
    let mut count = 0;
    Slide::new(x.shape(), windows).for_each(|taps| {
        count += 1;
        for ((group, patches), tap) in patches.iter_mut().enumerate().map(|patches| (patches, taps)) {
            for pixel in tap {
                match pixel {
                    Some(pixel) => patches.extend(&data[pixel * channels + group * width..][..width]),
                    None => patches.extend(std::iter::repeat_n(0.0f32, width)),
                }
            }
        }
    });
    let mut result = bias.repeat(count);
    let outputs = bias.len() / groups;
    for (group, patches) in patches.iter().enumerate() {
        let kernels = matrix(&weights[group * outputs * depth..], outputs, depth);
        for ((row, column), sum) in matrix(patches, count, depth).dot(&kernels.t()).indexed_iter() {
            result[row * bias.len() + group * outputs + column] += sum;
        }
    }
    result
}

pub(super) fn matmul(a: &Tensor, b: &Tensor, shape: &[usize]) -> Vec<f32> {
    let axis = shape.len() - 2;
    let (rows, depth, columns) = (shape[axis], b.shape()[axis], shape[axis + 1]);
    let mut result = Vec::with_capacity(shape.iter().product());
    for_each_run(&shape[..axis], [&strides(a.shape()), &strides(b.shape())], |run| {
        for [left, right] in run.places() {
            let left = matrix(&f32::data(a)[left..], rows, depth);
            result.extend(left.dot(&matrix(&f32::data(b)[right..], depth, columns)));
        }
    });
    result
}

fn matrix(data: &[f32], rows: usize, columns: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((rows, columns), &data[..rows * columns]).expect("as many elements as places")
}
