//! Rewrites that pay on every target.
//!
//! Afterwards no operator has an empty operand or result, and what depends on constants alone is a constant,
//! a `FakeQuant` of one, or a broadcast too large to write out. Results change by rounding at most, and
//! infinities and NaN come out where they did.

mod constants;
mod convolution;
mod functions;
mod identities;
mod movement;
mod rows;
mod slices;
#[cfg(test)]
mod tests;

pub(crate) use convolution::{Affine, finite, per_channel};
use graph::Graph;
pub(crate) use slices::slice_operands;

use crate::rules::{self, Rule};

const TIDYING: [&[Rule]; 5] =
    [constants::RULES, identities::RULES, movement::RULES, functions::RULES, rows::RULES];

pub fn simplify(graph: &Graph) -> Graph {
    // Folding would take the `x + 3` of a hardsigmoid into a bias, so it waits until those are whole.
    fold(&tidy(graph))
}

/// The first half of [`simplify`]. Each half may copy the weights, so a caller that runs this one first can free
/// the originals between them.
pub fn tidy(graph: &Graph) -> Graph {
    rules::apply(graph, &TIDYING)
}

/// The second half of [`simplify`], for what [`tidy`] gave.
pub fn fold(graph: &Graph) -> Graph {
    simplify_with(graph, &[])
}

/// Simplifies a graph that `simplify` has seen before, with further rules that come last.
pub(crate) fn simplify_with(graph: &Graph, more: &[&[Rule]]) -> Graph {
    rules::apply(graph, &[&TIDYING[..], &[convolution::RULES, slices::RULES], more].concat())
}
