//! The codes of a model that arrives quantized. A quantize and dequantize pair becomes one `FakeQuant`.

use std::sync::Arc;

use super::limits::{Result, require};
use super::shapes::along;
use super::tables::table;
use crate::{DType, Function, Grid, Op, Tensor, Val, product};

/// The grid's scales and zero points, laid out to broadcast over `x`.
fn parameters<'b>(grid: &Grid, x: Val<'b>) -> Result<[Val<'b>; 2]> {
    let shape = grid.axis.map_or(Vec::new(), |axis| along(axis, grid.scales.len(), x.rank()));
    require(
        x.builder(),
        !grid.scales.is_empty()
            && grid.scales.len() == product(&shape)
            && grid.zero_points.len() == grid.scales.len(),
    )?;
    let scales = table(x.builder(), DType::F32, &shape, |at| grid.scales[at].into())?;
    Ok([scales, table(x.builder(), DType::I32, &shape, |at| grid.zero_points[at] as f64)?])
}

/// The codes are computed from the rounded value, which [`dequantize`] finds again behind them.
pub fn quantize(x: Val<'_>, grid: Grid, dtype: DType) -> Result<Val<'_>> {
    let [scales, zero_points] = parameters(&grid, x)?;
    let steps = (x.apply(Op::FakeQuant(grid)) / scales).map(Function::Round);
    Ok((steps.cast(DType::I32) + zero_points).cast(dtype))
}

/// The value that `quantize` made these codes from, if it did so with the same scales and zero points.
fn rounded<'b>(codes: Val<'b>, grid: &Grid) -> Option<Val<'b>> {
    let steps = std::iter::successors(Some(codes), |step| step.operands().first().copied());
    let is_alike = |other: &Grid| {
        (other.axis, &other.scales, &other.zero_points) == (grid.axis, &grid.scales, &grid.zero_points)
    };
    let mut own_steps = steps.take_while(|step| Arc::ptr_eq(&step.origin(), &codes.origin()));
    own_steps.find(|step| matches!(step.op(), Op::FakeQuant(other) if is_alike(&other)))
}

pub fn dequantize(codes: Val<'_>, mut grid: Grid) -> Result<Val<'_>> {
    if let Some(rounded) = rounded(codes, &grid) {
        return Ok(rounded);
    }
    let [scales, zero_points] = parameters(&grid, codes)?;
    let stored = codes.as_constant();
    let values = match stored.as_ref().and_then(Tensor::as_ints) {
        Some(stored) => {
            // A file may hold codes beyond the range that it states.
            (grid.min, grid.max) =
                stored.iter().fold((grid.min, grid.max), |(min, max), &code| (min.min(code), max.max(code)));
            codes.builder().constant(real_values(stored, &codes.shape(), &grid))
        }
        None => (codes.cast(DType::I32) - zero_points).cast(DType::F32) * scales,
    };
    Ok(values.apply(Op::FakeQuant(grid)))
}

/// What the codes of a tensor of `shape` stand for. The grid has at least one scale.
pub fn real_values(codes: &[i64], shape: &[usize], grid: &Grid) -> Tensor {
    let run = grid.axis.and_then(|axis| shape.get(axis + 1..).map(product)).unwrap_or(codes.len());
    let channels = grid.scales.iter().zip(&grid.zero_points).cycle();
    let mut values = Vec::with_capacity(codes.len());
    for (run, (&scale, &zero)) in codes.chunks(run.max(1)).zip(channels) {
        values.extend(run.iter().map(|code| code.saturating_sub(zero) as f32 * scale));
    }
    Tensor::floats(shape, values)
}
