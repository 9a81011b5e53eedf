//! Looking an operator up in the type table.

use super::{Checked, Layer, Operands, Violation, signature};
use crate::type_table::{self, Need};
use crate::{DType, Feature, Op, OpKind, Rounding, Target};

/// Gives what the types need of a target, and what the attributes need.
pub(super) fn check(op: &Op, operands: Operands<'_>, output: DType, target: Target) -> Checked<[Need; 2]> {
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
        Op::Rescale { rounding: Rounding::Double, .. } => Need::Feature(Feature::DoubleRound),
        Op::Rescale { rounding: Rounding::Inexact, .. } => Need::Feature(Feature::InexactRound),
        _ => Need::AnyProfile,
    };
    Ok([
        offered(row.map(|row| row.need), target, form)?,
        offered(Some(rounding), target, || "its rounding mode".to_owned())?,
    ])
}

/// A graph can take the types that IDENTITY can pass on.
pub(super) fn check_input(dtype: DType, target: Target) -> Checked<Need> {
    let row = type_table::rows(OpKind::Identity).find(|row| row.input == dtype);
    offered(row.map(|row| row.need), target, || dtype.to_string())
}

fn offered(need: Option<Need>, target: Target, form: impl Fn() -> String) -> Checked<Need> {
    let need =
        need.ok_or_else(|| Violation::new(Layer::Type, format!("{} is in no profile or extension", form())))?;
    if let Some(feature) = need.feature() {
        ensure!(Type, target.has(feature), "{} needs +{feature}, which {target} lacks", form());
    }
    Ok(need)
}
