//! Norms of vectors and matrices, and distances between them.

use graph::Reduction::*;

use super::prelude::*;
use super::reduction::over;

pub(super) const ROWS: &[Row] = &[
    row("linalg_vector_norm norm frobenius_norm", vector_norm),
    row("linalg_matrix_norm", matrix_norm),
    row("linalg_norm", any_norm),
    row("dist", |a| {
        a.or("p", 2.0).and_then(|p| over(a, a.wide("self")? - a.wide("other")?, |x, axes| norm(x, axes, p)))
    }),
    row("pairwise_distance", pairwise_distance),
    row("cdist _cdist_forward", |a| distances(a, a.wide("x1")?, a.wide("x2")?)),
    row("pdist _pdist_forward", pdist),
    row("cosine_similarity", cosine_similarity),
    row("renorm", |a| {
        let x = a.wide("self")?;
        Ok(x * shrinkage(x, a.axis("dim", 0, x.rank())?, a.get("p")?, a.get("maxnorm")?))
    }),
    row("embedding_renorm", renorm_embedding),
];

fn norm<'b>(x: Val<'b>, axes: &[usize], p: f64) -> Val<'b> {
    match p {
        f64::INFINITY => abs(x).reduce(Max, axes),
        f64::NEG_INFINITY => abs(x).reduce(Min, axes),
        0.0 => x.compare(Ne, 0.0).cast(DType::I32).reduce(Sum, axes).cast(x.dtype()),
        2.0 => square(x).reduce(Sum, axes).map(Function::Sqrt),
        _ => power(power(abs(x), p).reduce(Sum, axes), p.recip()),
    }
}

fn vector_norm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let p = args.or(args.either(&["ord", "p"]), 2.0)?;
    over(args, args.wide("self")?, |x, axes| norm(x, axes, p))
}

fn matrix_norm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.wide("self")?;
    args.ignore(&["keepdim"]);
    let axes = args.or("dim", vec![-2, -1])?.into_iter().map(|dim| args.wrap(dim, x.rank()));
    let [rows, columns] = axes.collect::<Result<Vec<_>>>()?[..] else { return Err(args.malformed()) };
    let singular = || {
        args.refuse("needs singular values, which TOSA has no operator for").help("use the Frobenius norm")
    };
    let norm = match args.or("ord", Value::Text("fro".to_owned()))? {
        Value::Text(name) if name == "fro" => norm(x, &[rows, columns], 2.0),
        Value::Text(_) => return Err(singular()),
        _ => {
            let order: f64 = args.get("ord")?;
            let (summed, compared) = match order.abs() {
                1.0 => (rows, columns),
                f64::INFINITY => (columns, rows),
                _ => return Err(singular()),
            };
            norm(x, &[summed], 1.0).reduce(if order > 0.0 { Max } else { Min }, &[compared])
        }
    };
    Ok(norm.reshape(&args.shape()?))
}

fn any_norm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let axes = args.optional::<Vec<i64>>("dim")?.map_or(args.input()?.rank(), |dims| dims.len());
    if axes == 2 && args.has("ord") { matrix_norm(args) } else { vector_norm(args) }
}

fn pairwise_distance<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["keepdim"]);
    Ok(paired(args, args.wide("x1")?, args.wide("x2")?)?.reshape(&args.shape()?))
}

/// From each row of `x` to the same row of `y`.
pub(super) fn paired<'b>(args: &Args<'_, 'b>, x: Val<'b>, y: Val<'b>) -> Result<Val<'b>> {
    let gap = (x - y + args.or("eps", 1e-6)?).with_rank(1);
    let last = gap.rank() - 1;
    Ok(norm(gap, &[last], args.or("p", 2.0)?).reshape(&replacing(gap, last, &[])))
}

/// From each row of `x` to each row of `y`.
fn distances<'b>(args: &Args<'_, 'b>, x: Val<'b>, y: Val<'b>) -> Result<Val<'b>> {
    args.ignore(&["compute_mode"]);
    args.require(x.rank() >= 2 && y.rank() >= 2)?;
    let (last, rows) = (x.rank() - 1, y.rank() - 2);
    let gaps = x.reshape(&replacing(x, last, &[1, length(x, last)]))
        - y.reshape(&replacing(y, rows, &[1, length(y, rows)]));
    let last = gaps.rank() - 1;
    Ok(norm(gaps, &[last], args.or("p", 2.0)?).reshape(&replacing(gaps, last, &[])))
}

fn pdist<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.wide("self")?;
    let rows = length(x, 0);
    let size = args.table_size(&[rows, rows])?;
    let above_diagonal = (0..size).filter(|at| at % rows > at / rows).collect_vec();
    Ok(take(distances(args, x, x)?.reshape(&[size]), 0, &above_diagonal))
}

fn cosine_similarity<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y, epsilon) = (args.wide("x1")?, args.wide("x2")?, args.or("eps", 1e-8)?);
    let shape = broadcast([x.shape(), y.shape()]);
    let axis = args.axis("dim", 1, shape.len())?;
    let unit = |x: Val<'b>| {
        let x = x.broadcast_to(&shape).with_rank(1);
        x / norm(x, &[axis], 2.0).map(Function::Clamp { min: epsilon, max: f64::INFINITY })
    };
    Ok((unit(x) * unit(y)).reduce(Sum, &[axis]).reshape(&args.shape()?))
}

/// For each slice of `x` along `axis`, the factor that brings its norm down to `most`.
fn shrinkage(x: Val<'_>, axis: usize, p: f64, most: f64) -> Val<'_> {
    let norms = norm(x, &(0..x.rank()).filter(|&other| other != axis).collect_vec(), p);
    norms.compare(Gt, most).select(most / (norms + 1e-7), 1.0)
}

/// An embedding with a `max_norm` shrinks the rows that it is about to read, for good.
fn renorm_embedding<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (table, indices) = (args.wide("self")?, args.cast("indices", DType::I64)?);
    let is_read = args.places(table, 0)?.compare(Eq, indices.reshape(&[indices.size()])).reduce(Max, &[1]);
    Ok(table * is_read.select(shrinkage(table, 0, args.get("norm_type")?, args.get("max_norm")?), 1.0))
}
