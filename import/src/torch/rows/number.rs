//! Python's arithmetic on numbers that `item` takes from tensors. That on sizes never reaches a row.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("item", item),
    row("_local_scalar_dense", item),
    row(
        "_operator::truediv _operator::floordiv _operator::mod _operator::add _operator::sub _operator::mul \
         _operator::neg _operator::eq _operator::ne _operator::lt _operator::le _operator::gt _operator::ge \
         _operator::pow torch::sym_max torch::sym_min torch::sym_float",
        python,
    ),
];

fn item<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    Ok(args.operand("self")?.reshape(&[]))
}

fn python<'b>(args: &Args<'_, 'b>) -> Result<Val<'b>> {
    let origin = args.builder.origin();
    let op = match origin.operator.trim_start_matches("_operator.").trim_start_matches("torch.sym_") {
        "float" => return args.operand("a"),
        "neg" => return Ok(-args.operand("a")?),
        "truediv" => BinaryOp::Div,
        "floordiv" => BinaryOp::FloorDiv,
        "mod" => BinaryOp::Remainder,
        name if let Ok(op) = name.parse() => op,
        comparison => {
            let [a, b] = args.common(["a", "b"])?;
            return Ok(a.compare(comparison.parse().map_err(|_| args.malformed())?, b));
        }
    };
    Ok(args.operand("a")?.binary(op, args.operand("b")?))
}
