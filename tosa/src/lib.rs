//! TOSA 1.0 graphs: flatbuffer reader and writer, validator and executor.

mod dtype;
mod graph;
mod op;
mod rewrite;
mod target;
mod tensor;
mod type_table;

pub use dtype::DType;
pub use graph::{Graph, Operator, TensorId, TensorInfo};
pub use half::f16;
pub use op::{NanMode, Op, OpKind, ResizeMode, Rounding};
pub use rewrite::Rewrite;
pub use target::{Feature, Target, TargetError};
pub use tensor::{Element, Tensor};
