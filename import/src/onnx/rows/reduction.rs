//! Sums, extremes and running totals along axes.

use graph::Reduction::*;

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("ReduceSum", |a| over(a, |x, axes| reduced(x, Sum, axes))),
    row("ReduceMean", |a| over(a, |x, axes| reduced(x, Mean, axes))),
    row("ReduceProd", |a| over(a, |x, axes| reduced(x, Product, axes))),
    row("ReduceMax", |a| over(a, |x, axes| reduced(x, Max, axes))),
    row("ReduceMin", |a| over(a, |x, axes| reduced(x, Min, axes))),
    row("ReduceL1", |a| over(a, |x, axes| reduced(abs(x), Sum, axes))),
    row("ReduceL2", |a| over(a, |x, axes| reduced(square(x), Sum, axes).map(Function::Sqrt))),
    row("ReduceSumSquare", |a| over(a, |x, axes| reduced(square(x), Sum, axes))),
    row("ReduceLogSum", |a| over(a, |x, axes| reduced(x, Sum, axes).map(Function::Log))),
    row("ReduceLogSumExp", |a| over(a, |x, axes| if axes.is_empty() { x } else { log_sum_exp(x, axes) })),
    row("ArgMax", |a| place(a, Max)),
    row("ArgMin", |a| place(a, Min)),
    row("CumSum", |a| running(a, Sum)),
    row("CumProd", |a| running(a, Product)),
    several("TopK", |a| {
        a.ignore(&["sorted"]);
        let x = a.input(0)?;
        in_order(Rows::along(x, a.axis("axis", -1, x.rank())?), 0..a.get((1, "k"))?, a.or("largest", true)?)
    }),
];

fn over<'b>(args: &Args<'_, 'b>, reduce: fn(Val<'b>, &[usize]) -> Val<'b>) -> Result<Val<'b>> {
    let x = args.input(0)?;
    let unnamed = if args.or("noop_with_empty_axes", false)? { 0..0 } else { 0..x.rank() };
    let axes = args.axes((1, "axes"), x.rank())?.filter(|axes| !axes.is_empty()).unwrap_or(unnamed.collect());
    keeping(args, reduce(x, &axes), &axes)
}

fn keeping<'b>(args: &Args<'_, 'b>, result: Val<'b>, axes: &[usize]) -> Result<Val<'b>> {
    Ok(if args.or("keepdims", true)? { result } else { squeezed(result, axes) })
}

fn place<'b>(args: &Args<'_, 'b>, extreme: Reduction) -> Result<Val<'b>> {
    let x = args.input(0)?;
    let axis = args.axis("axis", 0, x.rank())?;
    keeping(args, place_of(x, axis, extreme, args.or("select_last_index", false)?), &[axis])
}
