//! How constants are stored, which follows from their readers.

use graph::{Interval, Op, ValueMap};

use crate::analysis::Role;
use crate::problem::Problem;
use crate::{Quantization, Repr, Width};

/// A constant is quantized if a reader is. Its scale matters only where it is an output, and it then has the
/// width of the inputs, which a saved plan knows too.
pub(super) fn place_constants(problem: Problem<'_>, reprs: &mut ValueMap<Repr>) {
    let Problem { graph, groups, .. } = problem;
    let is_wide = |(_, id)| matches!(reprs[id], Repr::Quantized(own) if own.width == Width::Int16);
    let width = if graph.entering().any(is_wide) { Width::Int16 } else { Width::Int8 };
    for (id, _) in graph.nodes().rev().filter(|&(id, _)| groups.roles[id] == Role::Constant) {
        let readers = &groups.readers[id];
        let state = graph.states.iter().find(|state| state.after == id);

        reprs[id] = match (state, problem.annotation(id)) {
            (Some(state), _) => reprs[state.before],
            _ if !readers.is_empty() && readers.iter().all(|&id| reprs[id] == Repr::Float) => Repr::Float,
            (_, Some(pin)) => Repr::Quantized(pin),
            _ => {
                let tensor = graph.held_constant(id);
                let is_weight = readers.iter().any(|&id| matches!(graph[id].op, Op::Convolution { .. }));
                let values = tensor
                    .iter()
                    .filter(|_| !is_weight || graph.is_output(id))
                    .flat_map(|tensor| tensor.values());
                let range = Interval::around(values.filter(|&x| Interval::new(x, x).is_bounded()));
                Repr::Quantized(Quantization::of_range(width, range))
            }
        };
    }
}
