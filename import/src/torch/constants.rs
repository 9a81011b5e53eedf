//! The constants that rows make, and the limits on those and on unrolling.

use graph::compose::{int_table, places_along, repeats, table, table_size};
use graph::{DType, Val};

use super::Result;
use super::args::Args;

impl<'b> Args<'_, 'b> {
    pub(super) fn table_size(&self, shape: &[usize]) -> Result<usize> {
        table_size(self.builder, shape)
    }

    pub(super) fn repeats(&self, steps: usize) -> Result<usize> {
        repeats(self.builder, steps)
    }

    /// `value` in every element of the result.
    pub(super) fn full(&self, value: f64) -> Result<Val<'b>> {
        Ok(self.builder.scalar(self.result_dtype(), value).broadcast_to(&self.shape()?))
    }

    pub(super) fn places(&self, x: Val<'b>, axis: usize) -> Result<Val<'b>> {
        places_along(x, axis)
    }

    pub(super) fn ints(&self, shape: &[usize], element: impl FnMut(usize) -> i64) -> Result<Val<'b>> {
        int_table(self.builder, shape, element)
    }

    pub(super) fn table(
        &self,
        dtype: DType,
        shape: &[usize],
        element: impl Fn(usize) -> f64,
    ) -> Result<Val<'b>> {
        table(self.builder, dtype, shape, element)
    }
}
