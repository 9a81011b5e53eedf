//! Looking an operator up in the type table.

use super::{Checked, Layer, Operands, Violation, signature};
use crate::type_table::{self, ANY, Need};
use crate::{DType, Feature, Op, OpKind, Rounding, Target};

/// Gives what the types and the attributes need of a target.
pub(super) fn check(op: &Op, operands: Operands<'_>, output: DType, target: Target) -> Checked<Need> {
    let (input, weight) = signature::table_types(op, operands);
    let input = input.unwrap_or(output);
    let accumulator = match op {
        Op::AvgPool2d { acc_type, .. }
        | Op::Conv2d { acc_type, .. }
        | Op::Conv3d { acc_type, .. }
        | Op::DepthwiseConv2d { acc_type, .. }
        | Op::TransposeConv2d { acc_type, .. } => Some(*acc_type),
        _ => None,
    };
    let row = type_table::rows(op.kind()).find(|row| {
        (row.input, row.weight, row.accumulator, row.output) == (input, weight, accumulator, output)
    });
    let form = || {
        let weight = weight.map(|dtype| format!(" by {dtype} weights")).unwrap_or_default();
        let accumulator = accumulator.map(|dtype| format!(", summed in {dtype},")).unwrap_or_default();
        let output = if input == output { String::new() } else { format!(" to {output}") };
        format!("{input}{weight}{output}{accumulator}")
    };
    let rounding = match op {
        Op::Rescale { rounding: Rounding::Double, .. } => ANY.with(Feature::DoubleRound),
        Op::Rescale { rounding: Rounding::Inexact, .. } => ANY.with(Feature::InexactRound),
        _ => ANY,
    };
    let types = offered(row.map(|row| row.need), target, form)?;
    Ok(types.union(offered(Some(rounding), target, || "its rounding mode".to_owned())?))
}

/// What a tensor needs for being one that `kind` passes on: IDENTITY for an input, VARIABLE_READ for a variable.
pub(super) fn check_held(kind: OpKind, dtype: DType, target: Target) -> Checked<Need> {
    let row = type_table::rows(kind).find(|row| row.input == dtype);
    offered(row.map(|row| row.need), target, || dtype.to_string())
}

pub(super) fn offered(need: Option<Need>, target: Target, form: impl Fn() -> String) -> Checked<Need> {
    let need =
        need.ok_or_else(|| Violation::new(Layer::Type, format!("{} is in no profile or extension", form())))?;
    match target.lacks(need) {
        Some(feature) => {
            Err(Violation::new(Layer::Type, format!("{} needs +{feature}, which {target} lacks", form())))
        }
        None => Ok(need),
    }
}
