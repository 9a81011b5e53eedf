//! The layers that run on the CPU. `place` chooses them and `stages` cuts the graph into parts. A CPU part becomes
//! [`c`], or is [`opened`] into the few operators that a runtime has. `arena` finds room for what the parts compute.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod arena;
pub mod c;
mod flow;
mod open;
mod place;
mod stages;

pub use arena::{Arena, Buffer, Timeline};
pub use open::opened;
pub use place::{Placement, Reason, Side};
pub use stages::{Crossing, Stage, stages};
