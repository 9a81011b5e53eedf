//! Pools, fixed and adaptive.

use std::ops::Range;

use graph::PoolKind;

use super::convolution::windows;
use super::extent::{Extent, extents};
use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    several("max_pool1d", |a| largest(a, 1)),
    several("max_pool1d_with_indices", |a| largest(a, 1)),
    several("max_pool2d", |a| largest(a, 2)),
    several("max_pool2d_with_indices", |a| largest(a, 2)),
    several("max_pool3d", |a| largest(a, 3)),
    several("max_pool3d_with_indices", |a| largest(a, 3)),
    row("avg_pool1d", |a| average(a, 1)),
    row("avg_pool2d", |a| average(a, 2)),
    row("avg_pool3d", |a| average(a, 3)),
    row("adaptive_avg_pool1d", |a| adaptive_average(a, 1)),
    row("adaptive_avg_pool2d _adaptive_avg_pool2d", |a| adaptive_average(a, 2)),
    row("adaptive_avg_pool3d _adaptive_avg_pool3d", |a| adaptive_average(a, 3)),
    several("adaptive_max_pool1d", |a| adaptive_max(a, 1)),
    several("adaptive_max_pool2d", |a| adaptive_max(a, 2)),
    several("adaptive_max_pool3d", |a| adaptive_max(a, 3)),
    row("max_unpool2d", |a| unpool(a, 2)),
    row("max_unpool3d", |a| unpool(a, 3)),
];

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

fn average<'b>(args: &Args<'_, 'b>, axes: usize) -> Result<Val<'b>> {
    let x = args.input()?;
    let extents = extents(args, x, axes)?;
    let divisor = match (args.optional("divisor_override")?, args.or("count_include_pad", true)?) {
        (Some(divisor), _) => Divisor::Fixed(divisor),
        (None, true) => Divisor::Padded,
        (None, false) => Divisor::Inside,
    };
    Ok(average_pool(x, &pool_windows(args, &extents)?, divisor))
}

fn largest<'b>(args: &Args<'_, 'b>, axes: usize) -> Result<Vec<Val<'b>>> {
    let x = args.input()?;
    let extents = extents(args, x, axes)?;
    let windows = pool_windows(args, &extents)?.into_iter();
    let windows = windows.map(|(window, extra)| Window { after: window.after + extra, ..window }).collect();
    let counts = extents.iter().map(|extent| extent.output).collect_vec();
    max_pool(x, windows, &counts, args.result_count() > 1)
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
        interpolate(args.known, x, extent.axis, extent.output, |index| {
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
    maxima(x, &reads, extents.iter().map(Extent::window).collect(), args.result_count() > 1)
}

fn unpool<'b>(args: &Args<'_, 'b>, axes: usize) -> Result<Val<'b>> {
    args.ignore(&["stride", "padding"]);
    let (x, shape) = (args.input()?, args.shape()?);
    let first = extents(args, x, axes)?[0].axis;
    let planes = |shape: &[usize]| [product(&shape[..first]), product(&shape[first..])];
    let [indices, values] = [args.get("indices")?, x].map(|part: Val<'b>| part.reshape(&planes(&x.shape())));
    Ok(scatter(filled(x, &planes(&shape), 0.0), 1, indices, values, false).reshape(&shape))
}
