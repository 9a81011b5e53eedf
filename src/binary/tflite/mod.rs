//! Vela's `.tflite`: one custom operator for the NPU. It holds all that the other artifacts need.

mod read;
mod write;

pub(super) use import::tflite_schema::IDENTIFIER;
use import::tflite_schema::{NPU_OPERATOR, field};

pub(super) use self::read::read;
pub(crate) use self::write::complete;

/// The model's description ends in these words and the hash of the TOSA graph.
const BEFORE_SOURCE: &str = ", by tosaic from ";
