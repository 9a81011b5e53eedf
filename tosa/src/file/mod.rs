//! The `.tosa` flatbuffer.

mod attributes;
mod block;
mod error;
mod read;
mod schema;
mod write;

pub use error::{ReadError, WriteError};
