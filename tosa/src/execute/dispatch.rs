//! The operators that have a quick form, which runs where it applies, and a plain one.

use rayon::prelude::*;

use super::convolution::Convolution;
use super::fast::{self, Cache, Kernel};
use super::rescale::Rescale;
use super::window::Window;
use super::{Outcome, layout, single};
use crate::{DType, Tensor};

/// There is a `cache` if the weights are the same in every run.
pub(super) fn convolve(convolution: &Convolution<'_>, cache: Option<&Cache>, kernel: Kernel) -> Outcome {
    fast::convolve(convolution, cache, kernel).map_or_else(|| convolution.run(), Ok)
}

pub(super) fn rescale(rescale: &Rescale, x: &Tensor, kernel: Kernel) -> Outcome {
    fast::rescale(rescale, x, kernel).map_or_else(|| rescale.apply(x), Ok)
}

pub(super) fn matmul(operands: &[Tensor], dtype: DType, kernel: Kernel) -> Outcome {
    let [a, b, a_zp, b_zp] = operands else { unreachable!("MATMUL takes four operands") };
    let [batches, rows, depth, columns] = [a.shape()[0], a.shape()[1], a.shape()[2], b.shape()[2]];
    let product = |batch: usize| {
        let start = [batch as i64, 0, 0];
        let convolution = Convolution {
            window: Window::POINTWISE,
            depthwise: false,
            input: layout::slice(a, &start, &[1, rows, depth]),
            weight: &layout::transpose(&layout::slice(b, &start, &[1, depth, columns]), &[2, 0, 1]),
            bias: Tensor::filled(dtype, &[columns], 0.0),
            input_zp: single(a_zp),
            weight_zp: single(b_zp),
            shape: &[1, rows, columns],
        };
        convolve(&convolution, None, kernel)
    };
    let products: Vec<_> = (0..batches).into_par_iter().map(product).collect::<Outcome<_>>()?;
    Ok(layout::concat(&products, 0))
}
