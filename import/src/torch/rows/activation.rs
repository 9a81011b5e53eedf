//! Activations, clamps and dropout.

use graph::Function::*;

use super::function::map;
use super::prelude::*;

const SELU: Function =
    Elu { alpha: 1.673_263_242_354_377_2, scale: 1.050_700_987_355_480_5, input_scale: 1.0 };

pub(super) const ROWS: &[Row] = &[
    row("relu", |a| Ok(between(a.operand("self")?, 0.0, f64::INFINITY))),
    row("relu6", |a| Ok(between(a.operand("self")?, 0.0, 6.0))),
    row("hardtanh", |a| Ok(between(a.operand("self")?, a.or("min_val", -1.0)?, a.or("max_val", 1.0)?))),
    row("clamp clip clamp_min clamp_max", clamp),
    row("sigmoid special_expit", |a| map(a, Sigmoid)),
    row("tanh", |a| map(a, Tanh)),
    row("log_sigmoid log_sigmoid_forward", |a| map(a, LogSigmoid)),
    row("silu", |a| map(a, Silu)),
    row("mish", |a| map(a, Mish)),
    row("gelu", |a| map(a, if a.or("approximate", String::new())? == "tanh" { GeluTanh } else { Gelu })),
    row("hardswish", |a| map(a, Hardswish)),
    row("hardsigmoid", |a| map(a, Hardsigmoid)),
    row("hardshrink", |a| map(a, Hardshrink { lambda: a.or("lambd", 0.5)? })),
    row("softshrink", softshrink),
    row("threshold", threshold),
    row("leaky_relu", |a| map(a, LeakyRelu { slope: a.or("negative_slope", 0.01)? })),
    row("rrelu rrelu_with_noise rrelu_with_noise_functional", rrelu),
    row("prelu", channel_slopes),
    row("softplus", |a| map(a, Softplus { beta: a.or("beta", 1.0)?, threshold: a.or("threshold", 20.0)? })),
    row("elu", elu),
    row("selu", |a| map(a, SELU)),
    row("celu", |a| {
        a.or("alpha", 1.0).and_then(|alpha| map(a, Elu { alpha, scale: 1.0, input_scale: 1.0 / alpha }))
    }),
    row("glu", glu),
    row("dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout).view(),
    several("native_dropout", |a| {
        dropout(a).map(|x| vec![x, a.builder.scalar(DType::Bool, 1.0).broadcast_to(&x.shape())])
    }),
];

fn clamp<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.operand("self")?;
    if !args.is_tensor("min") && !args.is_tensor("max") {
        return Ok(between(x, args.or("min", f64::NEG_INFINITY)?, args.or("max", f64::INFINITY)?));
    }
    let raised = args.optional_operand("min")?.map_or(x, |min| apply(BinaryOp::Max, x, min));
    Ok(args.optional_operand("max")?.map_or(raised, |max| apply(BinaryOp::Min, raised, max)))
}

fn softshrink<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, lambda) = (args.operand("self")?, args.or("lambd", 0.5)?);
    Ok(x - between(x, -lambda, lambda))
}

fn threshold<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.operand("self")?;
    Ok(x.compare(Le, args.operand("threshold")?).select(args.operand("value")?, x))
}

fn rrelu<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    if args.or("training", false)? {
        return Err(refusals::training(args.builder));
    }
    args.ignore(&["noise"]);
    map(args, LeakyRelu { slope: f64::midpoint(args.or("lower", 1.0 / 8.0)?, args.or("upper", 1.0 / 3.0)?) })
}

fn channel_slopes<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, slopes) = (args.operand("self")?, args.operand("weight")?);
    let is_shared = slopes.as_constant().is_some_and(|slopes| slopes.uniform().is_some());
    Ok(prelu(x, if is_shared { slopes } else { by_channel(x, slopes) }))
}

fn elu<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (alpha, scale) = (args.or("alpha", 1.0)?, args.or("scale", 1.0)?);
    map(args, Elu { alpha, scale, input_scale: args.or("input_scale", 1.0)? })
}

fn glu<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.operand("self")?;
    let axis = args.axis("dim", -1, x.rank())?;
    let half = length(x, axis) / 2;
    Ok(x.slice(axis, Span::new(0, half)) * x.slice(axis, Span::new(half, half)).map(Sigmoid))
}

fn dropout<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let drops = args.get::<f64>("p")? > 0.0;
    if args.or("train", true)? && drops { Err(refusals::training(args.builder)) } else { args.input() }
}
