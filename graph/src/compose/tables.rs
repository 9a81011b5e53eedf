//! Constants that are made from a formula.

use super::limits::{Result, table_size};
use super::shapes::{along, length};
use crate::{Builder, Comparison, DType, Tensor, Val};

/// An int64 constant, from a function of the position in row-major order.
pub fn int_table<'b>(
    builder: &'b Builder,
    shape: &[usize],
    element: impl FnMut(usize) -> i64,
) -> Result<Val<'b>> {
    Ok(builder.constant(Tensor::ints(shape, (0..table_size(builder, shape)?).map(element).collect())))
}

/// A constant of `dtype`, from a function of the position in row-major order.
pub fn table<'b>(
    builder: &'b Builder,
    dtype: DType,
    shape: &[usize],
    element: impl Fn(usize) -> f64,
) -> Result<Val<'b>> {
    let places = 0..table_size(builder, shape)?;
    let tensor = if dtype.is_integer() {
        Tensor::ints(shape, places.map(|at| element(at) as i64).collect())
    } else {
        Tensor::floats(shape, places.map(|at| element(at) as f32).collect())
    };
    Ok(builder.constant(tensor.cast(dtype)))
}

/// Each place along an axis of `x`, as int64 that broadcasts over the other axes.
pub fn places_along(x: Val<'_>, axis: usize) -> Result<Val<'_>> {
    int_table(x.builder(), &along(axis, length(x, axis), x.rank()), |at| at as i64)
}

/// Where a matrix's column less its row stands in `comparison` to `diagonal`.
pub fn band(
    builder: &Builder,
    [rows, columns]: [usize; 2],
    comparison: Comparison,
    diagonal: i64,
) -> Result<Val<'_>> {
    table(builder, DType::Bool, &[rows, columns], |at| {
        comparison.holds((at % columns) as i64 - (at / columns) as i64, diagonal).into()
    })
}
