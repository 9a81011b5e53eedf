//! Changes to where a model begins and ends. They come first, while the graph still has the user's layers.

mod cut;
mod pixels;
mod state;
mod suggest;
#[cfg(test)]
mod tests;

pub use cut::{CutError, cut, cut_with_head, expect_layer};
pub use pixels::{Normalisation, PixelError};
pub use state::{StateError, make_state};
pub use suggest::{Cut, suggest_cut};
