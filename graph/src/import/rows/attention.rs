//! Softmax and scaled dot-product attention.

use super::logic::band;
use super::prelude::*;
use crate::EmptyRow;

pub(super) const ROWS: &[Row] = &[
    row("softmax _softmax special_softmax", |a| softmax(a, false, EmptyRow::Nan)),
    row("log_softmax _log_softmax special_log_softmax", |a| softmax(a, true, EmptyRow::Nan)),
    row("_safe_softmax", |a| softmax(a, false, EmptyRow::Zeros)),
    row("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", attention),
];

fn softmax<'b>(args: &Args<'_, 'b>, log: bool, empty_row: EmptyRow) -> Result<Val<'b>> {
    args.ignore(&["half_to_float"]);
    let x = args.operand("self")?;
    let axis = args.axis("dim", -1, x.rank())?;
    Ok(x.with_rank(1).apply(Op::Softmax { axis, log, empty_row }).reshape(&x.shape()))
}

fn attention<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    if args.or("dropout_p", 0.0)? > 0.0 {
        return Err(refusals::training(args.builder));
    }
    args.ignore(&["enable_gqa"]);
    // Scores can pass the range of float16.
    let (query, key, value) = (args.wide("query")?, args.wide("key")?, args.wide("value")?);
    let depth = *query.shape().last().ok_or_else(|| args.malformed())?;
    let scale = args.or("scale", (depth as f64).sqrt().recip())?;

    let mut scores = by_heads(scaled(query, scale), transposed(key));
    if args.or("is_causal", false)? {
        let matrix = *scores.shape().last_chunk().ok_or_else(|| args.malformed())?;
        scores = band(args, matrix, Le, 0)?.select(scores, f64::NEG_INFINITY);
    }
    scores = match args.optional::<Val<'b>>("attn_mask")? {
        Some(mask) if mask.dtype() == DType::Bool => mask.select(scores, f64::NEG_INFINITY),
        Some(bias) => scores + bias.cast(scores.dtype()),
        None => scores,
    };
    let axis = scores.rank() - 1;
    Ok(by_heads(scores.apply(Op::Softmax { axis, log: false, empty_row: EmptyRow::Zeros }), value))
}

/// A matrix product in which `y` may have fewer heads. The heads of `x` that share one become more rows.
fn by_heads<'b>(x: Val<'b>, y: Val<'b>) -> Val<'b> {
    match (&x.shape()[..], &y.shape()[..]) {
        (&[ref batch @ .., heads, rows, depth], &[.., shared, _, columns])
            if 1 < shared && shared < heads =>
        {
            let product = x.reshape(&[batch, &[shared, heads / shared * rows, depth]].concat()).matmul(y);
            product.reshape(&[&product.shape()[..product.rank() - 3], &[heads, rows, columns]].concat())
        }
        _ => x.matmul(y),
    }
}
