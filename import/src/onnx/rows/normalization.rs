//! Norms.

use crate::node::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("BatchNormalization", batch_norm),
    row("InstanceNormalization", |a| {
        let x = a.input(0)?;
        by_channels(a, normalize(x, &(2..x.rank()).collect_vec(), true, epsilon(a)?))
    }),
    row("GroupNormalization", group_norm),
    several("LayerNormalization", layer_norm),
    row("RMSNormalization", |a| {
        let weight = a.input(1)?;
        Ok(normalize(a.input(0)?, &last_axes(a)?, false, epsilon(a)?).cast(weight.dtype()) * weight)
    }),
    row("MeanVarianceNormalization", |a| {
        let x = a.input(0)?;
        let axes = a.axes("axes", x.rank())?.unwrap_or(vec![0, 2, 3]);
        let centred = x - x.reduce(Reduction::Mean, &axes);
        Ok(centred
            / (square(centred).reduce(Reduction::Mean, &axes).map(Function::Sqrt) + a.or("epsilon", 1e-9)?))
    }),
    row("LpNormalization", lp_normalize),
    row("LRN", |a| {
        let size: usize = a.get("size")?;
        let terms = [a.or("bias", 1.0)?, a.or("alpha", 1e-4)? / size as f64, a.or("beta", 0.75)?];
        local_response(a.input(0)?, 1, [size.saturating_sub(1) / 2, size / 2], terms)
    }),
];

fn epsilon(args: &Args<'_, '_>) -> Result<f64> {
    // Norms are computed in float32 or better anyway.
    args.ignore(&["stash_type"]);
    args.or("epsilon", 1e-5)
}

/// Applies the weight and the bias of each channel.
fn by_channels<'b>(args: &Args<'_, 'b>, x: Val<'b>) -> Result<Val<'b>> {
    Ok(x * by_channel(x, args.input(1)?) + by_channel(x, args.input(2)?))
}

fn batch_norm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["momentum"]);
    args.only_default("spatial", 1)?;
    if args.or("training_mode", false)? || args.result_count > 1 {
        return Err(refusals::training(args.builder));
    }
    let (x, wide) = (args.input(0)?, |position| args.input(position).map(|values| values.cast(DType::F32)));
    let scale = wide(1)? * (wide(4)? + epsilon(args)?).map(Function::Rsqrt);
    let [scale, shift] =
        [scale, wide(2)? - wide(3)? * scale].map(|values| by_channel(x, values.cast(x.dtype())));
    Ok(x * scale + shift)
}

/// Before operator set 21, the weight and the bias are those of each group.
fn group_norm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input(0)?;
    let groups = normalize(grouped(x, args.get("num_groups")?)?, &[2, 3], true, epsilon(args)?);
    let weighted = if args.input(1)?.size() == length(x, 1) { groups.reshape(&x.shape()) } else { groups };
    Ok(by_channels(args, weighted)?.reshape(&x.shape()))
}

fn last_axes(args: &Args<'_, '_>) -> Result<Vec<usize>> {
    let rank = args.input(0)?.rank();
    Ok((args.axis("axis", -1, rank)?..rank).collect())
}

fn layer_norm<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    let (x, axes, epsilon) = (args.input(0)?, last_axes(args)?, epsilon(args)?);
    let weighted = normalize(x, &axes, true, epsilon) * args.input(1)?;
    let result = args.optional_input(2).map_or(weighted, |bias| weighted + bias);
    let statistics = (args.result_count > 1).then(|| statistics(x.cast(DType::F32), &axes, epsilon));
    Ok([result].into_iter().chain(statistics.into_iter().flatten()).collect())
}

/// A row of zeros stays one.
fn lp_normalize<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input(0)?;
    let axis = args.axis("axis", -1, x.rank())?;
    match args.or::<i64>("p", 2)? {
        1 => Ok(x / abs(x).reduce(Reduction::Sum, &[axis]).max(f64::from(f32::MIN_POSITIVE))),
        2 => Ok(unit_length(x, axis, f32::MIN_POSITIVE.into())),
        _ => Err(args.malformed()),
    }
}
