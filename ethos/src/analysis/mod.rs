//! What can be read off a TOSA graph: who reads a tensor, and which values it can take.

pub(crate) mod flow;
pub(crate) mod fusion;
pub(crate) mod range;
pub(crate) mod resize;
pub(crate) mod sums;
