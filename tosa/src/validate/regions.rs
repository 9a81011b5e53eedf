//! COND_IF and WHILE_LOOP: their operands and results are those of their regions.

use itertools::Itertools;

use super::{Checked, Layer, Violation, level, types};
use crate::type_table::{ANY, Need};
use crate::{DType, Feature, Graph, Op, Operator, Target, TensorId, TensorInfo};

/// The operator lies `depth` regions deep. What its regions hold is checked as any graph is.
pub(super) fn check(graph: &Graph, operator: &Operator, target: Target, depth: usize) -> Checked<Need> {
    let [first, second] = &operator.regions[..] else {
        return Err(Violation::new(
            Layer::Rule,
            format!("it takes 2 regions, not {}", operator.regions.len()),
        ));
    };
    let operands = infos(graph, operator.inputs.iter().copied());
    let results = infos(graph, operator.outputs());
    if operator.op == Op::CondIf {
        let (condition, operands) = operands.split_at(operands.len().min(1));
        check_condition(condition)?;
        for (name, region) in [("then_graph", first), ("else_graph", second)] {
            agree(&format!("{name} takes"), &inputs(region), "it is given", operands)?;
            agree(&format!("{name} gives"), &outputs(region), "its results are", &results)?;
        }
    } else {
        agree("its results are", &results, "it is given", &operands)?;
        agree("cond_graph takes", &inputs(first), "it is given", &operands)?;
        agree("body_graph takes", &inputs(second), "it is given", &operands)?;
        agree("body_graph gives", &outputs(second), "it is given", &operands)?;
        check_condition(&outputs(first))?;
    }
    let need = types::offered(Some(ANY.with(Feature::ControlFlow)), target, || "it".to_owned())?;
    operator.regions.iter().try_for_each(|region| level::check_region(region, depth))?;
    Ok(need)
}

fn infos(graph: &Graph, ids: impl Iterator<Item = TensorId>) -> Vec<&TensorInfo> {
    ids.map(|id| &graph[id]).collect()
}

fn inputs(region: &Graph) -> Vec<&TensorInfo> {
    infos(region, region.inputs().iter().copied())
}

fn outputs(region: &Graph) -> Vec<&TensorInfo> {
    infos(region, region.outputs().iter().copied())
}

fn types(tensors: &[&TensorInfo]) -> String {
    format!("({})", tensors.iter().map(|info| format!("{}{:?}", info.dtype, info.shape)).join(", "))
}

fn agree(what: &str, found: &[&TensorInfo], other: &str, expected: &[&TensorInfo]) -> Checked {
    let (found, expected) = (types(found), types(expected));
    ensure!(Rule, found == expected, "{what} {found}, and {other} {expected}");
    Ok(())
}

fn check_condition(tensors: &[&TensorInfo]) -> Checked {
    let is_one_bool = matches!(tensors, [only] if only.dtype == DType::Bool && only.count() == 1);
    ensure!(Rule, is_one_bool, "its condition is {}, and must be a single bool", types(tensors));
    Ok(())
}
