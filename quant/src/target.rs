//! What the quantizer asks of a target. The lowering answers, since it is what makes the answers true.

use std::collections::BTreeMap;

use graph::{Function, Graph, Op, ValueId};

use crate::{Plan, Precision, Quantization, WideGrid};

pub trait Target: Sync {
    /// Whether every operator can be lowered in this precision, at whatever cost.
    fn has(&self, precision: Precision) -> bool;

    /// What it costs if a value that is used in this way is int16.
    fn int16(&self, usage: Use<'_>) -> Support;

    /// What the target computes for a function of one tensor: the result's code for each of the input's, from its `min` on.
    fn look_up(&self, function: &Function, input: Quantization, result: Quantization) -> Vec<i32>;

    /// How the target stores each wide value of a plan.
    fn wide_grids(&self, graph: &Graph, plan: &Plan) -> BTreeMap<ValueId, WideGrid>;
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
    /// It works, but is in doubt on real chips, so only the user's wish justifies it.
    OnRequest,
    /// The target cannot do it, or only by a detour of many operators.
    Lacking,
}
