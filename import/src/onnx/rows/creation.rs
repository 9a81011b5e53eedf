//! Constants, shapes and casts.

use crate::node::prelude::*;
use crate::onnx::tensors::element;

pub(super) const ROWS: &[Row] = &[
    row("Constant", constant),
    row("ConstantOfShape", |a| {
        let value = a.builder.constant(a.or("value", Tensor::full(DType::F32, &[], 0.0))?);
        Ok(value.reshape(&[]).broadcast_to(&a.get::<Vec<usize>>(0)?))
    }),
    row("Range", |a| {
        a.ignore(&["stash_type"]);
        range(a)
    }),
    row("EyeLike", |a| {
        let x = a.input(0)?;
        let matrix = x.shape().try_into().map_err(|_| a.malformed())?;
        let dtype = a.optional("dtype")?.map_or(Ok(x.dtype()), |number| dtype(a, number))?;
        Ok(band(a.builder, matrix, Eq, a.or("k", 0)?)?.cast(dtype))
    }),
    row("Shape", |a| {
        stepped(a, lengths(a, &a.input(0)?.shape())?, 0, [a.or("start", 0)?, a.or("end", i64::MAX)?, 1])
    }),
    row("Size", |a| Ok(lengths(a, &[a.input(0)?.size()])?.reshape(&[]))),
    row("Cast", |a| cast(a, dtype(a, a.get("to")?)?)),
    row("CastLike", |a| cast(a, a.input(1)?.dtype())),
];

fn constant<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let forms = ["value", "value_float", "value_floats", "value_int", "value_ints"];
    let tensor = forms.into_iter().find_map(|name| args.optional(name).transpose()).transpose()?;
    Ok(args.builder.constant(tensor.ok_or_else(|| refusals::element_type(args.builder, "string or sparse"))?))
}

pub(super) fn dtype(args: &Args<'_, '_>, number: i64) -> Result<DType> {
    match element(number) {
        Ok(element) if element.is_only_for_codes() => {
            Err(refusals::element_type(args.builder, &element.to_string()))
        }
        Ok(element) => Ok(element.dtype()),
        Err(kind) => Err(refusals::element_type(args.builder, kind)),
    }
}

fn cast<'b>(args: &Args<'_, 'b>, dtype: DType) -> Result<Val<'b>> {
    // These concern the 8-bit floats alone.
    args.ignore(&["saturate", "round_mode"]);
    Ok(args.input(0)?.cast(dtype))
}
