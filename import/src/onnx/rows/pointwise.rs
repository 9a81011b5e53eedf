//! Operators on each element.

use graph::Function::*;

use crate::node::prelude::*;

pub(super) const ARITHMETIC: &[Row] = &[
    row("Add", |a| binary(a, BinaryOp::Add)),
    row("Sub", |a| binary(a, BinaryOp::Sub)),
    row("Mul", |a| binary(a, BinaryOp::Mul)),
    row("Div", divide),
    row("Mod", |a| binary(a, if a.or("fmod", false)? { BinaryOp::Fmod } else { BinaryOp::Remainder })),
    row("Pow", pow),
    row("Min", |a| fold(a, BinaryOp::Min)),
    row("Max", |a| fold(a, BinaryOp::Max)),
    row("Sum", |a| fold(a, BinaryOp::Add)),
    row("Mean", |a| Ok(scaled(fold(a, BinaryOp::Add)?, 1.0 / a.inputs()?.len() as f64))),
];

pub(super) const FUNCTIONS: &[Row] = &[
    row("Abs", magnitude),
    row("Neg", |a| Ok(-a.input(0)?)),
    row("Sign", |a| a.input(0).map(sign)),
    row("Floor", |a| map(a, Floor)),
    row("Ceil", |a| map(a, Ceil)),
    row("Round", |a| map(a, Round)),
    row("Reciprocal", |a| map(a, Reciprocal)),
    row("Sqrt", |a| map(a, Sqrt)),
    row("Exp", |a| map(a, Exp)),
    row("Expm1", |a| map(a, Expm1)),
    row("Log", |a| map(a, Log)),
    row("Log1p", |a| map(a, Log1p)),
    row("Sin", |a| map(a, Sin)),
    row("Cos", |a| map(a, Cos)),
    row("Tan", |a| map(a, Tan)),
    row("Asin", |a| map(a, Asin)),
    row("Acos", |a| map(a, Acos)),
    row("Atan", |a| map(a, Atan)),
    row("Sinh", |a| map(a, Sinh)),
    row("Cosh", |a| map(a, Cosh)),
    row("Asinh", |a| map(a, Asinh)),
    row("Acosh", |a| map(a, Acosh)),
    row("Atanh", |a| map(a, Atanh)),
    row("Erf", |a| map(a, Erf)),
];

pub(super) const ACTIVATIONS: &[Row] = &[
    row("Relu", |a| Ok(between(a.input(0)?, 0.0, f64::INFINITY))),
    row("Clip", clip),
    row("Sigmoid", |a| map(a, Sigmoid)),
    row("Tanh", |a| map(a, Tanh)),
    row("LeakyRelu", |a| map(a, LeakyRelu { slope: a.or("alpha", 0.01)? })),
    row("PRelu", |a| Ok(prelu(a.input(0)?, a.input(1)?))),
    row("ThresholdedRelu", |a| Ok(a.input(0)?.compare(Gt, a.or("alpha", 1.0)?).select(a.input(0)?, 0.0))),
    row("Elu", |a| map(a, Elu { alpha: a.or("alpha", 1.0)?, scale: 1.0, input_scale: 1.0 })),
    row("Selu", |a| {
        let (alpha, scale) = (a.or("alpha", 1.673_263_192_176_819)?, a.or("gamma", 1.050_701_022_148_132)?);
        map(a, Elu { alpha, scale, input_scale: 1.0 })
    }),
    row("Celu", |a| {
        a.or("alpha", 1.0).and_then(|alpha| map(a, Elu { alpha, scale: 1.0, input_scale: 1.0 / alpha }))
    }),
    row("Gelu", |a| map(a, if a.or("approximate", String::new())? == "tanh" { GeluTanh } else { Gelu })),
    row("HardSigmoid", hard_sigmoid),
    row("HardSwish", |a| map(a, Hardswish)),
    row("Swish", |a| match a.or("alpha", 1.0)? {
        1.0 => map(a, Silu),
        alpha => a.input(0).map(|x| x * (x * alpha).map(Sigmoid)),
    }),
    row("Mish", |a| map(a, Mish)),
    row("Softplus", |a| map(a, Softplus { beta: 1.0, threshold: 20.0 })),
    row("Softsign", |a| a.input(0).map(|x| x / (abs(x) + 1.0))),
    row("Shrink", |a| {
        let x = a.input(0)?;
        Ok(abs(x).compare(Gt, a.or("lambd", 0.5)?).select(x - sign(x) * a.or("bias", 0.0)?, 0.0))
    }),
    several("Dropout", dropout),
];

pub(super) const LOGIC: &[Row] = &[
    row("Equal", |a| compare(a, Eq)),
    row("Less", |a| compare(a, Lt)),
    row("LessOrEqual", |a| compare(a, Le)),
    row("Greater", |a| compare(a, Gt)),
    row("GreaterOrEqual", |a| compare(a, Ge)),
    row("IsNaN", |a| a.input(0).map(is_nan)),
    row("IsInf", is_infinite),
    row("Not", |a| Ok(!a.input(0)?)),
    row("And", |a| binary(a, BinaryOp::And)),
    row("Or", |a| binary(a, BinaryOp::Or)),
    row("Xor", |a| binary(a, BinaryOp::Xor)),
    row("BitwiseNot", |a| Ok(!a.input(0)?)),
    row("BitwiseAnd", |a| binary(a, BinaryOp::And)),
    row("BitwiseOr", |a| binary(a, BinaryOp::Or)),
    row("BitwiseXor", |a| binary(a, BinaryOp::Xor)),
    row("BitShift", |a| match &*a.get::<String>("direction")? {
        "LEFT" => binary(a, BinaryOp::ShiftLeft),
        "RIGHT" => binary(a, BinaryOp::ShiftRight),
        _ => Err(a.malformed()),
    }),
    row("Where", choose),
];

fn clip<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, bounds) = (args.input(0)?, [1, 2].map(|position| args.optional_input(position)));
    if bounds.iter().flatten().all(|&bound| args.known.contains(bound)) {
        return Ok(between(x, args.or((1, "min"), f64::NEG_INFINITY)?, args.or((2, "max"), f64::INFINITY)?));
    }
    let raised = bounds[0].map_or(x, |min| x.max(min));
    Ok(bounds[1].map_or(raised, |max| raised.min(max)))
}

fn hard_sigmoid<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (slope, offset) = (args.or("alpha", 0.2)?, args.or("beta", 0.5)?);
    if slope as f32 == 1.0 / 6.0 && offset == 0.5 {
        return map(args, Hardsigmoid);
    }
    Ok(between(args.input(0)? * slope + offset, 0.0, 1.0))
}

fn dropout<'b>(args: &Args<'_, 'b>) -> Result<Vec<Val<'b>>> {
    args.ignore(&["seed"]);
    if args.or(2, false)? & (args.or((1, "ratio"), 0.5)? > 0.0) {
        return Err(refusals::training(args.builder));
    }
    let x = args.input(0)?;
    let mask_type = if args.version < 10 { x.dtype() } else { DType::Bool };
    Ok(vec![x, args.builder.scalar(mask_type, 1.0).broadcast_to(&x.shape())])
}

fn is_infinite<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let x = args.input(0)?;
    Ok(match (args.or("detect_negative", true)?, args.or("detect_positive", true)?) {
        (true, true) => abs(x).compare(Eq, f64::INFINITY),
        (true, false) => x.compare(Eq, f64::NEG_INFINITY),
        (false, true) => x.compare(Eq, f64::INFINITY),
        (false, false) => args.builder.scalar(DType::Bool, 0.0).broadcast_to(&x.shape()),
    })
}
