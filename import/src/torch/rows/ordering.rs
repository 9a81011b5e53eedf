//! Sorting and searching, by comparing elements and counting. Equal elements keep their order.

use graph::Reduction::*;

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    several("sort", sort),
    row("argsort", |a| sort(a).map(|sorted| sorted[1])),
    row("msort", |a| {
        a.input().and_then(|x| in_order(Rows::along(x, 0), 0..length(x, 0), false)).map(|sorted| sorted[0])
    }),
    several("topk", top),
    several("kthvalue", kth_value),
    several("median", |a| median(a, false)),
    several("nanmedian", |a| median(a, true)),
    several("mode", mode),
    row("quantile", |a| quantile(a, false)),
    row("nanquantile", |a| quantile(a, true)),
    row("searchsorted", |a| search(a, "sorted_sequence")),
    row("bucketize", |a| search(a, "boundaries")),
    row("isin", is_in),
];

fn along_dim<'b>(args: &Args<'_, 'b>) -> Result<Rows<'b>> {
    let x = args.input()?;
    Ok(Rows::along(x, args.axis("dim", -1, x.rank())?))
}

/// As `along_dim`, but without a `dim` all elements are one row.
fn along_dim_or_all<'b>(args: &Args<'_, 'b>) -> Result<Rows<'b>> {
    if args.has("dim") {
        along_dim(args)
    } else {
        args.input().map(|x| Rows::along(x.reshape(&[x.size()]), 0))
    }
}

/// For the rows whose recorded shape tells whether the axis is kept.
fn as_recorded<'b>(args: &Args<'_, 'b>, results: Vec<Val<'b>>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["keepdim"]);
    let shape = args.shape()?;
    Ok(results.into_iter().map(|result| result.reshape(&shape)).collect())
}

fn sort<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["stable"]);
    let rows = along_dim(args)?;
    let all = 0..rows.size()[1];
    in_order(rows, all, args.or("descending", false)?)
}

fn top<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["sorted"]);
    in_order(along_dim(args)?, 0..args.get("k")?, args.or("largest", true)?)
}

fn kth_value<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let k: usize = args.get("k")?;
    as_recorded(args, in_order(along_dim(args)?, k.saturating_sub(1)..k, false)?)
}

/// The lower of two middle elements. A NaN is either left out, or is the answer.
fn median<'b>(args: &Args<'_, 'b>, skips_nan: bool) -> Result<Vec<Val<'b>>> {
    let rows = along_dim_or_all(args)?;
    let ([height, width], nan) = (rows.size(), is_nan(rows.values));
    let places = if skips_nan {
        let last = (count_set(!nan) - 1.0).max(0.0).reshape(&[height, 1]);
        ranked(&rows, last.binary(BinaryOp::ShiftRight, 1.0), false)?
    } else {
        let middle = args.table(DType::I32, &[1, 1], |_| (width.saturating_sub(1) / 2) as f64)?;
        nan.reduce(Max, &[1]).select(first_place(nan, 1, Max), ranked(&rows, middle, false)?)
    };
    as_recorded(args, with_values(&rows, places))
}

/// The smallest of the most frequent values, and its last place.
fn mode<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let rows = along_dim(args)?;
    let ([own, other], keys) = (row_pairs(&rows)?, sort_keys(rows.values));
    let counts = count_set(own.compare(Eq, other));
    let candidates = counts.compare(Eq, counts.reduce(Max, &[1])).select(keys, keys.reduce(Max, &[1]));
    let is_mode = keys.compare(Eq, candidates.reduce(Min, &[1]));
    as_recorded(args, with_values(&rows, is_mode.select(args.places(keys, 1)?, 0.0).reduce(Max, &[1])))
}

fn quantile<'b>(args: &Args<'_, 'b>, skips_nan: bool) -> Result<Val<'b>> {
    let (rows, shares) = (along_dim_or_all(args)?, args.operand("q")?);
    let ([height, width], nan) = (rows.size(), is_nan(rows.values));
    let counted = if skips_nan {
        count_set(!nan).reshape(&[height, 1])
    } else {
        args.builder.scalar(DType::I32, width as f64)
    };
    let last = (counted - 1.0).max(0.0);
    let exact = shares.reshape(&[1, shares.size()]) * last.cast(shares.dtype());
    let at = |rounding| {
        let ranks = exact.map(rounding).cast(DType::I32).min(last);
        ranked(&rows, ranks, false).map(|places| rows.values.gather(1, places))
    };
    let quantiles = match args.or("interpolation", String::new())?.as_str() {
        "lower" => at(Function::Floor)?,
        "higher" => at(Function::Ceil)?,
        "nearest" => at(Function::Round)?,
        "midpoint" => (at(Function::Floor)? + at(Function::Ceil)?) * 0.5,
        _ => {
            let low = at(Function::Floor)?;
            low + (at(Function::Ceil)? - low) * (exact - exact.map(Function::Floor))
        }
    };
    let quantiles = if skips_nan {
        quantiles
    } else {
        nan.reduce(Max, &[1]).select(rows.values.reduce(Max, &[1]), quantiles)
    };
    as_recorded(args, vec![transposed(quantiles)]).map(|results| results[0])
}

/// How many of the argument `sorted` lie before each value. Their order does not matter to a count.
fn search<'b>(args: &Args<'_, 'b>, sorted: &str) -> Result<Val<'b>> {
    args.ignore(&["out_int32", "sorter"]);
    let [x, bounds] = args.common(["self", sorted])?;
    let right = args.or("right", false)? | (args.or("side", String::new())? == "right");
    let bounds = Rows::along(bounds, bounds.rank().saturating_sub(1));
    let [count_of_rows, width] = bounds.size();
    args.table_size(&[x.size(), width])?;
    let values = x.reshape(&[count_of_rows, x.size() / count_of_rows.max(1), 1]);
    let after = holds(if right { Gt } else { Ge }, bounds.values.reshape(&[count_of_rows, 1, width]), values);
    Ok(count_set(!after).cast(args.result_dtype()).reshape(&x.shape()))
}

fn is_in<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["assume_unique"]);
    let [x, set] = args.common(["self", args.either(&["test_elements", "test_element"])])?;
    args.table_size(&[x.size(), set.size()])?;
    let found = holds(Eq, x.reshape(&[x.size(), 1]), set.reshape(&[set.size()]))
        .reduce(Max, &[1])
        .reshape(&x.shape());
    Ok(if args.or("invert", false)? { !found } else { found })
}
