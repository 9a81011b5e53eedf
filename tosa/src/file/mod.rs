//! The `.tosa` flatbuffer.

mod attributes;
mod read;
mod schema;
mod write;

pub use read::ReadError;
pub use write::WriteError;
