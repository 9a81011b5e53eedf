//! The operators of a model that arrives quantized.

use graph::Grid;

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("quantized_decomposed::quantize_per_tensor quantized_decomposed::quantize_per_channel", |a| {
        quantize(a.cast("input", DType::F32)?, grid(a)?, a.result_dtype())
    }),
    row("quantized_decomposed::dequantize_per_tensor quantized_decomposed::dequantize_per_channel", |a| {
        a.ignore(&["out_dtype"]);
        dequantize(a.input()?, grid(a)?)
    }),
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
