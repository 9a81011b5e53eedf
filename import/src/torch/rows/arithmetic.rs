//! Arithmetic on two or three operands.

use std::f64::consts::LN_2;

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("add", |a| combine(a, BinaryOp::Add)),
    row("sub subtract", |a| combine(a, BinaryOp::Sub)),
    row("rsub", |a| Ok(a.operand("other")? - scaled(a.operand("self")?, a.or("alpha", 1.0)?))),
    row("mul multiply", |a| combine(a, BinaryOp::Mul)),
    row("div divide true_divide", div),
    row("floor_divide", |a| combine(a, BinaryOp::FloorDiv)),
    row("remainder", |a| combine(a, BinaryOp::Remainder)),
    row("fmod", |a| combine(a, BinaryOp::Fmod)),
    row("pow float_power", pow),
    row("atan2 arctan2", |a| combine(a, BinaryOp::Atan2)),
    row("maximum max.other", |a| combine(a, BinaryOp::Max)),
    row("minimum min.other", |a| combine(a, BinaryOp::Min)),
    row("fmax", |a| ignoring_nan(a, BinaryOp::Max)),
    row("fmin", |a| ignoring_nan(a, BinaryOp::Min)),
    row("addcmul", |a| add_scaled(a, a.wide("tensor1")? * a.wide("tensor2")?)),
    row("addcdiv", |a| add_scaled(a, a.wide("tensor1")? / a.wide("tensor2")?)),
    row("lerp", lerp),
    row("hypot", hypot),
    row("copysign", copysign),
    row("ldexp", |a| Ok(a.wide("self")? * a.wide("other")?.map(Function::Exp2))),
    row("logaddexp", |a| log_add_exp(a, 1.0)),
    row("logaddexp2", |a| log_add_exp(a, LN_2)),
    row("xlogy special_xlogy", |a| times_log(a, Function::Log)),
    row("special_xlog1py", |a| times_log(a, Function::Log1p)),
    row("heaviside", heaviside),
    row("diff", diff),
];

pub(super) fn combine<'b>(args: &Args<'_, 'b>, op: BinaryOp) -> Result<Val<'b>> {
    let (x, y) = (args.operand("self")?, args.operand("other")?);
    let alpha = args.or("alpha", 1.0)?;
    Ok(apply(op, x, if alpha == 1.0 { y } else { apply(BinaryOp::Mul, y, args.operand("alpha")?) }))
}

fn div<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    match args.optional::<String>("rounding_mode")?.as_deref() {
        None => combine(args, BinaryOp::Div),
        Some("floor") => combine(args, BinaryOp::FloorDiv),
        Some("trunc") => combine(args, BinaryOp::TruncDiv),
        Some(_) => Err(args.malformed()),
    }
}

fn pow<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.operand("self")?;
    if !x.dtype().is_float() || args.is_tensor("exponent") {
        return Ok(x.binary(BinaryOp::Pow, args.operand("exponent")?));
    }
    Ok(power(x, args.get("exponent")?))
}

fn ignoring_nan<'b>(args: &Args<'_, 'b>, op: BinaryOp) -> Result<Val<'b>> {
    let (x, y) = (args.operand("self")?, args.operand("other")?);
    Ok(apply(op, is_nan(x).select(y, x), is_nan(y).select(x, y)))
}

fn add_scaled<'b>(args: &Args<'_, 'b>, term: Val<'b>) -> Result<Val<'b>> {
    Ok(args.wide("self")? + scaled(term, args.or("value", 1.0)?))
}

fn lerp<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let start = args.wide("self")?;
    Ok(start + args.wide("weight")? * (args.wide("end")? - start))
}

fn hypot<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y) = (abs(args.wide("self")?), abs(args.wide("other")?));
    // Scaling by the larger keeps the squares from overflowing or vanishing.
    let (large, small) = (x.max(y), x.min(y));
    let ratio = large.compare(Eq, small).select(filled(x, &[], 1.0), small / large);
    let is_finite = x.compare(Ne, f64::INFINITY) & y.compare(Ne, f64::INFINITY);
    Ok(is_finite.select(large * (power(ratio, 2.0) + 1.0).map(Function::Sqrt), f64::INFINITY))
}

fn copysign<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let magnitude = abs(args.operand("self")?);
    Ok(sign_bit(args.operand("other")?).select(-magnitude, magnitude))
}

/// `log_base` is the natural logarithm of the base.
fn log_add_exp<'b>(args: &Args<'_, 'b>, log_base: f64) -> Result<Val<'b>> {
    let (x, y) = (args.wide("self")?, args.wide("other")?);
    // Equal infinities have no difference.
    let gap = x.compare(Ne, y).select(x - y, 0.0);
    Ok(x.max(y) + (-abs(gap)).map(Function::Softplus { beta: log_base, threshold: 20.0 }))
}

fn times_log<'b>(args: &Args<'_, 'b>, log: Function) -> Result<Val<'b>> {
    let (x, y) = (args.wide("self")?, args.wide("other")?);
    Ok((x.compare(Ne, 0.0) | is_nan(y)).select(x * y.map(log), 0.0))
}

fn heaviside<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.operand("self")?;
    let zero = filled(x, &[], 0.0);
    Ok(holds(Eq, x, zero).select(args.operand("values")?, holds(Gt, x, zero).cast(x.dtype())))
}

fn diff<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.operand("self")?;
    let axis = args.axis("dim", -1, x.rank())?;
    let parts = [args.optional_operand("prepend")?, Some(x), args.optional_operand("append")?];
    let order = args.repeats(args.or("n", 1)?)?;
    let mut x = joined(&parts.into_iter().flatten().collect_vec(), axis).filter(|_| order > 0).unwrap_or(x);
    for _ in 0..order {
        let [earlier, later] =
            [0, 1].map(|start| x.slice(axis, Span::new(start, length(x, axis).max(1) - 1)));
        x = if x.dtype() == DType::Bool { later ^ earlier } else { later - earlier };
    }
    Ok(x)
}
