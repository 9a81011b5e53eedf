//! Sums, extremes and running totals along axes.

use graph::Reduction::*;

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("SUM", |a| over(a, Sum)),
    row("MEAN", |a| over(a, Mean)),
    row("REDUCE_PROD", |a| over(a, Product)),
    row("REDUCE_MAX", |a| over(a, Max)),
    row("REDUCE_MIN", |a| over(a, Min)),
    row("REDUCE_ANY", |a| over(a, Max)),
    row("REDUCE_ALL", |a| over(a, Min)),
    row("ARG_MAX", |a| place(a, Max)),
    row("ARG_MIN", |a| place(a, Min)),
    row("CUMSUM", |a| running(a, Sum)),
    several("TOPK_V2", |a| {
        let x = a.input(0)?;
        in_order(Rows::along(x, a.wrap(-1, x.rank())?), 0..a.get(1)?, true)
    }),
];

fn over<'b>(args: &Args<'_, 'b>, reduction: Reduction) -> Result<Val<'b>> {
    let x = args.input(0)?;
    let axes = args.axes(1, x.rank())?.ok_or_else(|| args.malformed())?;
    let result = reduced(x, reduction, &axes);
    Ok(if args.or("keep_dims", false)? { result } else { squeezed(result, &axes) })
}

fn place<'b>(args: &Args<'_, 'b>, extreme: Reduction) -> Result<Val<'b>> {
    args.ignore(&["out_type"]);
    let x = args.input(0)?;
    let axis = args.wrap(args.get(1)?, x.rank())?;
    Ok(squeezed(place_of(x, axis, extreme, false), &[axis]))
}
