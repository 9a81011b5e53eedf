//! Functions of one number.

use std::f64::consts::{FRAC_1_SQRT_2, PI};

use graph::Function::*;

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("abs absolute", |a| a.operand("self").map(abs)),
    row("neg negative", |a| Ok(-a.operand("self")?)),
    row("sign sgn", |a| a.operand("self").map(sign)),
    row("floor", |a| to_integer(a, Floor)),
    row("ceil", |a| to_integer(a, Ceil)),
    row("trunc fix", |a| to_integer(a, Trunc)),
    row("round special_round", round),
    row("frac", |a| a.operand("self").map(|x| x - x.map(Trunc))),
    row("square", |a| a.operand("self").map(square)),
    row("reciprocal", |a| map(a, Reciprocal)),
    row("sqrt", |a| map(a, Sqrt)),
    row("rsqrt", |a| map(a, Rsqrt)),
    row("exp", |a| map(a, Exp)),
    row("exp2 special_exp2", |a| map(a, Exp2)),
    row("expm1 special_expm1", |a| map(a, Expm1)),
    row("log", |a| map(a, Log)),
    row("log2", |a| map(a, Log2)),
    row("log10", |a| map(a, Log10)),
    row("log1p special_log1p", |a| map(a, Log1p)),
    row("sin", |a| map(a, Sin)),
    row("cos", |a| map(a, Cos)),
    row("tan", |a| map(a, Tan)),
    row("asin arcsin", |a| map(a, Asin)),
    row("acos arccos", |a| map(a, Acos)),
    row("atan arctan", |a| map(a, Atan)),
    row("sinh", |a| map(a, Sinh)),
    row("cosh", |a| map(a, Cosh)),
    row("asinh arcsinh", |a| map(a, Asinh)),
    row("acosh arccosh", |a| map(a, Acosh)),
    row("atanh arctanh", |a| map(a, Atanh)),
    row("erf special_erf", |a| map(a, Erf)),
    row("erfc special_erfc", |a| map(a, Erfc)),
    row("erfinv special_erfinv", |a| map(a, Erfinv)),
    row("special_ndtr", |a| Ok((a.wide("self")? * -FRAC_1_SQRT_2).map(Erfc) * 0.5)),
    row("special_entr", entropy),
    row("logit special_logit", logit),
    row("sinc special_sinc", sinc),
    row("deg2rad", |a| Ok(a.operand("self")? * (PI / 180.0))),
    row("rad2deg", |a| Ok(a.operand("self")? * (180.0 / PI))),
    row("angle", |a| a.operand("self").map(|x| is_nan(x).select(x, x.compare(Lt, 0.0).cast(x.dtype()) * PI))),
    row("nan_to_num", nan_to_num),
];

pub(super) fn map<'b>(args: &Args<'_, 'b>, function: Function) -> Result<Val<'b>> {
    Ok(args.operand("self")?.map(function))
}

fn to_integer<'b>(args: &Args<'_, 'b>, rounding: Function) -> Result<Val<'b>> {
    if args.dtype().is_float() { map(args, rounding) } else { args.operand("self") }
}

fn round<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let decimals = args.or("decimals", 0.0)?;
    let unit = libm::pow(10.0, f64::abs(decimals));
    match decimals {
        0.0 => to_integer(args, Round),
        0.0.. => Ok((args.wide("self")? * unit).map(Round) / unit),
        _ => Ok((args.wide("self")? / unit).map(Round) * unit),
    }
}

fn entropy<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.wide("self")?;
    let inside = x.compare(Ne, 0.0).select(-x * x.map(Log), 0.0);
    Ok((!x.compare(Lt, 0.0)).select(inside, f64::NEG_INFINITY))
}

fn logit<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let mut x = args.wide("self")?;
    if let Some(epsilon) = args.optional::<f64>("eps")?.filter(|&epsilon| epsilon >= 0.0) {
        let (low, high) = (epsilon, f64::from(1.0 - epsilon as f32));
        // The bounds cross for an epsilon above one half, and then the lower one is tried first.
        x = if low <= high {
            x.map(Clamp { min: low, max: high })
        } else {
            x.compare(Lt, low).select(filled(x, &[], low), high)
        };
    }
    // log(x / (1 - x)) loses its digits near one half, where the quotient is near 1.
    let excess = x * 2.0 - 1.0;
    Ok(excess.map(Sign) * (abs(excess) / x.min(1.0 - x)).map(Log1p))
}

fn sinc<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let angle = args.wide("self")? * PI;
    Ok(angle.compare(Ne, 0.0).select(angle.map(Sin) / angle, 1.0))
}

fn nan_to_num<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.operand("self")?;
    let max = args.result_dtype().largest();
    let (nan, high, low) = (args.or("nan", 0.0)?, args.or("posinf", max)?, args.or("neginf", -max)?);
    if !x.dtype().is_float() {
        return Ok(x);
    }
    let finite = if (low, high) == (-max, max) {
        x.map(Clamp { min: low, max: high })
    } else {
        x.compare(Ne, f64::INFINITY).select(x.compare(Ne, f64::NEG_INFINITY).select(x, low), high)
    };
    Ok(x.compare(Eq, x).select(finite, nan))
}
