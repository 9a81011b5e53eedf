//! What the passes look for in a graph, and the small steps that several of them take.

mod affine;
mod axes;
mod slices;
mod value;

pub(crate) use affine::{Affine, finite, per_channel};
pub(crate) use axes::{Carried, axis_sources, varying_axes};
pub(crate) use slices::slice_operands;
pub(crate) use value::Pattern;
