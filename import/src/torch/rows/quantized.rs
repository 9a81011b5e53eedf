//! The operators of a model that arrives quantized. A quantize and dequantize pair becomes one `FakeQuant`.

use std::sync::Arc;

use graph::Grid;

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("quantized_decomposed::quantize_per_tensor quantized_decomposed::quantize_per_channel", quantize),
    row(
        "quantized_decomposed::dequantize_per_tensor quantized_decomposed::dequantize_per_channel",
        dequantize,
    ),
    row(
        "fake_quantize_per_tensor_affine fake_quantize_per_channel_affine \
         fake_quantize_per_tensor_affine_cachemask fake_quantize_per_channel_affine_cachemask",
        |a| Ok(a.input()?.apply(Op::FakeQuant(grid(a)?))),
    ),
];

fn grid(args: &Args<'_, '_>) -> Result<Grid> {
    let numbers = |names: &[&str]| match args.either(names) {
        name if args.is_tensor(name) => args.get::<Tensor>(name).map(|all| all.values().collect_vec()),
        name => args.or(name, Vec::new()),
    };
    let scales = numbers(&["scale", "scales"])?.into_iter().map(|scale| scale as f32).collect_vec();
    let zero_points = numbers(&["zero_point", "zero_points"])?;
    if zero_points.iter().any(|zero| zero.fract() != 0.0) {
        return Err(args
            .refuse("has a fractional zero point")
            .limit("TOSA's zero points are integers")
            .help("round the zero points before exporting"));
    }
    Ok(Grid {
        axis: args.has("axis").then(|| args.axis("axis", 0, args.input()?.rank())).transpose()?,
        zero_points: zero_points.iter().map(|&zero| zero as i64).pad_using(scales.len(), |_| 0).collect(),
        scales,
        min: args.get("quant_min")?,
        max: args.get("quant_max")?,
    })
}

/// The grid's scales and zero points, laid out to broadcast over `x`.
fn parameters<'b>(args: &Args<'_, 'b>, grid: &Grid, x: Val<'b>) -> Result<[Val<'b>; 2]> {
    let shape = grid.axis.map_or(Vec::new(), |axis| along(axis, grid.scales.len(), x.rank()));
    args.require(grid.scales.len() == product(&shape) && grid.zero_points.len() == grid.scales.len())?;
    let scales = args.table(DType::F32, &shape, |at| grid.scales[at].into())?;
    Ok([scales, args.table(DType::I32, &shape, |at| grid.zero_points[at] as f64)?])
}

/// The codes are computed from the rounded value, which `dequantize` finds again behind them.
fn quantize<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let (x, grid) = (args.cast("input", DType::F32)?, grid(args)?);
    let [scales, zero_points] = parameters(args, &grid, x)?;
    let steps = (x.apply(Op::FakeQuant(grid)) / scales).map(Function::Round);
    Ok((steps.cast(DType::I32) + zero_points).cast(args.result_dtype()))
}

/// The value that `quantize` made these codes from, if it did so with the same scales and zero points.
fn rounded<'b>(codes: Val<'b>, grid: &Grid) -> Option<Val<'b>> {
    let steps = std::iter::successors(Some(codes), |step| step.operands().first().copied());
    let is_alike = |other: &Grid| {
        (other.axis, &other.scales, &other.zero_points) == (grid.axis, &grid.scales, &grid.zero_points)
    };
    let mut own_steps = steps.take_while(|step| Arc::ptr_eq(&step.origin(), &codes.origin()));
    own_steps.find(|step| matches!(step.op(), Op::FakeQuant(other) if is_alike(&other)))
}

fn dequantize<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    args.ignore(&["out_dtype"]);
    let (codes, mut grid) = (args.input()?, grid(args)?);
    if let Some(rounded) = rounded(codes, &grid) {
        return Ok(rounded);
    }
    let [scales, zero_points] = parameters(args, &grid, codes)?;
    let stored = codes.as_constant();
    let values = match stored.as_ref().and_then(Tensor::as_ints) {
        Some(stored) => {
            // PyTorch does not hold stored codes to the range that it is told.
            (grid.min, grid.max) =
                stored.iter().fold((grid.min, grid.max), |(min, max), &code| (min.min(code), max.max(code)));
            let run =
                grid.axis.and_then(|axis| codes.shape().get(axis + 1..).map(product)).unwrap_or(stored.len());
            let channels = grid.scales.iter().zip(&grid.zero_points).cycle();
            let mut values = Vec::with_capacity(stored.len());
            for (run, (&scale, &zero)) in stored.chunks(run.max(1)).zip(channels) {
                values.extend(run.iter().map(|code| code.saturating_sub(zero) as f32 * scale));
            }
            args.builder.constant(Tensor::floats(&codes.shape(), values))
        }
        None => (codes.cast(DType::I32) - zero_points).cast(DType::F32) * scales,
    };
    Ok(values.apply(Op::FakeQuant(grid)))
}
