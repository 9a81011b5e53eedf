//! Tensors made from nothing but sizes and numbers.

use std::f64::consts::TAU;

use graph::Comparison;

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("zeros zeros_like new_zeros zero", |a| uniform(a, 0.0)),
    row("ones ones_like new_ones", |a| uniform(a, 1.0)),
    row("empty empty_like new_empty empty_strided new_empty_strided empty_permuted", |a| uniform(a, 0.0)),
    row("full full_like new_full fill", full),
    row("scalar_tensor", |a| a.cast("s", a.result_dtype())),
    row("arange", arange),
    row("linspace", |a| linspace(a, a.result_dtype())),
    row("logspace", logspace),
    row("eye", eye),
    row("tril_indices", |a| triangle_indices(a, Le)),
    row("triu_indices", |a| triangle_indices(a, Ge)),
    row("hann_window", |a| window(a, |at| 0.5 - 0.5 * libm::cos(TAU * at))),
    row("hamming_window", hamming_window),
    row("blackman_window", |a| {
        window(a, |at| 0.42 - 0.5 * libm::cos(TAU * at) + 0.08 * libm::cos(2.0 * TAU * at))
    }),
    row("kaiser_window", kaiser_window),
    row("bartlett_window", |a| window(a, |at| 1.0 - (2.0 * at - 1.0).abs())),
];

/// The arguments that only give the result its shape and its layout.
const TEMPLATE: &[&str] = &["self", "size", "stride", "physical_layout"];

fn uniform<'b>(args: &Args<'_, 'b>, value: f64) -> Result<Val<'b>> {
    args.ignore(TEMPLATE);
    args.full(value)
}

fn full<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(TEMPLATE);
    Ok(args.cast(args.either(&["fill_value", "value"]), args.result_dtype())?.broadcast_to(&args.shape()?))
}

fn arange<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["end"]);
    let (dtype, shape, step) = (args.result_dtype(), args.shape()?, bound(args, "step", 1.0)?);
    if args.is_computed("start") {
        return Ok(args.cast("start", dtype)? + args.table(dtype, &shape, |at| at as f64 * step)?);
    }
    let start = bound(args, "start", 0.0)?;
    args.table(dtype, &shape, |at| start + at as f64 * step)
}

/// A number that places a range, which PyTorch truncates first if the result holds integers.
fn bound(args: &Args<'_, '_>, name: &str, default: f64) -> Result<f64> {
    args.or(name, default).map(|bound| if args.result_dtype().is_integer() { bound.trunc() } else { bound })
}

/// With PyTorch's roundings, which decide the indices that are made by truncating the result.
fn linspace<'b>(args: &Args<'_, 'b>, dtype: DType) -> Result<Val<'b>> {
    let steps: usize = args.get("steps")?;
    let last = steps.max(2) - 1;
    if args.is_computed("start") || args.is_computed("end") {
        let [start, end] = [args.operand("start")?, args.operand("end")?].map(|end| end.cast(DType::F32));
        let shares = args.table(DType::F32, &[steps], |at| at as f64 / last as f64)?;
        return Ok((start + (end - start) * shares).cast(dtype));
    }
    let rounded = |x: f64| if dtype.is_float() { f64::from(x as f32) } else { x };
    let [start, end] = [bound(args, "start", 0.0)?, bound(args, "end", 0.0)?].map(rounded);
    let step = rounded(rounded(end - start) / last as f64);
    args.table(dtype, &[steps], |at| {
        if at < (steps / 2).max(1) {
            step.mul_add(at as f64, start)
        } else {
            step.mul_add(at as f64 - last as f64, end)
        }
    })
}

fn logspace<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let exponents = linspace(args, DType::F32)?;
    Ok(filled(exponents, &[], args.or("base", 10.0)?)
        .binary(BinaryOp::Pow, exponents)
        .cast(args.result_dtype()))
}

fn eye<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let rows = args.get("n")?;
    Ok(band(args.builder, [rows, args.or("m", rows)?], Eq, 0)?.cast(args.result_dtype()))
}

fn triangle_indices<'b>(args: &Args<'_, 'b>, kept: Comparison) -> Result<Val<'b>> {
    let (rows, columns, offset) = (args.get("row")?, args.get("col")?, args.or("offset", 0)?);
    let all = (0..args.table_size(&[rows, columns])?)
        .map(|at| [at / columns, at % columns].map(|index| index as i64));
    let places = all.filter(|[row, column]| kept.holds(column - row, offset)).collect_vec();
    Ok(args
        .ints(&[2, places.len()], |at| places[at % places.len()][at / places.len()])?
        .cast(args.result_dtype()))
}

/// `shape` gives the window's height from 0 to 1 along it.
fn window<'b>(args: &Args<'_, 'b>, shape: impl Fn(f64) -> f64) -> Result<Val<'b>> {
    let length: usize = args.get("window_length")?;
    let period = length as f64 - f64::from(!args.or("periodic", true)?);
    args.table(args.result_dtype(), &[length], |at| if length == 1 { 1.0 } else { shape(at as f64 / period) })
}

fn hamming_window<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (alpha, beta) = (args.or("alpha", 0.54)?, args.or("beta", 0.46)?);
    window(args, |at| alpha - beta * libm::cos(TAU * at))
}

fn kaiser_window<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let beta = args.or("beta", 12.0)?;
    let peak = bessel_i0(beta);
    window(args, |at| bessel_i0(2.0 * beta * (at * (1.0 - at)).sqrt()) / peak)
}

/// By its power series, with terms enough for every result that a float32 holds.
fn bessel_i0(x: f64) -> f64 {
    (1..128).rev().fold(1.0, |tail, k| 1.0 + tail * x * x / f64::from(4 * k * k))
}
