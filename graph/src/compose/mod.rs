//! Layers and steps that every file format has, composed once from core operators.

mod attention;
mod known;
mod matrix;
mod movement;
mod pointwise;
mod recurrent;
mod shapes;

pub use attention::*;
pub use known::*;
pub use matrix::*;
pub use movement::*;
pub use pointwise::*;
pub use recurrent::*;
pub use shapes::*;
