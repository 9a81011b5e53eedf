//! What the pointwise operators do to one element.

mod binary;
mod function;
mod grid;
mod jumps;
mod power;
#[cfg(test)]
mod tests;

pub use binary::{BinaryOp, Comparison};
pub use function::{Chain, Function, Step};
pub use grid::Grid;
pub use power::Power;
