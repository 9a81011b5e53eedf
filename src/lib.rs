//! Compiles PyTorch models to Arm TOSA 1.0, for Ethos-U NPUs and VGF.

#![warn(missing_docs)]

mod array;
#[doc(hidden)]
pub mod cli;
mod data;
mod error;
mod files;
mod interface;
mod json;
mod program;
mod target;

pub use array::{Array, ElementType};
pub use data::Data;
pub use error::{Diagnostic, Error};
pub use interface::{Interface, Layout, Port, State};
pub use program::Program;
pub use target::Target;
pub use tosa;
