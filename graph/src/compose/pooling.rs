//! Pools of tensors whose channels come before their spatial axes.

use itertools::Itertools;

use super::limits::{Result, table_size};
use super::movement::{channels_last, take};
use super::pointwise::scaled;
use super::shapes::{length, replacing};
use super::tables::int_table;
use crate::{Op, PoolKind, Reduction, Span, Val, Window, product};

pub fn pool(x: Val<'_>, kind: PoolKind, windows: Vec<Window>) -> Val<'_> {
    channels_last(x, windows.len(), |x| x.apply(Op::Pool { kind, windows }))
}

/// What the sum of a window is divided by.
#[derive(Clone, Copy)]
pub enum Divisor {
    /// The number of its positions that lie within the input.
    Inside,
    /// The number of those within the input or its padding.
    Padded,
    Fixed(f64),
}

/// Each window comes with how far the last one reaches beyond its padding.
pub fn average_pool<'b>(mut x: Val<'b>, windows: &[(Window, usize)], divisor: Divisor) -> Val<'b> {
    let first = x.rank().saturating_sub(windows.len());
    let mut uncounted = Vec::new();
    for (axis, &(window, overhang)) in (first..).zip(windows) {
        let [before, after] = [window.before, window.after + overhang];
        let counted = match divisor {
            Divisor::Fixed(_) => [before, after],
            Divisor::Padded => [before, window.after],
            Divisor::Inside => [0, 0],
        };
        x = x.pad(axis, counted, 0.0);
        uncounted.push(Window { before: before - counted[0], after: after - counted[1], ..window });
    }
    let area: f64 = uncounted.iter().map(|window| window.kernel as f64).product();
    let factor = if let Divisor::Fixed(divisor) = divisor { area / divisor } else { 1.0 };
    scaled(pool(x, PoolKind::Average, uncounted), factor)
}

/// As [`maxima`], for windows that take `counts` positions each.
pub fn max_pool<'b>(
    x: Val<'b>,
    windows: Vec<Window>,
    counts: &[usize],
    with_places: bool,
) -> Result<Vec<Val<'b>>> {
    let first = x.rank().saturating_sub(windows.len());
    let reads =
        |(axis, &window, &count)| (0..count).map(|index| read(window, index, length(x, axis))).collect();
    let reads = itertools::izip!(first.., &windows, counts).map(reads).collect_vec();
    maxima(x, &reads, Some(windows), with_places)
}

/// The positions that window number `index` reads of an axis of `length`.
fn read(window: Window, index: usize, length: usize) -> Span {
    let (origin, step) = (index * window.stride, window.dilation);
    let skipped = window.before.saturating_sub(origin).div_ceil(step);
    let start = origin + skipped * step - window.before;
    Span {
        start,
        length: window.kernel.saturating_sub(skipped).min(length.saturating_sub(start).div_ceil(step)),
        step,
    }
}

/// For each output along a spatial axis, the input positions that it reads.
pub type Reads = Vec<Span>;

/// The largest of what each output reads and, if asked for, its place in the flattened spatial axes.
pub fn maxima<'b>(
    x: Val<'b>,
    reads: &[Reads],
    windows: Option<Vec<Window>>,
    with_places: bool,
) -> Result<Vec<Val<'b>>> {
    let first = x.rank() - reads.len();
    let widths =
        reads.iter().map(|reads| reads.iter().map(|read| read.length).max().unwrap_or(0)).collect_vec();
    // A window that is short of positions repeats its last, which changes no maximum.
    let read = |axis: usize, output: usize, tap: usize| {
        let Span { start, length, step } = reads[axis][output];
        length.checked_sub(1).map_or(0, |last| start + tap.min(last) * step)
    };
    let values = match windows {
        Some(windows) if x.dtype().is_float() => pool(x, PoolKind::Max, windows),
        _ => (0..reads.len()).try_fold(x, |x, axis| {
            let (at, count, width) = (first + axis, reads[axis].len(), widths[axis]);
            let places = (0..table_size(x.builder(), &[count, width])?)
                .map(|tap| read(axis, tap / width, tap % width));
            let taps = take(x, at, &places.collect_vec()).reshape(&replacing(x, at, &[count, width]));
            Ok(taps.reduce(Reduction::Max, &[at + 1]).reshape(&replacing(x, at, &[count])))
        })?,
    };

    let (count, width) = (product(&reads.iter().map(Vec::len).collect_vec()), product(&widths));
    if !with_places || table_size(x.builder(), &[count, width]).is_err() {
        return Ok(vec![values]);
    }
    let spatial = &x.shape()[first..];
    let places = int_table(x.builder(), &[1, count * width], |at| {
        let (mut output, mut tap, mut place, mut stride) = (at / width, at % width, 0, 1);
        for axis in (0..reads.len()).rev() {
            place += stride * read(axis, output % reads[axis].len(), tap % widths[axis]);
            (output, tap, stride) = (output / reads[axis].len(), tap / widths[axis], stride * spatial[axis]);
        }
        place as i64
    })?;
    let planes = product(&x.shape()[..first]);
    let taps = x.reshape(&[planes, product(spatial)]).gather(1, places).reshape(&[planes, count, width]);
    let winners = taps.apply(Op::ArgMax { axis: 2 })
        + int_table(x.builder(), &[count, 1], |output| (output * width) as i64)?;
    Ok(vec![values, places.gather(1, winners.reshape(&[1, planes * count])).reshape(&values.shape())])
}
