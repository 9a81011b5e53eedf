//! Sampling an image at computed places.

use super::prelude::*;

pub(super) const ROWS: &[Row] =
    &[row("grid_sampler grid_sampler_2d grid_sampler_3d", sample), row("affine_grid_generator", affine_grid)];

fn sample<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, grid) = (args.wide("input")?, args.wide("grid")?);
    let filter = Filter::from_repr(args.get("interpolation_mode")?).ok_or_else(|| args.malformed())?;
    let outside = Outside::from_repr(args.get("padding_mode")?).ok_or_else(|| args.malformed())?;
    grid_sample(x, grid, filter, outside, args.get("align_corners")?)
}

fn affine_grid<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (theta, size) = (args.operand("theta")?, args.get::<Vec<usize>>("size")?);
    let spatial = size.get(2..).ok_or_else(|| args.malformed())?;
    let shortfall = f64::from(args.get::<bool>("align_corners")?);
    // Each point's coordinates from the last axis to the first, and then a 1.
    let columns = spatial.len() + 1;
    let points = args.table(theta.dtype(), &[product(spatial), columns], |at| {
        let Some(axis) = spatial.len().checked_sub(at % columns + 1) else { return 1.0 };
        let (index, length) =
            (at / columns / product(&spatial[axis + 1..]) % spatial[axis], spatial[axis] as f64);
        (2.0 * index as f64 + 1.0 - length) / (length - shortfall).max(1.0)
    })?;
    Ok(points.matmul(transposed(theta)).reshape(&args.shape()?))
}
