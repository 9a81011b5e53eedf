//! Reading and writing elements by index.

use itertools::Itertools;

use super::known::Known;
use super::limits::{Result, require, table_size};
use super::movement::{scatter, take, without_leading_ones, wrapped};
use super::pointwise::{apply, filled, for_type};
use super::shapes::{along, broadcast, length, replacing};
use super::tables::{int_table, places_along};
use crate::Comparison::Eq;
use crate::{BinaryOp, DType, Diagnostic, Reduction, Span, Val, inverse, product};

/// Indices into an axis of `length`, none negative.
pub fn normalized<'b>(known: &Known, indices: Val<'b>, length: usize) -> Result<Val<'b>> {
    let Some(known) = known.tensor(indices) else {
        return Ok(wrapped(indices, length).cast(DType::I64));
    };
    let (known, length) = (known.as_ints().unwrap_or_default(), length as i64);
    if known.len() != indices.size() || known.iter().any(|index| !(-length..length).contains(index)) {
        return Err(Diagnostic::new(
            &indices.builder().origin(),
            format!("has an index outside an axis of length {length}"),
        ));
    }
    int_table(indices.builder(), &indices.shape(), |at| known[at].rem_euclid(length))
}

/// The elements along `axis` at a list of places that are not negative.
pub fn pick<'b>(x: Val<'b>, axis: usize, places: Val<'b>) -> Val<'b> {
    match places.as_constant() {
        Some(known) => take(x, axis, &known.values().map(|place| place as usize).collect_vec()),
        None => x.gather(axis, places.reshape(&along(axis, places.size(), x.rank()))),
    }
}

/// The part of each axis but `axis` that `index` reaches.
pub fn reach(x: Val<'_>, axis: usize, index: Val<'_>) -> Vec<Span> {
    (0..x.rank()).map(|other| Span::new(0, length(if other == axis { x } else { index }, other))).collect()
}

/// What lists of indices pick from a tensor, as in `x[:, rows, columns]`.
pub struct Selection<'b> {
    /// The input, with the indexed axes side by side from `first` on: as in NumPy, scattered ones go in front.
    moved: Val<'b>,
    order: Vec<usize>,
    first: usize,
    indices: Vec<Val<'b>>,
    /// The shape that the indices broadcast to.
    picked: Vec<usize>,
}

impl<'b> Selection<'b> {
    /// With indices that are not negative for some of the first axes.
    pub fn new(x: Val<'b>, per_axis: Vec<Option<Val<'b>>>) -> Result<Self> {
        let axes = per_axis.iter().positions(Option::is_some).collect_vec();
        require(x.builder(), !axes.is_empty() && per_axis.len() <= x.rank())?;
        let first = if axes[axes.len() - 1] - axes[0] < axes.len() { axes[0] } else { 0 };
        let order =
            itertools::chain!(0..first, axes.clone(), (first..x.rank()).filter(|axis| !axes.contains(axis)))
                .collect_vec();
        let indices = per_axis.into_iter().flatten().collect_vec();
        let picked = broadcast(indices.iter().map(|index| index.shape()));
        Ok(Self { moved: x.permute(&order), order, first, indices, picked })
    }

    /// The shape of `moved` with `lengths` in the place of the indexed axes.
    fn shape_with(&self, lengths: &[usize]) -> Vec<usize> {
        let shape = self.moved.shape();
        [&shape[..self.first], lengths, &shape[self.first + self.indices.len()..]].concat()
    }

    /// The input with its indexed axes made one, and the places along that.
    fn flattened(&self) -> (Val<'b>, Val<'b>) {
        let lengths = &self.moved.shape()[self.first..self.first + self.indices.len()];
        let places = self
            .indices
            .iter()
            .zip(lengths)
            .skip(1)
            .fold(self.indices[0], |sum, (&index, &length)| sum * length as f64 + index);
        (self.moved.reshape(&self.shape_with(&[product(lengths)])), places)
    }

    pub fn read(&self) -> Val<'b> {
        // An open mesh, as a decomposed resize has, is read axis by axis.
        let rank = self.picked.len();
        let is_mesh = |(axis, index): (usize, &Val<'b>)| {
            index.with_rank(rank).shape() == along(axis, index.size(), rank)
        };
        if rank == self.indices.len() && self.indices.iter().enumerate().all(is_mesh) {
            return self
                .indices
                .iter()
                .zip(self.first..)
                .fold(self.moved, |x, (&index, axis)| pick(x, axis, index));
        }
        let (x, places) = self.flattened();
        pick(x, self.first, places).reshape(&self.shape_with(&self.picked))
    }

    pub fn write(&self, values: Val<'b>, accumulate: bool) -> Val<'b> {
        let (x, places, values) = self.lined_up(values);
        self.restore(scatter(x, self.first, places, values, accumulate))
    }

    /// As `write`, but each element is reduced with those that are written to it.
    pub fn combine(&self, values: Val<'b>, reduction: Reduction) -> Result<Val<'b>> {
        let (x, places, values) = self.lined_up(values);
        Ok(self.restore(scatter_reduce(x, self.first, places, values, reduction, true)?))
    }

    /// The data, the indices and the updates of a scatter along `first`.
    fn lined_up(&self, values: Val<'b>) -> (Val<'b>, Val<'b>, Val<'b>) {
        let ((x, places), shape) = (self.flattened(), self.shape_with(&self.picked));
        let values =
            without_leading_ones(values).broadcast_to(&shape).reshape(&self.shape_with(&[places.size()]));
        (x, places.reshape(&along(self.first, places.size(), x.rank())), values)
    }

    fn restore(&self, written: Val<'b>) -> Val<'b> {
        written.reshape(&self.moved.shape()).permute(&inverse(&self.order))
    }
}

/// A scatter that reduces the updates of each place and, if `include_self`, the element that was there.
pub fn scatter_reduce<'b>(
    x: Val<'b>,
    axis: usize,
    index: Val<'b>,
    updates: Val<'b>,
    reduction: Reduction,
    include_self: bool,
) -> Result<Val<'b>> {
    let everywhere = |like: Val<'b>, value| filled(like, &updates.shape(), value);
    // What the updates are combined with: `x` itself, or else something that changes no result.
    let start = |x: Val<'b>, neutral| if include_self { x } else { scatter(x, axis, index, neutral, false) };
    let sum = |x, updates| scatter(start(x, everywhere(x, 0.0)), axis, index, updates, true);

    // Each update beside each place along the axis, with `fallback` where it is not meant for that place.
    let crossed = |fallback: Val<'b>| {
        table_size(x.builder(), &[updates.size(), length(x, axis)])?;
        let column = |part: Val<'b>| part.reshape(&replacing(part, axis, &[length(part, axis), 1]));
        let line = |part: Val<'b>| part.reshape(&replacing(part, axis, &[1, length(part, axis)]));
        let hits = column(index.cast(DType::I64)).compare(Eq, line(places_along(x, axis)?));
        Ok(hits
            .select(column(updates), line(fallback))
            .reduce(for_type(reduction, x.dtype()), &[axis])
            .reshape(&x.shape()))
    };
    Ok(match reduction {
        Reduction::Sum => sum(x, updates),
        Reduction::Mean => {
            let ones = x.builder().scalar(DType::I32, 1.0).broadcast_to(&x.shape());
            let counts = sum(ones, everywhere(ones, 1.0)).cast(x.dtype());
            sum(x, updates)
                .binary(if x.dtype().is_float() { BinaryOp::Div } else { BinaryOp::FloorDiv }, counts)
        }
        Reduction::Product => {
            apply(BinaryOp::Mul, start(x, everywhere(x, 1.0)), crossed(filled(x, &x.shape(), 1.0))?)
        }
        Reduction::Max | Reduction::Min => {
            let start = start(x, updates);
            apply(
                if reduction == Reduction::Max { BinaryOp::Max } else { BinaryOp::Min },
                start,
                crossed(start)?,
            )
        }
    })
}
