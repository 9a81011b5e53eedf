//! Softmax, attention, and the encoder layer that a strict export leaves whole.

use graph::EmptyRow;

use super::prelude::*;

/// The steps in which `nn.MultiheadAttention` makes one mask of two, and a few more.
const MASK_DEPTH: usize = 8;

pub(super) const ROWS: &[Row] = &[
    row("softmax _softmax special_softmax", |a| softmax(a, false, EmptyRow::Nan)),
    row("log_softmax _log_softmax special_log_softmax", |a| softmax(a, true, EmptyRow::Nan)),
    row("_safe_softmax", |a| softmax(a, false, EmptyRow::Zeros)),
    row("scaled_dot_product_attention _scaled_dot_product_flash_attention_for_cpu", attention),
    row("_transformer_encoder_layer_fwd", encoder_layer),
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

    let mut scores = attention_scores(query, key, scale);
    if args.or("is_causal", false)? {
        let matrix = *scores.shape().last_chunk().ok_or_else(|| args.malformed())?;
        scores = masked(scores, band(args.builder, matrix, Le, 0)?);
    }
    let scores = args.optional("attn_mask")?.map_or(scores, |mask| masked(scores, mask));
    Ok(attend(scores, value, EmptyRow::Zeros))
}

fn encoder_layer<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (epsilon, norm_first) = (args.get("eps")?, args.get("norm_first")?);
    let activation = if args.get("use_gelu")? { Function::Gelu } else { Function::RELU };
    let parameters = |layer: &str, number: u8| {
        Ok((args.wide(&format!("{layer}_weight_{number}"))?, args.wide(&format!("{layer}_bias_{number}"))?))
    };
    let dense =
        |x, number| parameters("ffn", number).map(|(weight, bias)| linear(args.known, x, weight, Some(bias)));
    let residual = |x: Val<'b>, number, branch: &dyn Fn(Val<'b>) -> Result<Val<'b>>| {
        let (weight, bias) = parameters("norm", number)?;
        let norm = |x| normalize(x, &[2], true, epsilon) * weight + bias;
        Ok(if norm_first { x + branch(norm(x))? } else { norm(x + branch(x)?) })
    };
    let attended = residual(args.wide("src")?, 1, &|x| self_attention(args, x))?;
    residual(attended, 2, &|x| dense(dense(x, 1)?.map(activation.clone()), 2))
}

fn self_attention<'b>(args: &Args<'_, 'b>, x: Val<'b>) -> Result<Val<'b>> {
    args.ignore(&["embed_dim"]);
    let [batch, steps, width] = x.shape()[..] else { return Err(args.malformed()) };
    let heads = args.get::<usize>("num_heads")?.max(1);
    let (weights, biases) = (args.wide("qkv_weight")?, args.wide("qkv_bias")?);
    let projection = |part: usize| {
        let [weight, bias] = [weights, biases].map(|all| all.slice(0, Span::new(part * width, width)));
        transpose(
            linear(args.known, x, weight, Some(bias)).reshape(&[batch, steps, heads, width / heads]),
            1,
            2,
        )
    };
    let (query, key, value) = (projection(0), projection(1), projection(2));

    let mut scores = attention_scores(query, key, ((width / heads) as f64).sqrt().recip());
    let is_padding = args.optional::<i64>("mask_type")? == Some(1);
    if let Some(mask) = args.optional::<Val<'b>>("mask")? {
        let hidden = hidden(if is_padding { mask.reshape(&[batch, 1, 1, steps]) } else { mask }, MASK_DEPTH);
        scores = masked(scores, !hidden);
    }

    let mixed = transpose(attend(scores, value, EmptyRow::Nan), 1, 2).reshape(&x.shape());
    Ok(linear(args.known, mixed, args.wide("proj_weight")?, Some(args.wide("proj_bias")?)))
}

/// Where a mask is not zero. The module turns its bools into 0 and -inf, which no scale can hold, and adds its two
/// masks. So the bools are looked for, up to `depth` steps back.
fn hidden(mask: Val<'_>, depth: usize) -> Val<'_> {
    let operand = |at: usize| hidden(mask.operands()[at], depth - 1);
    match Some(mask.op()).filter(|_| depth > 0 && mask.dtype().is_float()) {
        Some(op @ (Op::Reshape(_) | Op::Tile(_))) => operand(0).apply(op),
        Some(Op::Binary(BinaryOp::Add)) => operand(0) | operand(1),
        Some(Op::Select) => mask.operands()[0].select(operand(1), operand(2)),
        _ => mask.cast(DType::Bool),
    }
}
