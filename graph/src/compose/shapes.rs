//! Questions about shapes that never panic, even where a damaged file names an axis that is not there.

use itertools::Itertools;

use crate::Val;

/// The shape that holds `length` along `axis` and broadcasts along the rest.
pub fn along(axis: usize, length: usize, rank: usize) -> Vec<usize> {
    (0..rank).map(|other| if other == axis { length } else { 1 }).collect()
}

/// The shape of `x` with `lengths` in the place of `axis`.
pub fn replacing(x: Val<'_>, axis: usize, lengths: &[usize]) -> Vec<usize> {
    let shape = x.shape();
    [&shape[..axis.min(shape.len())], lengths, shape.get(axis + 1..).unwrap_or_default()].concat()
}

/// The length of `axis`; 1 if there is no such axis, as at rank 0.
pub fn length(x: Val<'_>, axis: usize) -> usize {
    x.shape().get(axis).copied().unwrap_or(1)
}

/// The shape that all of `shapes` broadcast to, if they do.
pub fn broadcast(shapes: impl IntoIterator<Item = Vec<usize>>) -> Vec<usize> {
    let mut from_last = shapes.into_iter().fold(Vec::new(), |from_last, shape| {
        let pairs = from_last.into_iter().zip_longest(shape.into_iter().rev());
        pairs.map(|pair| pair.reduce(|a, b| if a == 1 { b } else { a })).collect()
    });
    from_last.reverse();
    from_last
}
