//! Vela's `.tflite`: one custom operator for the NPU. It holds all that the other artifacts need.

mod model;
mod operators;
mod parts;
mod read;
mod write;

pub(super) use import::tflite_schema::IDENTIFIER;
use import::tflite_schema::{NPU_OPERATOR, field};

pub(crate) use self::parts::in_parts;
pub(super) use self::read::{read, read_parts};
pub(crate) use self::write::complete;

/// The model's description ends in these words and the hash of the TOSA graph.
const BEFORE_SOURCE: &str = ", by tosaic from ";
const MEMORY_PLAN: &str = "OfflineMemoryAllocation";
