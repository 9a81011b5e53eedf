//! Matrix products, softmax and attention.

use graph::EmptyRow;

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("MatMul", |a| Ok(matmul(a.input(0)?, a.input(1)?))),
    row("Gemm", gemm),
    row("Einsum", |a| {
        let (operands, result) = einsum_labels(a.builder, &a.get::<String>("equation")?, &a.inputs()?)?;
        contract(a.builder, a.input(0)?.dtype(), operands, &result)
    }),
    row("Softmax", |a| by_rows(a, |x, axis| Ok(softmax(x, axis, false)))),
    row("LogSoftmax", |a| by_rows(a, |x, axis| Ok(softmax(x, axis, true)))),
    row("Hardmax", |a| {
        by_rows(a, |x, axis| {
            Ok(first_place(x, axis, Reduction::Max).compare(Eq, places_along(x, axis)?).cast(x.dtype()))
        })
    }),
    several("Attention", attention),
    row("RotaryEmbedding", rotary),
];

fn gemm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let operand = |position, flag| Ok((args.input(position)?, args.or(flag, false)?));
    let ((x, turn_x), (y, turn_y)) = (operand(0, "transA")?, operand(1, "transB")?);
    let (x, weight) = (if turn_x { transposed(x) } else { x }, if turn_y { y } else { transposed(y) });
    let (alpha, beta) = (args.or("alpha", 1.0)?, args.or("beta", 1.0)?);
    args.require(x.dtype().is_float() || alpha.fract() == 0.0 && beta.fract() == 0.0)?;
    let addend = args.optional_input(2).filter(|_| beta != 0.0).map(|addend| scaled(addend, beta));
    if alpha == 1.0 {
        return Ok(linear(args.known, x, weight, addend));
    }
    let product = scaled(linear(args.known, x, weight, None), alpha);
    Ok(addend.map_or(product, |addend| product + addend))
}

/// Before operator set 13, a row is all the axes from `axis` on.
fn by_rows<'b>(args: &Args<'_, 'b>, step: fn(Val<'b>, usize) -> Result<Val<'b>>) -> Result<Val<'b>> {
    let x = args.input(0)?;
    if args.version >= 13 {
        return step(x, args.axis("axis", -1, x.rank())?);
    }
    let (axis, shape) = (args.axis("axis", 1, x.rank())?, x.shape());
    Ok(step(x.reshape(&[&shape[..axis], &[product(&shape[axis..])]].concat()), axis)?.reshape(&shape))
}

/// As `[batch, heads, positions, depth]`, from `[batch, positions, heads * depth]` if it is not so already.
fn with_heads<'b>(args: &Args<'_, 'b>, x: Val<'b>, heads: &'static str) -> Result<Val<'b>> {
    match x.shape()[..] {
        [batch, positions, width] => {
            let heads: usize = args.get(heads)?;
            Ok(transpose(x.reshape(&[batch, positions, heads, width / heads.max(1)]), 1, 2))
        }
        _ => {
            args.ignore(&[heads]);
            args.require(x.rank() == 4).map(|()| x)
        }
    }
}

/// In the layout of `like`.
fn without_heads<'b>(x: Val<'b>, like: Val<'b>) -> Val<'b> {
    let joined = [length(x, 0), length(x, 2), length(x, 1) * length(x, 3)];
    if like.rank() == 3 { transpose(x, 1, 2).reshape(&joined) } else { x }
}

fn attention<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["softmax_precision"]);
    let given = args.input(0)?;
    let query = with_heads(args, given, "q_num_heads")?;
    let cached = |new, past| {
        let new = with_heads(args, args.input(new)?, "kv_num_heads")?;
        Ok(args.optional_input(past).map_or(new, |past| past.concat(&[new], 2)))
    };
    let (key, value) = (cached(1, 4)?, cached(2, 5)?);
    // Scores can pass the range of float16.
    let [wide_query, wide_key, wide_value] = [query, key, value].map(|part| part.cast(DType::F32));
    let raw =
        attention_scores(wide_query, wide_key, args.or("scale", (length(query, 3) as f64).sqrt().recip())?);
    let capped = match args.or("softcap", 0.0)? {
        cap if cap > 0.0 => (raw / cap).map(Function::Tanh) * cap,
        _ => raw,
    };

    let keys = length(key, 2);
    let given_mask = args.optional_input(3).map(|mask| {
        let (last, hidden) =
            (mask.rank().saturating_sub(1), if mask.dtype().is_float() { f64::NEG_INFINITY } else { 0.0 });
        mask.pad(last, [0, keys.saturating_sub(length(mask, last))], hidden)
    });
    let scores = given_mask.into_iter().chain(visible(args, length(query, 2), keys)?).fold(capped, masked);
    let shown = match args.or::<i64>("qk_matmul_output_mode", 0)? {
        0 => raw,
        1 => capped,
        2 => scores,
        _ => scores.apply(Op::Softmax { axis: 3, log: false, empty_row: EmptyRow::Zeros }),
    };
    let mixed = without_heads(attend(scores, wide_value, EmptyRow::Zeros), given);
    Ok(vec![mixed.cast(given.dtype()), key, value, shown.cast(given.dtype())])
}

/// Which keys each query may see, by their positions alone. `None` if it may see all.
fn visible<'b>(args: &Args<'_, 'b>, queries: usize, keys: usize) -> Result<Option<Val<'b>>> {
    let places = |shape: [usize; 2]| int_table(args.builder, &shape, |at| at as i64);
    let used = args.optional_input(6).map(|used| used.cast(DType::I64).reshape(&[used.size(), 1, 1, 1]));
    let past = args.optional_input(4).map_or(0, |past| length(past, 2));
    let (key_places, query_places) = (places([1, keys])?, places([queries, 1])?);
    let first_query = used.map_or(filled(key_places, &[], past as f64), |used| used - queries as f64);
    let ahead = key_places - (query_places + first_query);

    let side = |name| args.or::<i64>(name, -1).map(|size| (size >= 0).then_some(size as f64));
    let conditions = [
        args.or("is_causal", false)?.then(|| ahead.compare(Le, 0.0)),
        side("right_window_size")?.map(|size| ahead.compare(Le, size)),
        side("left_window_size")?.map(|size| ahead.compare(Ge, -size)),
        used.map(|used| key_places.compare(Lt, used)),
    ];
    Ok(conditions.into_iter().flatten().reduce(|a, b| a & b))
}

fn rotary<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let given = args.input(0)?;
    let x = with_heads(args, given, "num_heads")?;
    let turned =
        Some(args.or::<usize>("rotary_embedding_dim", 0)?).filter(|&count| count > 0).unwrap_or(length(x, 3));
    let half = turned / 2;
    let angles = |position| {
        let cache = args.input(position)?;
        let rows = args.optional_input(3).map_or(cache, |places| gathered(cache, 0, places));
        Ok(unsqueezed(rows.slice(2, Span::new(0, half)), &[1]))
    };
    let (cos, sin, interleaved) = (angles(1)?, angles(2)?, args.or("interleaved", false)?);
    let (second, step, pair_axis) = if interleaved { (1, 2, 4) } else { (half, 1, 3) };
    let [real, imaginary] = [0, second].map(|start| x.slice(3, Span { start, length: half, step }));
    let [real, imaginary] = [real * cos - imaginary * sin, real * sin + imaginary * cos]
        .map(|part| unsqueezed(part, &[pair_axis]));
    let pairs = real.concat(&[imaginary], pair_axis).reshape(&replacing(x, 3, &[turned]));
    let rest = (turned < length(x, 3)).then(|| x.slice(3, Span::new(turned, length(x, 3) - turned)));
    Ok(without_heads(pairs.concat(rest.as_slice(), 3), given))
}
