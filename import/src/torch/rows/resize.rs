//! `interpolate` in each of its modes.

use std::f32::consts::PI;

use graph::{Alignment, Interpolation, Sampling};

use super::extent::{Extent, extents};
use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("upsample_nearest1d upsample_nearest2d upsample_nearest3d", |a| nearest(a, Alignment::Index)),
    row("_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d", |a| {
        nearest(a, Alignment::Edge)
    }),
    row("upsample_linear1d upsample_bilinear2d upsample_trilinear3d", linear_resize),
    row("upsample_bicubic2d", bicubic),
    row("_upsample_bilinear2d_aa", |a| antialiased(a, 1.0, |distance| 1.0 - distance)),
    row("_upsample_bicubic2d_aa", |a| antialiased(a, 2.0, |distance| cubic(distance, -0.5))),
    row("_upsample_lanczos2d_aa", |a| antialiased(a, 3.0, |distance| sinc(distance) * sinc(distance / 3.0))),
];

/// Each spatial axis with its input positions per output position, in PyTorch's float32.
fn steps(args: &Args<'_, '_>, x: Val<'_>, align_corners: bool) -> Result<Vec<(Extent, f32)>> {
    let axes = x.rank().saturating_sub(2);
    let names =
        if axes == 1 { &["scales"][..] } else { &["scales_d", "scales_h", "scales_w"][3 - axes.min(3)..] };
    let factors = match args.optional::<Vec<Option<f64>>>("scale_factors")? {
        Some(factors) => factors,
        None => names.iter().map(|name| args.optional(name)).try_collect()?,
    };
    args.require(factors.len() == axes)?;
    let with_step = |(extent, factor): (Extent, Option<f64>)| {
        let step = match factor {
            _ if align_corners && extent.output <= 1 => 0.0,
            _ if align_corners => (extent.input - 1) as f32 / (extent.output - 1) as f32,
            Some(factor) if factor > 0.0 => factor.recip() as f32,
            _ => extent.input as f32 / extent.output as f32,
        };
        (extent, step)
    };
    Ok(extents(args, x, axes)?.into_iter().zip(factors).map(with_step).collect())
}

fn resize(x: Val<'_>, interpolation: Interpolation, samplings: Vec<Sampling>) -> Val<'_> {
    channels_last(x, samplings.len(), |x| x.apply(Op::Resize { interpolation, samplings }))
}

fn nearest<'b>(args: &Args<'_, 'b>, alignment: Alignment) -> Result<Val<'b>> {
    let x = args.input()?;
    let steps = steps(args, x, false)?;
    // PyTorch's kernel for small images overrules the scale factor where the size stays or doubles.
    let is_small = steps.len() == 2 && steps.iter().map(|(extent, _)| extent.output).sum::<usize>() <= 128;
    let sampling = |&(Extent { input, output, .. }, step): &(Extent, f32)| {
        let overruled = is_small && alignment == Alignment::Index && (output == input || output == 2 * input);
        Sampling {
            length: output,
            step: if overruled { input as f32 / output as f32 } else { step },
            alignment,
        }
    };
    if x.dtype().is_float() {
        return Ok(resize(x, Interpolation::Nearest, steps.iter().map(sampling).collect()));
    }
    Ok(steps.iter().fold(x, |x, axis| {
        let taps = sampling(axis).taps(Interpolation::Nearest, axis.0.input);
        take(x, axis.0.axis, &taps.iter().map(|tap| tap.low).collect_vec())
    }))
}

fn linear_resize<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, align_corners) = (args.input()?, args.get("align_corners")?);
    let alignment = if align_corners { Alignment::Index } else { Alignment::Edge };
    let sampling = |(extent, step): (Extent, f32)| {
        // PyTorch copies an axis that keeps its size, whatever the scale factor.
        Sampling {
            length: extent.output,
            step: if extent.output == extent.input { 1.0 } else { step },
            alignment,
        }
    };
    Ok(resize(x, Interpolation::Linear, steps(args, x, align_corners)?.into_iter().map(sampling).collect()))
}

fn sinc(x: f32) -> f32 {
    if x == 0.0 { 1.0 } else { libm::sinf(PI * x) / (PI * x) }
}

fn bicubic<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, align_corners) = (args.input()?, args.get("align_corners")?);
    let half = if align_corners { 0.0 } else { 0.5 };
    steps(args, x, align_corners)?.iter().try_fold(x, |x, (extent, step)| {
        interpolate(args.known, x, extent.axis, extent.output, |index| {
            let at = step * (index as f32 + half) - half;
            let tap = |tap: f32| ((tap as usize).min(extent.input - 1), cubic((tap - at).abs(), -0.75));
            [-1.0, 0.0, 1.0, 2.0].map(|offset| tap(at.floor() + offset)).to_vec()
        })
    })
}

/// A filter that reaches `radius` positions, stretched by as much as the axis shrinks.
fn antialiased<'b>(args: &Args<'_, 'b>, radius: f32, filter: fn(f32) -> f32) -> Result<Val<'b>> {
    let x = args.input()?;
    let steps = steps(args, x, args.get("align_corners")?)?;
    steps.iter().filter(|(extent, _)| extent.output != extent.input).try_fold(x, |x, (extent, step)| {
        interpolate(args.known, x, extent.axis, extent.output, |index| {
            let (centre, stretch) = (step * (index as f32 + 0.5), step.max(1.0));
            let distances = (0..extent.input).map(|at| (at, ((at as f32 + 0.5 - centre) / stretch).abs()));
            let taps = distances
                .filter(|tap| tap.1 < radius)
                .map(|(at, distance)| (at, filter(distance)))
                .collect_vec();
            let total: f32 = taps.iter().map(|tap| tap.1).sum();
            taps.into_iter().map(|(at, weight)| (at, weight / total)).collect()
        })
    })
}
