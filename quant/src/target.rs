//! What the quantizer asks of a target. The lowering answers, since it is what makes the answers true.

use graph::{Graph, Op, ValueId};

use crate::{Precision, Width};

pub trait Target: Sync {
    /// Whether every operator can be lowered in this precision, at whatever cost.
    fn has(&self, precision: Precision) -> bool;

    /// What it costs if a value that is used in this way is int16.
    fn int16(&self, usage: Use<'_>) -> Support;

    /// About how many cycles one node takes in this form.
    fn cycles(&self, graph: &Graph, id: ValueId, form: &Form<'_>) -> u64;
}

/// How a node is quantized, as far as that decides its cycles.
#[derive(Clone, Copy, Debug)]
pub struct Form<'a> {
    /// One for each operand. That of a constant or an integer means nothing.
    pub operands: &'a [Width],
    pub result: Width,
    /// For each weight, after compression.
    pub weight_bits: f64,
    /// Whether two of every four weights are zero.
    pub is_sparse: bool,
}

/// One thing that happens to a quantized value.
#[derive(Clone, Copy, Debug)]
pub enum Use<'a> {
    /// The operator computes it.
    Result(&'a Op),
    /// The operator moves or picks its elements, and keeps their quantization.
    PassedOn(&'a Op),
    /// The operator reads it, as the operand in this place.
    Operand(&'a Op, usize),
    /// It leaves the model.
    Output,
}

/// From the cheapest to the dearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Support {
    /// It costs nothing but the value's bytes, since the operator works in wide integers anyway.
    Free,
    /// It takes about twice the work.
    Doubled,
    /// It doubles what is the target's slowest work already, so only a measured gain justifies it.
    Dear,
    /// It works, but is in doubt on real chips, so only the user's wish justifies it.
    OnRequest,
    /// The target cannot do it, or only by a detour of many operators.
    Lacking,
}
