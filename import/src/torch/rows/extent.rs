//! The spatial axes of pools and resizes.

use super::prelude::*;

/// One spatial axis of a pool or a resize.
pub(super) struct Extent {
    pub(super) axis: usize,
    pub(super) input: usize,
    pub(super) output: usize,
}

/// The last `count` axes of `x` and of the result.
pub(super) fn extents(args: &Args<'_, '_>, x: Val<'_>, count: usize) -> Result<Vec<Extent>> {
    args.ignore(&["output_size"]);
    let shape = args.shape()?;
    args.require(x.rank() > count && shape.len() == x.rank())?;
    let extent = |axis| {
        let (input, output) = (length(x, axis), args.table_size(&[shape[axis]])?);
        args.require(input > 0).map(|()| Extent { axis, input, output })
    };
    (x.rank() - count..x.rank()).map(extent).collect()
}

/// Maps one axis through a constant matrix. `taps` gives an output's input positions with their weights.
pub(super) fn interpolate<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    extent: &Extent,
    taps: impl Fn(usize) -> Vec<(usize, f32)>,
) -> Result<Val<'b>> {
    let shape = [extent.output, extent.input];
    let mut matrix = vec![0.0; args.table_size(&shape)?];
    for (index, row) in matrix.chunks_mut(extent.input).enumerate() {
        taps(index).into_iter().for_each(|(at, weight)| row[at] += weight);
    }
    if !x.dtype().is_float() {
        return Err(args.refuse("interpolates integers").help("convert the tensor to float first"));
    }
    let (matrix, last) =
        (args.builder.constant(Tensor::floats(&shape, matrix).cast(x.dtype())), x.rank() - 1);
    Ok(linear(args.known, x.move_axis(extent.axis, last), matrix, None).move_axis(last, extent.axis))
}
