//! Rounding to integers and to grids. TOSA has no ROUND, but a sum rounds off what does not fit in it.

use emit::Val;
use graph::Grid;
use tosa::{DType, Op, Tensor};

/// From here on, every float32 is an integer.
const INTEGRAL: f64 = (1 << (f32::MANTISSA_DIGITS - 1)) as f64;

/// The nearest multiple of `step`, a power of two, with ties to even. Right for up to 2²² steps.
pub(super) fn to_multiple(x: Val<'_>, step: f64) -> Val<'_> {
    let bias = 1.5 * INTEGRAL * step;
    x + bias - bias
}

/// The first 12 bits, by Veltkamp's splitting. The product of two such numbers is exact.
pub(super) fn leading_bits(x: Val<'_>) -> Val<'_> {
    let scaled = x * 4097.0;
    scaled - (scaled - x)
}

pub(super) fn round(x: Val<'_>) -> Val<'_> {
    let bias = x.less(0.0).select(x.like(-INTEGRAL), INTEGRAL);
    x.abs().less(INTEGRAL).select(x + bias - bias, x)
}

pub(super) fn trunc(x: Val<'_>) -> Val<'_> {
    x.less(0.0).select(x.unary(Op::Ceil), x.unary(Op::Floor))
}

/// `x` rounded to the grid, in PyTorch's float32 arithmetic.
pub(crate) fn fake_quant<'e>(grid: &Grid, x: Val<'e>) -> Val<'e> {
    let mut shape = vec![1; x.rank()];
    if let Some(axis) = grid.axis {
        shape[axis] = grid.scales.len();
    }
    let constant = |values: Vec<f32>| x.emitter().constant(Tensor::new(&shape, values));
    let bound =
        |code: i64| constant(grid.zero_points.iter().map(|zero| code.saturating_sub(*zero) as f32).collect());
    let steps = x.cast(DType::Fp32) * constant(grid.scales.iter().map(|scale| scale.recip()).collect());
    let steps = steps.max(bound(grid.min)).min(bound(grid.max));
    let narrow = (grid.max.abs_diff(grid.min) as f64) < INTEGRAL / 2.0;
    let steps = if narrow { to_multiple(steps, 1.0) } else { round(steps) };
    (steps * constant(grid.scales.clone())).cast(x.dtype())
}
