//! Operators on each element.

use graph::Function::*;

use crate::node::prelude::*;

pub(super) const ARITHMETIC: &[Row] = &[
    row("ADD", |a| activated(a, binary(a, BinaryOp::Add)?)),
    row("SUB", |a| activated(a, binary(a, BinaryOp::Sub)?)),
    row("MUL", |a| activated(a, binary(a, BinaryOp::Mul)?)),
    row("DIV", |a| activated(a, divide(a)?)),
    row("FLOOR_DIV", |a| binary(a, BinaryOp::FloorDiv)),
    row("FLOOR_MOD", |a| binary(a, BinaryOp::Remainder)),
    row("POW", pow),
    row("ATAN2", |a| binary(a, BinaryOp::Atan2)),
    row("MAXIMUM", |a| binary(a, BinaryOp::Max)),
    row("MINIMUM", |a| binary(a, BinaryOp::Min)),
    row("SQUARED_DIFFERENCE", |a| binary(a, BinaryOp::Sub).map(square)),
    row("ADD_N", |a| fold(a, BinaryOp::Add)),
];

pub(super) const FUNCTIONS: &[Row] = &[
    row("ABS", magnitude),
    row("NEG", |a| Ok(-a.input(0)?)),
    row("SIGN", |a| a.input(0).map(sign)),
    row("FLOOR", |a| map(a, Floor)),
    row("CEIL", |a| map(a, Ceil)),
    row("ROUND", |a| map(a, Round)),
    row("SQUARE", |a| a.input(0).map(square)),
    row("SQRT", |a| map(a, Sqrt)),
    row("RSQRT", |a| map(a, Rsqrt)),
    row("EXP", |a| map(a, Exp)),
    row("LOG", |a| map(a, Log)),
    row("SIN", |a| map(a, Sin)),
    row("COS", |a| map(a, Cos)),
];

pub(super) const ACTIVATIONS: &[Row] = &[
    row("RELU", |a| map(a, Function::RELU)),
    row("RELU6", |a| map(a, Clamp { min: 0.0, max: 6.0 })),
    row("RELU_N1_TO_1", |a| map(a, Clamp { min: -1.0, max: 1.0 })),
    row("RELU_0_TO_1", |a| map(a, Clamp { min: 0.0, max: 1.0 })),
    row("LEAKY_RELU", |a| map(a, LeakyRelu { slope: a.or("alpha", 0.0)? })),
    row("PRELU", |a| Ok(prelu(a.input(0)?, a.input(1)?))),
    row("ELU", |a| map(a, Elu { alpha: 1.0, scale: 1.0, input_scale: 1.0 })),
    row("GELU", |a| map(a, if a.or("approximate", false)? { GeluTanh } else { Gelu })),
    row("HARD_SWISH", |a| map(a, Hardswish)),
    row("LOGISTIC", |a| map(a, Sigmoid)),
    row("TANH", |a| map(a, Tanh)),
    row("SOFTMAX", |a| Ok(last_softmax(scaled(a.input(0)?, a.or("beta", 0.0)?), false))),
    row("LOG_SOFTMAX", |a| Ok(last_softmax(a.input(0)?, true))),
];

pub(super) const LOGIC: &[Row] = &[
    row("EQUAL", |a| compare(a, Eq)),
    row("NOT_EQUAL", |a| compare(a, Ne)),
    row("LESS", |a| compare(a, Lt)),
    row("LESS_EQUAL", |a| compare(a, Le)),
    row("GREATER", |a| compare(a, Gt)),
    row("GREATER_EQUAL", |a| compare(a, Ge)),
    row("LOGICAL_NOT", |a| Ok(!a.input(0)?)),
    row("LOGICAL_AND", |a| binary(a, BinaryOp::And)),
    row("LOGICAL_OR", |a| binary(a, BinaryOp::Or)),
    row("SELECT", |a| {
        // A condition of one axis picks whole rows.
        let (condition, x) = (a.input(0)?, a.input(1)?);
        let shape = condition.shape().into_iter().pad_using(x.rank(), |_| 1).collect_vec();
        Ok(condition.reshape(&shape).select(x, a.input(2)?))
    }),
    row("SELECT_V2", choose),
];

pub(super) const CASTS: &[Row] = &[
    // The walk rounds each result to its grid.
    row("QUANTIZE", |a| a.input(0)),
    row("DEQUANTIZE", |a| {
        let x = a.input(0)?;
        a.require(x.dtype().is_float())?;
        // Weights that are only stored in fewer bits pin no scale.
        Ok(a.known.tensor(x).map_or(x, |weight| a.builder.constant(weight.cast(DType::F32))))
    }),
    row("CAST", cast),
];

/// The function that the option `fused_activation_function` names.
pub(super) fn fused_function(args: &Args<'_, '_>) -> Result<Option<Function>> {
    // These choose among TFLite's kernels, which compute the same function.
    args.ignore(&["pot_scale_int16", "quantized_bias_type", "asymmetric_quantize_inputs"]);
    Ok(Some(match args.or::<i64>("fused_activation_function", 0)? {
        0 => return Ok(None),
        1 => Function::RELU,
        2 => Clamp { min: -1.0, max: 1.0 },
        3 => Clamp { min: 0.0, max: 6.0 },
        4 => Tanh,
        other => {
            return Err(
                args.refuse(format!("has the fused activation {other}, which tosaic does not support"))
            );
        }
    }))
}

/// TFLite's kernels only clamp: they pass over a fused tanh, or refuse it.
pub(super) fn activated<'b>(args: &Args<'_, 'b>, x: Val<'b>) -> Result<Val<'b>> {
    match fused_function(args)? {
        None => Ok(x),
        Some(Clamp { min, max }) => Ok(between(x, min, max)),
        Some(_) => Err(args.refuse("has a fused tanh, which TFLite's own kernels do not apply")),
    }
}

fn last_softmax(x: Val<'_>, log: bool) -> Val<'_> {
    softmax(x, x.rank().saturating_sub(1), log)
}

fn cast<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["in_data_type", "out_type"]);
    match (args.input(0)?, &args.recorded) {
        (x, Some((ty, false))) if x.op().grid().is_none() => Ok(x.cast(ty.dtype)),
        _ => Err(args
            .refuse("casts the codes of a quantized tensor")
            .help("convert the model with this step in float")),
    }
}
