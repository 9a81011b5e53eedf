//! What a model that arrives quantized has already decided.

use graph::{Function, Graph, Grid, Op, Step, Tensor, ValueId};

use crate::interval::Interval;
use crate::{Abilities, Quantization, Width};

/// The grid that an operator's result is rounded to.
pub(crate) fn grid_of(op: &Op) -> Option<&Grid> {
    match op {
        Op::FakeQuant(grid) => Some(grid),
        Op::Map(Function::Chain(chain)) => match chain.steps.last()? {
            Step::FakeQuant(grid, _) => Some(grid),
            _ => None,
        },
        _ => None,
    }
}

/// Whether a float is a uint8 that was only moved about, whose 256 values are best kept as they are.
pub(crate) fn holds_bytes(graph: &Graph, mut id: ValueId) -> bool {
    loop {
        match graph[id].op {
            Op::Cast(_) => return graph[graph[id].operands[0]].ty.dtype == graph::DType::U8,
            Op::Reshape(_) | Op::Permute(_) | Op::Pad { value: 0.0 | 255.0, .. } => {
                id = graph[id].operands[0]
            }
            _ => return false,
        }
    }
}

/// The reals that a grid spans, over all its channels.
pub(crate) fn extent(grid: &Grid) -> Interval {
    let ends = itertools::iproduct!(grid.scales.iter().zip(&grid.zero_points), [grid.min, grid.max]);
    Interval::around(ends.map(|((&scale, &zero), code)| (code as f64 - zero as f64) * f64::from(scale)))
}

/// The quantization with exactly the grid's points, if the target has one.
pub(crate) fn exactly(grid: &Grid, abilities: Abilities) -> Option<Quantization> {
    let (&[scale], &[zero_point]) = (&grid.scales[..], &grid.zero_points[..]) else { return None };
    // Unsigned codes move down into the signed range, and int16 has no zero point.
    let mut forms = vec![(Width::Int8, 0), (Width::Int8, -128)];
    forms.extend(abilities.int16.then_some((Width::Int16, zero_point.saturating_neg())));
    forms.into_iter().find_map(|(width, shift)| {
        let moved = |code: i64| {
            let code = i32::try_from(code.checked_add(shift)?).ok()?;
            (width.min_code()..=width.max_code()).contains(&code).then_some(code)
        };
        let [zero_point, min, max] = [zero_point, grid.min, grid.max].map(moved);
        Some(Quantization { width, scale: scale.into(), zero_point: zero_point?, min: min?, max: max? })
    })
}

/// Whether the value is a constant, or a constant that the model's author rounded.
pub(crate) fn is_constant(graph: &Graph, id: ValueId) -> bool {
    match graph[id].op {
        Op::Constant(_) => true,
        Op::FakeQuant(_) => graph.constant(graph[id].operands[0]).is_some(),
        _ => false,
    }
}

/// The elements of a value for which [`is_constant`] holds.
pub(crate) fn constant(graph: &Graph, id: ValueId) -> Option<Tensor> {
    match &graph[id].op {
        Op::Constant(tensor) => Some(tensor.clone()),
        op @ Op::FakeQuant(_) => op.evaluate(&[graph.constant(graph[id].operands[0])?]).ok(),
        _ => None,
    }
}
