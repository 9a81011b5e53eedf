//! Batch, layer, group, instance and RMS norm.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row(
        "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training \
         _native_batch_norm_legit_functional _batch_norm_no_update",
        |a| channel_norm(a, "training", &[0]),
    ),
    row("instance_norm", |a| channel_norm(a, "use_input_stats", &[])),
    several("layer_norm native_layer_norm", layer_norm),
    several("group_norm native_group_norm", group_norm),
    row("rms_norm", rms_norm),
    row("_weight_norm _weight_norm_interface", weight_norm),
];

/// Applies the arguments `weight` and `bias`, which `lay_out` makes broadcast.
fn affine<'b>(args: &Args<'_, 'b>, x: Val<'b>, lay_out: impl Fn(Val<'b>) -> Val<'b>) -> Result<Val<'b>> {
    let weighted = args.optional_operand("weight")?.map_or(x, |weight| x * lay_out(weight));
    Ok(args.optional_operand("bias")?.map_or(weighted, |bias| weighted + lay_out(bias)))
}

fn per_channel<'b>(x: Val<'b>) -> impl Fn(Val<'b>) -> Val<'b> {
    move |values| by_channel(x, values)
}

/// Normalizes each channel by the running statistics or, if the argument `own` says so, by those of the input's
/// spatial axes and of `batch`.
fn channel_norm<'b>(args: &Args<'_, 'b>, own: &str, batch: &[usize]) -> Result<Val<'b>> {
    args.ignore(&["momentum", "cudnn_enabled"]);
    let (x, epsilon) = (args.input()?, args.get("eps")?);
    if args.or(own, false)? {
        // A module that has running statistics uses them, once it is in evaluation mode.
        let sources = std::iter::successors(args.optional("running_mean")?, |step: &Val<'b>| {
            step.operands().first().copied()
        });
        if sources.last().is_some_and(|source| source.origin().layer.ends_with("running_mean")) {
            return Err(refusals::training(args.builder));
        }
        args.spoil(&["running_mean", "running_var"]);
        let axes = batch.iter().copied().chain(2..x.rank()).collect_vec();
        return affine(args, normalize(x.cast(args.dtype()), &axes, true, epsilon), per_channel(x));
    }
    let wide = |name| args.has(name).then(|| args.wide(name)).transpose();
    let inverse_deviation = (args.wide("running_var")? + epsilon).map(Function::Rsqrt);
    let scale = wide("weight")?.map_or(inverse_deviation, |weight| weight * inverse_deviation);
    let centre = args.wide("running_mean")? * scale;
    let shift = wide("bias")?.map_or_else(|| -centre, |bias| bias - centre);
    let [scale, shift] = [scale, shift].map(|values| per_channel(x)(values.cast(x.dtype())));
    Ok(x * scale + shift)
}

/// `normalized` and, for the `native_` forms, the mean and the reciprocal deviation of `x` over `axes`.
fn with_statistics<'b>(
    args: &Args<'_, 'b>,
    normalized: Val<'b>,
    x: Val<'b>,
    axes: &[usize],
    epsilon: f64,
) -> Result<Vec<Val<'b>>> {
    if args.result_count() == 1 {
        return Ok(vec![normalized]);
    }
    let (x, shape) = (x.cast(DType::F32), args.result_shape(1)?);
    let [mean, inverse_deviation] = statistics(x, axes, epsilon);
    Ok(vec![normalized, mean.reshape(&shape), inverse_deviation.reshape(&shape)])
}

fn last_axes(args: &Args<'_, '_>, x: Val<'_>) -> Result<Vec<usize>> {
    let count = args.get::<Vec<usize>>("normalized_shape")?.len();
    Ok((x.rank().saturating_sub(count)..x.rank()).collect())
}

fn layer_norm<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["cudnn_enable"]);
    let (x, epsilon) = (args.operand("input")?, args.or("eps", 1e-5)?);
    let axes = last_axes(args, x)?;
    with_statistics(
        args,
        affine(args, normalize(x, &axes, true, epsilon), |values| values)?,
        x,
        &axes,
        epsilon,
    )
}

fn group_norm<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["cudnn_enabled", "N", "C", "HxW"]);
    let (x, epsilon) = (args.operand("input")?, args.or("eps", 1e-5)?);
    let groups: usize = args.get(args.either(&["num_groups", "group"]))?;
    let grouped = grouped(x, groups)?;
    let normalized = normalize(grouped, &[2, 3], true, epsilon).reshape(&x.shape());
    with_statistics(args, affine(args, normalized, per_channel(x))?, grouped, &[2, 3], epsilon)
}

fn rms_norm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.operand("input")?;
    affine(args, normalize(x, &last_axes(args, x)?, false, args.or("eps", f32::EPSILON.into())?), |values| {
        values
    })
}

fn weight_norm<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (direction, kept) = (args.wide("v")?, args.or("dim", 0)?);
    // A `dim` of -1 means none.
    let kept = if kept == -1 { None } else { Some(args.wrap(kept, direction.rank())?) };
    let axes = (0..direction.rank()).filter(|&axis| Some(axis) != kept).collect_vec();
    Ok(direction * (args.wide("g")? * square(direction).reduce(Reduction::Sum, &axes).map(Function::Rsqrt)))
}
