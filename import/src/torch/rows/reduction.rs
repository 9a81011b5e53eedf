//! Sums, extremes, moments and running totals along axes.

use graph::Reduction::*;

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("sum prims::sum", |a| reduce(a, Sum)),
    row("mean", |a| reduce(a, Mean)),
    row("prod", |a| reduce(a, Product)),
    row("amax max", |a| reduce(a, Max)),
    row("amin min", |a| reduce(a, Min)),
    several("aminmax", |a| Ok(vec![reduce(a, Min)?, reduce(a, Max)?])),
    row("any", |a| over_given_axes(a, a.cast("self", DType::Bool)?, Max)),
    row("all", |a| over_given_axes(a, a.cast("self", DType::Bool)?, Min)),
    row("count_nonzero", |a| over_given_axes(a, a.cast("self", DType::Bool)?.cast(DType::I64), Sum)),
    row("nansum", |a| over(a, without_nan(a)?, |x, axes| x.reduce(Sum, axes))),
    row("nanmean", nan_mean),
    row("sum_to_size", sum_to_size),
    row("trace", |a| Ok(diagonal(a.operand("self")?, 0, [0, 1]).reduce(Sum, &[0]).reshape(&[]))),
    row("argmax", |a| place_of(a, Max)),
    row("argmin", |a| place_of(a, Min)),
    several("max.dim", |a| Ok(vec![reduce(a, Max)?, place_of(a, Max)?])),
    several("min.dim", |a| Ok(vec![reduce(a, Min)?, place_of(a, Min)?])),
    row("var prims::var", variance),
    row("std", |a| Ok(variance(a)?.map(Function::Sqrt))),
    several("var_mean", |a| Ok(vec![variance(a)?, reduce(a, Mean)?])),
    several("std_mean", |a| Ok(vec![variance(a)?.map(Function::Sqrt), reduce(a, Mean)?])),
    row("logsumexp special_logsumexp", |a| over(a, a.wide("self")?, log_sum_exp)),
    row("cumsum", |a| scan(a, Sum)),
    row("cumprod", |a| scan(a, Product)),
    several("cummax", |a| running_extreme(a, Max)),
    several("cummin", |a| running_extreme(a, Min)),
    row("logcumsumexp", log_running_sum_exp),
    row("trapezoid trapz", |a| {
        trapezoids(a).map(|(areas, axis)| areas.reduce(Sum, &[axis]).reshape(&replacing(areas, axis, &[])))
    }),
    row("cumulative_trapezoid", |a| {
        trapezoids(a).map(|(areas, axis)| areas.apply(Op::Scan { reduction: Sum, axis }))
    }),
];

/// Runs `reduce` on the axes of the argument `dim`, or all if it names none, and drops them unless `keepdim`.
pub(super) fn over<'b>(
    args: &Args<'_, 'b>,
    x: Val<'b>,
    reduce: impl FnOnce(Val<'b>, &[usize]) -> Val<'b>,
) -> Result<Val<'b>> {
    let named = args.axes(args.either(&["dim", "dims"]), x.rank())?;
    let axes = (0..x.rank().max(1)).filter(|axis| named.is_empty() || named.contains(axis)).collect_vec();
    let keep = args.or("keepdim", false)?;
    let remaining = |(axis, length)| if axes.contains(&axis) { keep.then_some(1) } else { Some(length) };
    Ok(reduce(x.with_rank(1), &axes)
        .reshape(&x.shape().into_iter().enumerate().filter_map(remaining).collect_vec()))
}

fn reduce<'b>(args: &Args<'_, 'b>, reduction: Reduction) -> Result<Val<'b>> {
    over(args, args.operand("self")?, |x, axes| x.reduce(for_type(reduction, x.dtype()), axes))
}

/// For the operators to which an empty list of axes means none.
fn over_given_axes<'b>(args: &Args<'_, 'b>, x: Val<'b>, reduction: Reduction) -> Result<Val<'b>> {
    let reduced = over(args, x, |x, axes| x.reduce(reduction, axes))?;
    Ok(if args.shape()? == x.shape() { x } else { reduced }.cast(args.result_dtype()))
}

fn without_nan<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    Ok((!is_nan(args.input()?)).select(args.operand("self")?, 0.0))
}

fn nan_mean<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let counts = over(args, (!is_nan(args.input()?)).cast(DType::I32), |x, axes| x.reduce(Sum, axes))?;
    Ok(over(args, without_nan(args)?, |x, axes| x.reduce(Sum, axes))? / counts.cast(args.dtype()))
}

fn sum_to_size<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, shape) = (args.operand("self")?, args.get::<Vec<usize>>("size")?);
    let wanted = shape.iter().copied().rev().chain(std::iter::repeat(1));
    let axes = (0..x.rank()).rev().zip(wanted).filter(|&(axis, wanted)| length(x, axis) != wanted);
    Ok(x.reduce(for_type(Sum, x.dtype()), &axes.map(|(axis, _)| axis).collect_vec()).reshape(&shape))
}

fn place_of<'b>(args: &Args<'_, 'b>, extreme: Reduction) -> Result<Val<'b>> {
    over(args, args.input()?, |x, axes| match *axes {
        [axis] => first_place(x, axis, extreme),
        _ => first_place(x.reshape(&[x.size()]), 0, extreme),
    })
}

fn variance<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let correction = args.or("correction", f64::from(args.or("unbiased", true)?))?;
    over(args, args.wide("self")?, |x, axes| {
        let count: f64 = axes.iter().map(|&axis| length(x, axis) as f64).product();
        scaled(square(x - x.reduce(Mean, axes)).reduce(Mean, axes), count / (count - correction).max(0.0))
    })
}

fn scan<'b>(args: &Args<'_, 'b>, reduction: Reduction) -> Result<Val<'b>> {
    let x = args.operand("self")?;
    let scan = Op::Scan { reduction: for_type(reduction, x.dtype()), axis: args.axis("dim", 0, x.rank())? };
    Ok(x.with_rank(1).apply(scan).reshape(&x.shape()))
}

/// The extreme so far, and the last place that held it.
fn running_extreme<'b>(args: &Args<'_, 'b>, extreme: Reduction) -> Result<Vec<Val<'b>>> {
    let (x, values) = (args.input()?.with_rank(1), scan(args, extreme)?);
    let axis = args.axis("dim", 0, x.rank())?;
    let records = (holds(Eq, x, values) | is_nan(x)).select(args.places(x, axis)?, 0.0);
    Ok(vec![values, records.apply(Op::Scan { reduction: Max, axis }).reshape(&values.shape())])
}

/// Each total has a peak of its own, so that an early one does not vanish beside a later.
fn log_running_sum_exp<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.wide("self")?;
    let rows = Rows::along(x, args.axis("dim", 0, x.rank())?);
    let [count, width] = rows.size();
    args.table_size(&[count, width, width])?;
    let peaks =
        finite_peak(rows.values.apply(Op::Scan { reduction: Max, axis: 1 })).reshape(&[count, width, 1]);
    let terms = (rows.values.reshape(&[count, 1, width]) - peaks).min(0.0).map(Function::Exp);
    let totals = band(args.builder, [width; 2], Le, 0)?.select(terms, 0.0).reduce(Sum, &[2]);
    Ok(rows.restore((totals.map(Function::Log) + peaks).reshape(&[count, width])))
}

/// The area over each interval, and the axis that they lie along.
fn trapezoids<'b>(args: &Args<'_, 'b>) -> Result<(Val<'b>, usize)> {
    let y = args.wide("y")?;
    let axis = args.axis("dim", -1, y.rank())?;
    let ends = |x: Val<'b>| [0, 1].map(|start| x.slice(axis, Span::new(start, length(x, axis).max(1) - 1)));
    let [left, right] = ends(y);
    if !args.has("x") {
        return Ok(((left + right) * (args.or("dx", 1.0)? / 2.0), axis));
    }
    let x = args.wide("x")?;
    let [start, end] =
        ends(if x.rank() == 1 { x.reshape(&along(axis, x.size(), y.rank())) } else { x.with_rank(y.rank()) });
    Ok(((left + right) * (end - start) * 0.5, axis))
}
