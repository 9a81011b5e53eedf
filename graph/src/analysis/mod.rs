//! What can be known of a graph without running it.

mod bounds;
mod interval;
mod jumps;
pub mod masks;
mod outputs;
mod properties;
mod reach;

pub use bounds::{bound, bounds};
pub use interval::Interval;
pub use jumps::before_jumps;
pub use outputs::OutputKind;
pub use reach::{downstream, upstream};
