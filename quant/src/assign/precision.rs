//! The precision that each value starts from, before anything is measured.

use graph::ValueMap;

use crate::problem::Problem;
use crate::{Precision, Support, Width};

/// The precision of each leader.
pub(crate) fn precisions(problem: Problem<'_>) -> ValueMap<Precision> {
    let mut precisions = problem.graph.table(problem.options.activations.into());
    for id in problem.groups.leaders() {
        let decided = problem.overrides[id].precision.or(problem.pinned(id).map(|pin| pin.width.into()));
        // Bounds are loose, and a grid that the target lacks needs a finer one to stand in for it.
        let unmeasured = !problem.overrides[id].has_range() && problem.extremes(id).is_none();
        let wide = unmeasured || problem.options.activations == Width::Int16;
        precisions[id] = decided.unwrap_or_else(|| {
            if unmeasured && problem.target.has(Precision::Float) {
                Precision::Float
            } else if wide && !matches!(problem.int16_support(id), Support::Dear | Support::Lacking) {
                Precision::Int16
            } else {
                Precision::Int8
            }
        });
    }
    super::wide::widen(problem, &mut precisions);
    precisions
}
