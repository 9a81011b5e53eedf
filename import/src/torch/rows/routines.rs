//! The operators that only a CPU runs.

use graph::Routine;

use super::prelude::*;

pub(in crate::torch) const FOR_CPU: &[Row] = &[
    row("linalg_inv inverse", invert),
    several("linalg_inv_ex", |a| invert(a).map(|inverse| vec![inverse])),
    row("linalg_solve", solve),
    several("linalg_solve_ex _linalg_solve_ex", |a| solve(a).map(|solution| vec![solution])),
    row("torchvision::roi_align", roi_align),
];

/// The `x` of `a x = b`, for matrices whose batch axes broadcast.
fn solved<'b>(args: &Args<'_, 'b>, a: Val<'b>, b: Val<'b>) -> Result<Val<'b>> {
    args.ignore(&["check_errors"]);
    args.require(a.rank() >= 2 && b.rank() >= 2)?;
    let batch = broadcast([a, b].map(|x| x.shape()[..x.rank() - 2].to_vec()));
    let in_batch = |batch: &[usize], x: Val<'b>| [batch, &x.shape()[x.rank() - 2..]].concat();
    let stacked =
        [a, b].map(|x| x.broadcast_to(&in_batch(&batch, x)).reshape(&in_batch(&[product(&batch)], x)));
    Ok(args.builder.add(Op::Routine(Routine::Solve), &stacked).reshape(&in_batch(&batch, b)))
}

fn invert<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let a = args.input()?;
    let n = length(a, a.rank().saturating_sub(1));
    solved(args, a, args.table(a.dtype(), &[n, n], |at| f64::from(at / n == at % n))?)
}

fn solve<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (a, b) = (args.operand("A")?, args.operand("B")?);
    let is_vector = b.rank() == 1 || a.shape().split_last().is_some_and(|(_, rows)| rows == b.shape());
    let b = if is_vector { b.reshape(&[b.shape(), vec![1]].concat()) } else { b };
    let x = match args.or("left", true)? {
        true => solved(args, a, b)?,
        false => transposed(solved(args, transposed(a), transposed(b))?),
    };
    Ok(x.reshape(&args.shape()?))
}

fn roi_align<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let routine = Routine::RoiAlign {
        size: [args.get("pooled_height")?, args.get("pooled_width")?],
        scale: args.get::<f64>("spatial_scale")? as f32,
        samples: args.get::<i64>("sampling_ratio")?.max(0) as usize,
        aligned: args.get("aligned")?,
    };
    Ok(args.builder.add(Op::Routine(routine), &[args.operand("input")?, args.operand("rois")?]))
}
