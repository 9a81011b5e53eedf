//! How many cycles a piece of work takes an NPU, without asking Vela.
//!
//! An operation computes, fetches its weights and moves its feature maps all at once, so it takes as long as the
//! slowest of the three. The figures are rough. They serve to choose between forms and precisions, and the cycles
//! that a user sees are Vela's.

mod machine;
mod operators;
#[cfg(test)]
mod tests;
mod work;

pub use self::machine::{Machine, Memory};
pub use self::work::{Arithmetic, Convolution, Cost, Image, Weights, Work};
