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
mod parts;
mod rows;
mod slices;
#[cfg(test)]
mod tests;

use crate::rules::Rule;

/// These copy no weights but to move them, and make whole what an exporter spelt out.
pub(crate) const TIDYING: &[&[Rule]] =
    &[constants::RULES, identities::RULES, parts::RULES, movement::RULES, functions::RULES, rows::RULES];

/// These would take the `x + 3` of a hardsigmoid into a bias, so they wait until such functions are whole.
pub(crate) const FOLDING: &[&[Rule]] = &[convolution::RULES, slices::RULES];
