//! The crate's tests, through its public interface.

mod case;
mod files;
mod kernels;
mod random;
mod results;
mod rules;
mod types;
