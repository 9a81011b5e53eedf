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
