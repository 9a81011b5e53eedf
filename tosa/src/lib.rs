//! TOSA 1.0 graphs: flatbuffer reader and writer, validator and executor.
//!
//! ```
//! use tosaic_tosa::{DType, Executor, Graph, Op, Target, Tensor};
//!
//! let mut graph = Graph::new();
//! let x = graph.add_input("x", DType::Int32, &[2]);
//! let one = graph.add_constant("one", Tensor::new(&[1], vec![1]));
//! let y = graph.add("y", Op::Add, &[x, one], DType::Int32, &[2]);
//! graph.add_output(y);
//! graph.validate(Target::INT)?;
//!
//! let file = graph.to_bytes()?;
//! let executor = Executor::new(&Graph::from_bytes(&file)?)?;
//! let outputs = executor.run(&[Tensor::new(&[2], vec![41, -1])])?;
//! assert_eq!(outputs[0].to_ints(), [42, 0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod dtype;
mod element;
mod execute;
mod file;
// Shared with the `tosaic` crate, which writes two more flatbuffer formats. Not a stable interface.
#[doc(hidden)]
pub mod flat;
mod graph;
mod op;
mod rounding;
mod summary;
mod target;
mod tensor;
mod text;
mod type_table;
mod validate;

pub use dtype::DType;
pub use element::Element;
// For the tests and the benchmark. Not a stable interface.
#[doc(hidden)]
pub use execute::Kernel;
pub use execute::{Executor, RunError, Variables};
pub use file::{ReadError, WriteError};
pub use graph::{Graph, Operator, TensorId, TensorInfo, Variable};
pub use half::{bf16, f16};
pub use op::{NanMode, Op, OpKind, ResizeMode, Rounding};
pub use summary::Summary;
pub use target::{Feature, Target, TargetError};
pub use tensor::Tensor;
pub use validate::{Layer, Level, ValidationError, Violation};
