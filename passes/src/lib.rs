//! Rewrites of the core IR: a graph in, a graph out. `pipeline` names them, in order.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod expand;
mod fourier;
mod layout;
mod patterns;
mod pipeline;
mod ports;
mod rules;
mod simplify;
mod tables;
#[cfg(test)]
mod testing;

pub use layout::IoLayout;
pub use pipeline::{Optimized, PassError, Pipeline};
pub use ports::{
    Cut, CutError, Normalisation, PixelError, StateError, cut, cut_with_head, expect_layer, make_state,
    suggest_cut,
};
