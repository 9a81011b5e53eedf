//! The constants that rows make, and the limits on those and on unrolling.

use graph::compose::{MAX_TABLE, along, length};
use graph::{DType, Tensor, Val, nonzero_size};

use super::Result;
use super::args::Args;

const MAX_REPEATS: usize = 4096;

impl<'b> Args<'_, 'b> {
    /// The number of elements of a table of `shape`, unless that is more than the importer makes.
    pub(super) fn table_size(&self, shape: &[usize]) -> Result<usize> {
        if nonzero_size(shape) > MAX_TABLE {
            return Err(self
                .refuse(format!("needs a tensor of {shape:?} elements along the way"))
                .limit(format!("at most {MAX_TABLE} elements"))
                .help("apply it to smaller tensors, or do this step outside the exported model"));
        }
        Ok(shape.iter().product())
    }

    /// A number of steps to unroll, unless that is more than the importer makes.
    pub(super) fn repeats(&self, steps: usize) -> Result<usize> {
        if steps > MAX_REPEATS {
            return Err(self
                .refuse(format!("takes {steps} steps, each of which becomes operators of its own"))
                .limit(format!("at most {MAX_REPEATS} steps"))
                .help("export a shorter piece, and call it several times"));
        }
        Ok(steps)
    }

    /// `value` in every element of the result.
    pub(super) fn full(&self, value: f64) -> Result<Val<'b>> {
        Ok(self.builder.scalar(self.result_dtype(), value).broadcast_to(&self.shape()?))
    }

    /// Each place along an axis of `x`, as int64 that broadcasts over the other axes.
    pub(super) fn places(&self, x: Val<'b>, axis: usize) -> Result<Val<'b>> {
        self.ints(&along(axis, length(x, axis), x.rank()), |at| at as i64)
    }

    /// An int64 constant, from a function of the position in row-major order.
    pub(super) fn ints(&self, shape: &[usize], element: impl FnMut(usize) -> i64) -> Result<Val<'b>> {
        Ok(self.builder.constant(Tensor::ints(shape, (0..self.table_size(shape)?).map(element).collect())))
    }

    /// A constant of `dtype`, from a function of the position in row-major order.
    pub(super) fn table(
        &self,
        dtype: DType,
        shape: &[usize],
        element: impl Fn(usize) -> f64,
    ) -> Result<Val<'b>> {
        let places = 0..self.table_size(shape)?;
        let tensor = if dtype.is_integer() {
            Tensor::ints(shape, places.map(|at| element(at) as i64).collect())
        } else {
            Tensor::floats(shape, places.map(|at| element(at) as f32).collect())
        };
        Ok(self.builder.constant(tensor.cast(dtype)))
    }
}
