//! What the pointwise operators do to one element.

mod binary;
mod chain;
mod function;
#[cfg(test)]
mod tests;

pub use binary::{BinaryOp, Comparison};
pub use chain::{Chain, Step};
pub use function::Function;
