//! The crate's tests, through its public interface.

mod case;
mod extensions;
mod files;
mod kernels;
mod random;
mod results;
mod rules;
mod types;
