//! The operators of a model that arrives quantized. A quantize and dequantize pair pins its value's scale.

use std::ops::RangeInclusive;

use graph::Grid;

use super::convolution::convolve;
use crate::node::prelude::*;
use crate::onnx::tensors::element;

/// The attribute in which the walk gives the least and the greatest code, where their core type holds more.
pub(in crate::onnx) const CODE_RANGE: &str = "range of codes";

pub(super) const ROWS: &[Row] = &[
    row("QuantizeLinear", quantize_linear),
    row("DequantizeLinear", dequantize_linear),
    row("QLinearConv", |a| {
        let (x, weight) = (real(a, 0, 1)?, real(a, 3, 0)?);
        let bias_scales = a.input(1)?.reshape(&[]) * a.input(4)?;
        let bias = a.optional_input(8).map(|bias| bias.cast(DType::F32) * bias_scales);
        requantized(a, convolve(a, x, weight, bias)?)
    }),
    row("QLinearMatMul", |a| {
        let (x, y) = (
            real(a, 0, a.input(0)?.rank().saturating_sub(2))?,
            real(a, 3, a.input(3)?.rank().saturating_sub(1))?,
        );
        requantized(a, matmul(x, y))
    }),
];

/// From the scales at `position` and the zero points after them. `axis` counts only if there are several.
fn grid(args: &Args<'_, '_>, position: usize, axis: usize, codes: RangeInclusive<i64>) -> Result<Grid> {
    let scales = args.get::<Vec<f64>>(position)?.into_iter().map(|scale| scale as f32).collect_vec();
    let zero_points = args.or(position + 1, vec![0; scales.len()])?;
    Ok(Grid {
        axis: (scales.len() != 1).then_some(axis),
        scales,
        zero_points,
        min: *codes.start(),
        max: *codes.end(),
    })
}

fn codes_of(args: &Args<'_, '_>, dtype: DType) -> Result<RangeInclusive<i64>> {
    match args.optional::<Vec<i64>>(CODE_RANGE)?.as_deref() {
        Some(&[min, max]) => Ok(min..=max),
        _ => dtype.range().ok_or_else(|| args.malformed()),
    }
}

/// The real values of the codes at `position`, whose scales and zero points follow them.
fn real<'b>(args: &Args<'_, 'b>, position: usize, axis: usize) -> Result<Val<'b>> {
    let codes = args.input(position)?;
    dequantize(codes, grid(args, position + 1, axis, codes_of(args, codes.dtype())?)?)
}

fn requantized<'b>(args: &Args<'_, 'b>, x: Val<'b>) -> Result<Val<'b>> {
    let dtype = args.input(7)?.dtype();
    args.require(args.input(6)?.size() == 1)?;
    quantize(x, grid(args, 6, 0, codes_of(args, dtype)?)?, dtype)
}

/// The axis of the scales and, if they are given by blocks, the scale and the zero point of each element.
fn layout<'b>(args: &Args<'_, 'b>, x: Val<'b>) -> Result<(usize, Option<[Val<'b>; 2]>)> {
    let (scales, axis, block) = (args.input(1)?, args.or("axis", 1)?, args.or::<usize>("block_size", 0)?);
    if scales.size() == 1 {
        return Ok((0, None));
    }
    let axis = args.wrap(axis, x.rank())?;
    let Some(block) = Some(block).filter(|&block| block > 0) else { return Ok((axis, None)) };
    args.require(length(scales, axis) == length(x, axis).div_ceil(block))?;
    let places = (0..table_size(args.builder, &[length(x, axis)])?).map(|at| at / block).collect_vec();
    let zero_points = args.optional_input(2).unwrap_or_else(|| filled(scales, &scales.shape(), 0.0));
    Ok((axis, Some([scales, zero_points].map(|blocks| take(blocks.cast(DType::F32), axis, &places)))))
}

fn quantize_linear<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["saturate", "precision"]);
    let x = args.input(0)?.cast(DType::F32);
    let stated = Some(args.or("output_dtype", 0)?).filter(|&number| number != 0).map(element).transpose();
    let stated = stated.map_err(|kind| refusals::element_type(args.builder, kind))?;
    let dtype = args.optional_input(2).map(Val::dtype).or(stated.map(|it| it.dtype())).unwrap_or(DType::U8);
    let codes = codes_of(args, dtype)?;
    let codes = stated.and_then(|it| it.range()).unwrap_or(codes);
    match layout(args, x)? {
        (axis, None) => quantize(x, grid(args, 1, axis, codes)?, dtype),
        (_, Some([scales, zero_points])) => {
            let steps = (x / scales).map(Function::Round) + zero_points;
            Ok(between(steps, *codes.start() as f64, *codes.end() as f64).cast(dtype))
        }
    }
}

fn dequantize_linear<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let codes = args.input(0)?;
    let values = match layout(args, codes)? {
        (axis, None) => real(args, 0, axis)?,
        (_, Some([scales, zero_points])) => {
            args.ignore(&[CODE_RANGE]);
            (codes.cast(DType::F32) - zero_points) * scales
        }
    };
    Ok(values.cast(match args.or("output_dtype", 0)? {
        0 => args.input(1)?.dtype(),
        number => super::creation::dtype(args, number)?,
    }))
}
