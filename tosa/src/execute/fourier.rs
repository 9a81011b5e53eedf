//! FFT2D and RFFT2D, in f64.

use std::f64::consts::TAU;

use itertools::{Itertools, izip};
use rayon::prelude::*;

use crate::{DType, Tensor};

/// The real part, then the imaginary one.
type Complex = [f64; 2];

/// The two parts of the transform of `parts`, which lacks the imaginary one for RFFT2D. `shape` is the results'.
pub(super) fn transform(parts: &[Tensor], inverse: bool, shape: &[usize]) -> Vec<Tensor> {
    let &[_, height, width] = parts[0].shape() else { unreachable!("a transform takes rank 3") };
    let imaginary = parts.get(1).map_or_else(|| vec![0.0; parts[0].count()], Tensor::to_floats);
    let input = izip!(parts[0].to_floats(), imaginary).map(Complex::from).collect_vec();
    let [down, across] = [height, width].map(|length| roots_of_unity(length, inverse));
    let image = |image: &[Complex]| {
        let rows = image.chunks(width).flat_map(|row| line(row, 1, width, &across)).collect_vec();
        let columns = (0..shape[2]).map(|x| line(&rows[x..], width, height, &down)).collect_vec();
        (0..height * shape[2]).map(move |at| columns[at % columns.len()][at / columns.len()])
    };
    let results: Vec<_> = input.par_chunks(height * width).flat_map_iter(image).collect();
    (0..2).map(|part| Tensor::from_floats(DType::Fp32, shape, results.iter().map(|z| z[part]))).collect()
}

/// The first half of them.
fn roots_of_unity(length: usize, inverse: bool) -> Vec<Complex> {
    let step = if inverse { TAU } else { -TAU } / length as f64;
    (0..length / 2).map(|k| libm::sincos(step * k as f64)).map(|(sin, cos)| [cos, sin]).collect()
}

/// The transform of `length` values that lie `stride` apart, from those of the even and the odd ones.
fn line(values: &[Complex], stride: usize, length: usize, roots: &[Complex]) -> Vec<Complex> {
    if length == 1 {
        return vec![values[0]];
    }
    let [mut low, mut high] = [0, stride].map(|start| line(&values[start..], 2 * stride, length / 2, roots));
    for (low, high, [cos, sin]) in izip!(&mut low, &mut high, roots.iter().step_by(2 * roots.len() / length))
    {
        let turned = [high[0] * cos - high[1] * sin, high[0] * sin + high[1] * cos];
        *high = [low[0] - turned[0], low[1] - turned[1]];
        *low = [low[0] + turned[0], low[1] + turned[1]];
    }
    low.append(&mut high);
    low
}
