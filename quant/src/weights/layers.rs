//! Which layers have weights to round, and what their scales must allow for.

use std::collections::BTreeMap;

use graph::{Graph, Grid, Op, ValueId, ValueMap};

use crate::options::Override;
use crate::{Repr, Width};

/// Each constant weight that is not empty, with the convolutions that read it and have a constant bias.
pub(crate) fn users(graph: &Graph) -> BTreeMap<ValueId, Vec<ValueId>> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for (id, node) in graph.nodes().filter(|(_, node)| matches!(node.op, Op::Convolution { .. })) {
        let (weight, bias) = (node.operands[1], node.operands[2]);
        if graph.holds_constant(weight) && graph.holds_constant(bias) && graph[weight].ty.size() > 0 {
            users.entry(weight).or_default().push(id);
        }
    }
    users
}

/// The width that the settings give to the weight which these convolutions share.
pub(super) fn asked_bits(overrides: &ValueMap<Override>, users: &[ValueId]) -> Option<u32> {
    users.iter().filter_map(|&id| overrides[id].weight_bits).max()
}

pub(crate) fn is_annotated(graph: &Graph, id: ValueId) -> bool {
    graph[id].op.grid().is_some()
}

/// Whether weights on this grid can be stored as they are: in int8, about zero, with a scale for each row at most.
pub(crate) fn is_storable(grid: &Grid) -> bool {
    let fits =
        |zero: &i64| [grid.min, grid.max].iter().all(|end| i8::try_from(end.saturating_sub(*zero)).is_ok());
    grid.axis.is_none_or(|axis| axis == 0) && grid.zero_points.iter().all(fits)
}

/// The real bias of a convolution that [`users`] lists.
pub(crate) fn bias(graph: &Graph, convolution: ValueId) -> Vec<f64> {
    graph.held_constant(graph[convolution].operands[2]).map_or(Vec::new(), |bias| bias.values().collect())
}

/// Whether some results are zero for every input, as there is no bias and their windows hold only padding. A floor or
/// a norm would make much of a correction to those.
pub(super) fn gives_exact_zeros(graph: &Graph, convolution: ValueId, bias: &[f64]) -> bool {
    let Op::Convolution { windows, .. } = &graph[convolution].op else { return false };
    bias.iter().all(|&bias| bias == 0.0)
        && windows.iter().any(|window| window.before.max(window.after) >= window.extent())
}

/// The finest scale of a channel at which its bias leaves half of the accumulator free, and its rescale has a
/// multiplier that TOSA can express.
pub(crate) fn least_scale(graph: &Graph, reprs: &ValueMap<Repr>, convolution: ValueId, bias: f64) -> f64 {
    let (Repr::Quantized(input), Repr::Quantized(output)) =
        (reprs[graph[convolution].operands[0]], reprs[convolution])
    else {
        return f64::from(f32::MIN_POSITIVE);
    };
    let room = match input.width {
        Width::Int8 => 2f64.powi(30),
        Width::Int16 => 2f64.powi(38),
    };
    ((bias.abs() / room).max(output.scale * 2f64.powi(-30)) / input.scale).max(f32::MIN_POSITIVE.into())
}
