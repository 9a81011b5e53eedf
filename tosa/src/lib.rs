//! TOSA 1.0 graphs: flatbuffer reader and writer, validator and executor.

mod dtype;
mod execute;
mod file;
#[doc(hidden)]
pub mod flat;
mod graph;
mod op;
mod rewrite;
mod summary;
mod target;
mod tensor;
mod text;
mod type_table;
mod validate;

pub use dtype::DType;
pub use execute::{Executor, Kernel, RunError};
pub use file::{ReadError, WriteError};
pub use graph::{Graph, Operator, TensorId, TensorInfo};
pub use half::f16;
pub use op::{NanMode, Op, OpKind, ResizeMode, Rounding};
pub use rewrite::Rewrite;
pub use summary::Summary;
pub use target::{Feature, Target, TargetError};
pub use tensor::{Element, Tensor};
pub use validate::{Layer, Level, ValidationError, Violation};
