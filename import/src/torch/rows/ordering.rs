//! Sorting and searching, by comparing elements and counting. Equal elements keep their order.

use graph::Reduction::*;

use super::logic::band;
use super::prelude::*;
use super::reduction::first_place;

/// Up to this many elements are picked one after another, which costs less than ranking them all.
const FEW: usize = 8;

pub(super) const ROWS: &[Row] = &[
    several("sort", sort),
    row("argsort", |a| sort(a).map(|sorted| sorted[1])),
    row("msort", |a| {
        a.input().and_then(|x| pick(a, Rows::along(x, 0), 0..length(x, 0), false)).map(|sorted| sorted[0])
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

/// Numbers in the order of `x`, with NaN last.
fn keys(x: Val<'_>) -> Val<'_> {
    match x.dtype() {
        DType::F32 | DType::F16 => x.compare(Eq, x).select(x, f64::INFINITY),
        DType::Bool => x.cast(DType::I32),
        _ => x,
    }
}

/// How many of `flags` are set along their last axis, which is dropped.
fn count(flags: Val<'_>) -> Val<'_> {
    let last = flags.rank().saturating_sub(1);
    flags.cast(DType::I32).reduce(Sum, &[last]).reshape(&replacing(flags, last, &[]))
}

/// Each element of the rows beside each of its own row: `[rows, width, 1]` and `[rows, 1, width]`.
fn pairs<'b>(args: &Args<'_, 'b>, rows: &Rows<'b>) -> Result<[Val<'b>; 2]> {
    let ([count, width], keys) = (rows.size(), keys(rows.values));
    args.table_size(&[count, width, width])?;
    Ok([keys.reshape(&[count, width, 1]), keys.reshape(&[count, 1, width])])
}

/// The places of the elements that sorting each row would put at `wanted`, an int32 `[rows or 1, k]`.
fn ranked<'b>(args: &Args<'_, 'b>, rows: &Rows<'b>, wanted: Val<'b>, descending: bool) -> Result<Val<'b>> {
    let ([own, other], [height, width]) = (pairs(args, rows)?, rows.size());
    let (strictly, or_equal) = if descending { (Gt, Ge) } else { (Lt, Le) };
    let precedes =
        band(args, [width; 2], Lt, 0)?.select(other.compare(or_equal, own), other.compare(strictly, own));
    let ranks = count(precedes).reshape(&[height, 1, width]);
    let matches = ranks.compare(Eq, wanted.reshape(&[wanted.shape(), vec![1]].concat()));
    Ok(first_place(matches, 2, Max).reshape(&[height, length(wanted, 1)]))
}

/// The places of each row's first `count` elements in sorted order, found one at a time.
fn leading<'b>(args: &Args<'_, 'b>, rows: &Rows<'b>, count: usize, descending: bool) -> Result<Val<'b>> {
    let (best, worst) = if descending { (Max, Min) } else { (Min, Max) };
    let keys = keys(rows.values);
    let (loser, places) = (keys.reduce(worst, &[1]), args.places(keys, 1)?);
    let mut winners = vec![first_place(keys, 1, best)];
    let mut open = places.compare(Ne, winners[0]);
    for _ in 1..args.repeats(count)? {
        let winner =
            first_place(open & keys.compare(Eq, open.select(keys, loser).reduce(best, &[1])), 1, Max);
        open = open & places.compare(Ne, winner);
        winners.push(winner);
    }
    Ok(winners[0].concat(&winners[1..], 1))
}

/// The values and the places, in the input's layout, of the elements at `places` of each row.
fn with_values<'b>(rows: &Rows<'b>, places: Val<'b>) -> Vec<Val<'b>> {
    vec![rows.restore(rows.values.gather(1, places)), rows.restore(places)]
}

fn pick<'b>(
    args: &Args<'_, 'b>,
    rows: Rows<'b>,
    wanted: std::ops::Range<usize>,
    descending: bool,
) -> Result<Vec<Val<'b>>> {
    let [count, width] = rows.size();
    args.require(wanted.end <= width)?;
    let too_wide = args.table_size(&[count, width, width]).is_err();
    let places = if wanted.is_empty() {
        args.ints(&[count, 0], |_| 0)?
    } else if wanted.end <= FEW.min(width / 4) || too_wide && wanted.end < width {
        leading(args, &rows, wanted.end, descending)?.slice(1, Span::new(wanted.start, wanted.len()))
    } else {
        ranked(
            args,
            &rows,
            args.table(DType::I32, &[1, wanted.len()], |at| (wanted.start + at) as f64)?,
            descending,
        )?
    };
    Ok(with_values(&rows, places))
}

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
    pick(args, rows, all, args.or("descending", false)?)
}

fn top<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["sorted"]);
    pick(args, along_dim(args)?, 0..args.get("k")?, args.or("largest", true)?)
}

fn kth_value<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let k: usize = args.get("k")?;
    as_recorded(args, pick(args, along_dim(args)?, k.saturating_sub(1)..k, false)?)
}

/// The lower of two middle elements. A NaN is either left out, or is the answer.
fn median<'b>(args: &Args<'_, 'b>, skips_nan: bool) -> Result<Vec<Val<'b>>> {
    let rows = along_dim_or_all(args)?;
    let ([height, width], nan) = (rows.size(), is_nan(rows.values));
    let places = if skips_nan {
        let last = (count(!nan) - 1.0).max(0.0).reshape(&[height, 1]);
        ranked(args, &rows, last.binary(BinaryOp::ShiftRight, 1.0), false)?
    } else {
        let middle = args.table(DType::I32, &[1, 1], |_| (width.saturating_sub(1) / 2) as f64)?;
        nan.reduce(Max, &[1]).select(first_place(nan, 1, Max), ranked(args, &rows, middle, false)?)
    };
    as_recorded(args, with_values(&rows, places))
}

/// The smallest of the most frequent values, and its last place.
fn mode<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let rows = along_dim(args)?;
    let ([own, other], keys) = (pairs(args, &rows)?, keys(rows.values));
    let counts = count(own.compare(Eq, other));
    let candidates = counts.compare(Eq, counts.reduce(Max, &[1])).select(keys, keys.reduce(Max, &[1]));
    let is_mode = keys.compare(Eq, candidates.reduce(Min, &[1]));
    as_recorded(args, with_values(&rows, is_mode.select(args.places(keys, 1)?, 0.0).reduce(Max, &[1])))
}

fn quantile<'b>(args: &Args<'_, 'b>, skips_nan: bool) -> Result<Val<'b>> {
    let (rows, shares) = (along_dim_or_all(args)?, args.operand("q")?);
    let ([height, width], nan) = (rows.size(), is_nan(rows.values));
    let counted = if skips_nan {
        count(!nan).reshape(&[height, 1])
    } else {
        args.builder.scalar(DType::I32, width as f64)
    };
    let last = (counted - 1.0).max(0.0);
    let exact = shares.reshape(&[1, shares.size()]) * last.cast(shares.dtype());
    let at = |rounding| {
        let ranks = exact.map(rounding).cast(DType::I32).min(last);
        ranked(args, &rows, ranks, false).map(|places| rows.values.gather(1, places))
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
    Ok(count(!after).cast(args.result_dtype()).reshape(&x.shape()))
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
