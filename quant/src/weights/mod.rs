//! Quantizing the weights of convolutions.

mod inputs;
mod rounding;

use std::collections::BTreeMap;

use graph::{Graph, Grid, Op, ValueId, ValueMap};
use inputs::{Inputs, block};
pub(crate) use inputs::{quotas, sample_windows};
use rayon::prelude::*;
use rounding::Matrix;

use crate::pins::{constant, grid_of, is_constant};
use crate::planner::Planner;
use crate::settings::Choice;
use crate::{Repr, Weights, Width};

/// Each constant weight that is not empty, with the convolutions that read it and have a constant bias.
pub(crate) fn users(graph: &Graph) -> BTreeMap<ValueId, Vec<ValueId>> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    for (id, node) in graph.nodes().filter(|(_, node)| matches!(node.op, Op::Convolution { .. })) {
        let (weight, bias) = (node.operands[1], node.operands[2]);
        if is_constant(graph, weight) && is_constant(graph, bias) && graph[weight].ty.size() > 0 {
            users.entry(weight).or_default().push(id);
        }
    }
    users
}

/// The width that the settings give to the weight which these convolutions share.
fn asked_bits(choices: &ValueMap<Choice>, users: &[ValueId]) -> Option<u32> {
    users.iter().filter_map(|&id| choices[id].weight_bits).max()
}

pub(crate) fn is_annotated(graph: &Graph, id: ValueId) -> bool {
    grid_of(&graph[id].op).is_some()
}

/// Whether weights on this grid can be stored as they are: in int8, about zero, with a scale for each row at most.
pub(crate) fn is_storable(grid: &Grid) -> bool {
    let fits =
        |zero: &i64| [grid.min, grid.max].iter().all(|end| i8::try_from(end.saturating_sub(*zero)).is_ok());
    grid.axis.is_none_or(|axis| axis == 0) && grid.zero_points.iter().all(fits)
}

/// The real bias of a convolution that [`users`] lists.
pub(crate) fn bias(graph: &Graph, convolution: ValueId) -> Vec<f64> {
    constant(graph, graph[convolution].operands[2]).map_or(Vec::new(), |bias| bias.values().collect())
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

impl Planner<'_> {
    /// Convolutions that share a weight share its codes too, so that it is stored once.
    pub(crate) fn weights(&self, reprs: &ValueMap<Repr>) -> BTreeMap<ValueId, Weights> {
        let shared: Vec<_> = users(self.graph).into_iter().collect();
        let each = shared.into_par_iter().with_max_len(1).filter_map(|(weight, mut users)| {
            users.retain(|&id| reprs[id] != Repr::Float);
            self.shared_weights(reprs, weight, &users)
        });
        each.flatten_iter().collect()
    }

    fn shared_weights(
        &self,
        reprs: &ValueMap<Repr>,
        weight: ValueId,
        users: &[ValueId],
    ) -> Option<Vec<(ValueId, Weights)>> {
        let graph = self.graph;
        let Op::Convolution { groups, .. } = graph[*users.first()?].op else { return None };
        let tensor = constant(graph, weight)?;
        let (values, shape) = (tensor.as_floats()?, tensor.shape());
        let matrix = Matrix { values, depth: values.len() / shape[0], width: *shape.last()?, groups };

        let asked = asked_bits(self.choices, users);
        let bits = asked.unwrap_or(self.options.weight_bits);
        let limit = f32::from((1u8 << (bits - 1)) - 1);
        let grid = grid_of(&graph[weight].op).filter(|grid| asked.is_none() && is_storable(grid));
        let mut scales = match grid {
            Some(grid) => grid.scales.iter().cycle().take(shape[0]).map(|&scale| scale.into()).collect(),
            None => matrix.scales(limit),
        };
        for &id in users {
            for (scale, bias) in scales.iter_mut().zip(bias(graph, id)) {
                *scale = least_scale(graph, reprs, id, bias).max(*scale);
            }
        }

        // Windows line up with the weight only if all its users divide it into the same groups.
        let alike = users
            .iter()
            .all(|&id| graph[graph[id].operands[0]].ty.shape.last() == Some(&(matrix.width * groups)));
        let kept = self.calibration.filter(|_| alike).map(|calibration| &calibration.windows);
        let inputs = kept.and_then(|kept| Inputs::new(kept, users, matrix.depth * groups));
        let codes = match (grid, &inputs, block(self.options.effort, bits)) {
            (Some(_), ..) => matrix.nearest_codes(&scales, [i8::MIN.into(), i8::MAX.into()]),
            (None, Some(inputs), block @ 2..) => {
                matrix.fitted_codes(&scales, limit, inputs, block.min(inputs.largest_block()))
            }
            (None, ..) => matrix.nearest_codes(&scales, [-f64::from(limit), limit.into()]),
        };
        let shifts = inputs.map_or(Vec::new(), |inputs| matrix.mean_shifts(&codes, &scales, &inputs));
        let stored = users.iter().zip(std::iter::repeat_n(codes, users.len())).map(|(&id, codes)| {
            let mut bias = bias(graph, id);
            bias.iter_mut().zip(&shifts).for_each(|(bias, shift)| *bias -= shift);
            (id, Weights { codes, scales: scales.clone(), bias })
        });
        Some(stored.collect())
    }
}
