//! Pools, fixed and adaptive.

use std::ops::Range;

use graph::PoolKind;

use super::convolution::windows;
use super::extent::{Extent, extents, interpolate};
use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    several("max_pool1d", |a| max_pool(a, 1)),
    several("max_pool1d_with_indices", |a| max_pool(a, 1)),
    several("max_pool2d", |a| max_pool(a, 2)),
    several("max_pool2d_with_indices", |a| max_pool(a, 2)),
    several("max_pool3d", |a| max_pool(a, 3)),
    several("max_pool3d_with_indices", |a| max_pool(a, 3)),
    row("avg_pool1d", |a| average_pool(a, 1)),
    row("avg_pool2d", |a| average_pool(a, 2)),
    row("avg_pool3d", |a| average_pool(a, 3)),
    row("adaptive_avg_pool1d", |a| adaptive_average(a, 1)),
    row("adaptive_avg_pool2d _adaptive_avg_pool2d", |a| adaptive_average(a, 2)),
    row("adaptive_avg_pool3d _adaptive_avg_pool3d", |a| adaptive_average(a, 3)),
    several("adaptive_max_pool1d", |a| adaptive_max(a, 1)),
    several("adaptive_max_pool2d", |a| adaptive_max(a, 2)),
    several("adaptive_max_pool3d", |a| adaptive_max(a, 3)),
    row("max_unpool2d", |a| unpool(a, 2)),
    row("max_unpool3d", |a| unpool(a, 3)),
];

fn pool(x: Val<'_>, kind: PoolKind, windows: Vec<Window>) -> Val<'_> {
    channels_last(x, windows.len(), |x| x.apply(Op::Pool { kind, windows }))
}

/// The pool's windows, and the padding that `ceil_mode` adds after each axis.
fn pool_windows(args: &Args<'_, '_>, extents: &[Extent]) -> Result<Vec<(Window, usize)>> {
    let kernel = args.sizes("kernel_size", extents.len(), &[])?;
    let ceil = args.or("ceil_mode", false)?;
    let with_extra = |(window, extent): (Window, &Extent)| {
        let reach = extent.output.saturating_sub(1) * window.stride + window.extent();
        (window, if ceil { reach.saturating_sub(window.before + extent.input + window.after) } else { 0 })
    };
    Ok(windows(args, &kernel, &kernel)?.into_iter().zip(extents).map(with_extra).collect())
}

fn average_pool<'b>(args: &Args<'_, 'b>, axes: usize) -> Result<Val<'b>> {
    let mut x = args.input()?;
    let extents = extents(args, x, axes)?;
    let divisor = args.optional::<f64>("divisor_override")?;
    let counts_padding = args.or("count_include_pad", true)?;
    let mut windows = Vec::new();
    for ((window, extra), extent) in pool_windows(args, &extents)?.into_iter().zip(&extents) {
        let [before, after] = [window.before, window.after + extra];
        let counted = match divisor {
            Some(_) => [before, after],
            None if counts_padding => [before, window.after],
            None => [0, 0],
        };
        x = x.pad(extent.axis, counted, 0.0);
        windows.push(Window { before: before - counted[0], after: after - counted[1], ..window });
    }
    let area: f64 = windows.iter().map(|window| window.kernel as f64).product();
    Ok(scaled(pool(x, PoolKind::Average, windows), area / divisor.unwrap_or(area)))
}

fn max_pool<'b>(args: &Args<'_, 'b>, axes: usize) -> Result<Vec<Val<'b>>> {
    let x = args.input()?;
    let extents = extents(args, x, axes)?;
    let windows = pool_windows(args, &extents)?.into_iter();
    let windows =
        windows.map(|(window, extra)| Window { after: window.after + extra, ..window }).collect_vec();
    let reads = |(&window, extent): (&Window, &Extent)| {
        (0..extent.output).map(|index| read(window, index, extent.input)).collect()
    };
    let reads = windows.iter().zip(&extents).map(reads).collect_vec();
    maxima(args, x, &reads, Some(windows))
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
type Reads = Vec<Span>;

/// The largest of what each output reads and, if asked for, its place in the flattened spatial axes.
fn maxima<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    reads: &[Reads],
    windows: Option<Vec<Window>>,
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
            let places =
                (0..args.table_size(&[count, width])?).map(|tap| read(axis, tap / width, tap % width));
            let taps = take(x, at, &places.collect_vec()).reshape(&replacing(x, at, &[count, width]));
            Ok(taps.reduce(Reduction::Max, &[at + 1]).reshape(&replacing(x, at, &[count])))
        })?,
    };

    let (count, width) = (product(&reads.iter().map(Vec::len).collect_vec()), product(&widths));
    if args.result_count() == 1 || args.table_size(&[count, width]).is_err() {
        return Ok(vec![values]);
    }
    let spatial = &x.shape()[first..];
    let places = args.ints(&[1, count * width], |at| {
        let (mut output, mut tap, mut place, mut stride) = (at / width, at % width, 0, 1);
        for axis in (0..reads.len()).rev() {
            place += stride * read(axis, output % reads[axis].len(), tap % widths[axis]);
            (output, tap, stride) = (output / reads[axis].len(), tap / widths[axis], stride * spatial[axis]);
        }
        place as i64
    })?;
    let planes = product(&x.shape()[..first]);
    let taps = x.reshape(&[planes, product(spatial)]).gather(1, places).reshape(&[planes, count, width]);
    let winners =
        taps.apply(Op::ArgMax { axis: 2 }) + args.ints(&[count, 1], |output| (output * width) as i64)?;
    Ok(vec![values, places.gather(1, winners.reshape(&[1, planes * count])).reshape(&values.shape())])
}

impl Extent {
    /// What an adaptive pool's output reads.
    fn bin(&self, index: usize) -> Range<usize> {
        index * self.input / self.output..((index + 1) * self.input).div_ceil(self.output)
    }

    /// The window whose positions are the bins, if they are evenly spaced and equally long.
    fn window(&self) -> Option<Window> {
        let kernel = (self.output > 0).then(|| self.bin(0).len())?;
        let stride = if self.output == 1 { kernel } else { self.bin(1).start };
        let fits = (0..self.output).all(|index| self.bin(index) == (index * stride..index * stride + kernel));
        (fits && stride > 0).then_some(Window { kernel, stride, ..Window::POINT })
    }
}

fn adaptive_average<'b>(args: &Args<'_, 'b>, axes: usize) -> Result<Val<'b>> {
    let x = args.input()?;
    let extents = extents(args, x, axes)?;
    if extents.iter().all(|extent| extent.output == 1) {
        return Ok(x.reduce(Reduction::Mean, &extents.iter().map(|extent| extent.axis).collect_vec()));
    }
    let windows = extents.iter().map(|extent| extent.window().unwrap_or(Window::POINT)).collect_vec();
    let pooled = if windows.iter().all(|&window| window == Window::POINT) {
        x
    } else {
        pool(x, PoolKind::Average, windows)
    };
    extents.iter().filter(|extent| extent.window().is_none()).try_fold(pooled, |x, extent| {
        interpolate(args, x, extent, |index| {
            extent.bin(index).map(|at| (at, 1.0 / extent.bin(index).len() as f32)).collect()
        })
    })
}

fn adaptive_max<'b>(args: &Args<'_, 'b>, axes: usize) -> Result<Vec<Val<'b>>> {
    let x = args.input()?;
    let extents = extents(args, x, axes)?;
    let bins = |extent: &Extent| {
        (0..extent.output).map(|index| extent.bin(index)).map(|bin| Span::new(bin.start, bin.len())).collect()
    };
    let reads = extents.iter().map(bins).collect_vec();
    maxima(args, x, &reads, extents.iter().map(Extent::window).collect())
}

fn unpool<'b>(args: &Args<'_, 'b>, axes: usize) -> Result<Val<'b>> {
    args.ignore(&["stride", "padding"]);
    let (x, shape) = (args.input()?, args.shape()?);
    let first = extents(args, x, axes)?[0].axis;
    let planes = |shape: &[usize]| [product(&shape[..first]), product(&shape[first..])];
    let [indices, values] = [args.get("indices")?, x].map(|part: Val<'b>| part.reshape(&planes(&x.shape())));
    Ok(scatter(filled(x, &planes(&shape), 0.0), 1, indices, values, false).reshape(&shape))
}
