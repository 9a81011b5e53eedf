//! Comparisons, logic, bitwise operators and selection.

use graph::Comparison;

use super::arithmetic::combine;
use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("eq", |a| compare(a, Eq)),
    row("ne not_equal", |a| compare(a, Ne)),
    row("lt less", |a| compare(a, Lt)),
    row("le less_equal", |a| compare(a, Le)),
    row("gt greater", |a| compare(a, Gt)),
    row("ge greater_equal", |a| compare(a, Ge)),
    row("isnan", |a| a.input().map(is_nan)),
    row("isinf", |a| Ok(abs(real(a)?).compare(Eq, f64::INFINITY))),
    row("isposinf", |a| Ok(real(a)?.compare(Eq, f64::INFINITY))),
    row("isneginf", |a| Ok(real(a)?.compare(Eq, f64::NEG_INFINITY))),
    row("isfinite", |a| Ok(abs(real(a)?).compare(Lt, f64::INFINITY))),
    row("isreal", |a| Ok(a.builder.scalar(DType::Bool, 1.0).broadcast_to(&a.input()?.shape()))),
    row("signbit", |a| a.input().map(sign_bit)),
    row("isclose", is_close),
    row("logical_not", |a| Ok((!a.cast("self", DType::Bool)?).cast(a.result_dtype()))),
    row("logical_and", |a| logical(a, BinaryOp::And)),
    row("logical_or", |a| logical(a, BinaryOp::Or)),
    row("logical_xor", |a| logical(a, BinaryOp::Xor)),
    row("bitwise_not", |a| Ok(!a.operand("self")?)),
    row("bitwise_and __and__", |a| combine(a, BinaryOp::And)),
    row("bitwise_or __or__", |a| combine(a, BinaryOp::Or)),
    row("bitwise_xor __xor__", |a| combine(a, BinaryOp::Xor)),
    row("bitwise_left_shift __lshift__", |a| combine(a, BinaryOp::ShiftLeft)),
    row("bitwise_right_shift __rshift__", |a| combine(a, BinaryOp::ShiftRight)),
    row("where", |a| Ok(a.cast("condition", DType::Bool)?.select(a.operand("self")?, a.operand("other")?))),
    row("masked_fill", |a| Ok(a.cast("mask", DType::Bool)?.select(a.operand("value")?, a.operand("self")?))),
    row("tril", |a| triangle(a, Le)),
    row("triu", |a| triangle(a, Ge)),
];

/// The in-place forms keep their operand's type.
fn compare<'b>(args: &Args<'_, 'b>, comparison: Comparison) -> Result<Val<'b>> {
    let [x, y] = args.common(["self", "other"])?;
    Ok(holds(comparison, x, y).cast(args.result_dtype()))
}

fn logical<'b>(args: &Args<'_, 'b>, op: BinaryOp) -> Result<Val<'b>> {
    Ok(args.cast("self", DType::Bool)?.binary(op, args.cast("other", DType::Bool)?).cast(args.result_dtype()))
}

/// The input if it is a float. Integers are as finite as zeros.
fn real<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input()?;
    Ok(if x.dtype().is_float() { x } else { args.builder.scalar(DType::F32, 0.0).broadcast_to(&x.shape()) })
}

fn is_close<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, y) = (args.cast("self", DType::F32)?, args.cast("other", DType::F32)?);
    let (gap, allowed) = (abs(x - y), abs(y) * args.or("rtol", 1e-5)? + args.or("atol", 1e-8)?);
    let close = x.compare(Eq, y) | (gap.compare(Le, allowed) & gap.compare(Lt, f64::INFINITY));
    Ok(if args.or("equal_nan", false)? { close | (is_nan(x) & is_nan(y)) } else { close })
}

fn triangle<'b>(args: &Args<'_, 'b>, kept: Comparison) -> Result<Val<'b>> {
    let x = args.input()?;
    let matrix = *x.shape().last_chunk().ok_or_else(|| args.malformed())?;
    Ok(band(args.builder, matrix, kept, args.or("diagonal", 0)?)?.select(x, 0.0))
}
