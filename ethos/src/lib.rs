//! Fitting a valid integer TOSA graph to an Ethos-U, as Vela compiles for it.
//!
//! [`optimize`] gives operators cheaper forms, and [`legalize`] rebuilds those that the NPU lacks or Vela gets wrong.
//! What [`misfits`] still finds then is refused.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod analysis;
pub mod cost;
mod faults;
mod layers;
mod legalize;
mod limits;
mod optimize;
mod rewrite;
mod steps;
#[cfg(test)]
mod tests;
pub mod tiling;

pub use simulator::{Accelerator, Family};
use tosa::{DType, Feature, OpKind};

pub use self::layers::{Detour, LayerCost, layer_costs};
pub use self::legalize::legalize;
use self::limits::Limits;
pub use self::limits::{Misfit, misfits};
pub use self::optimize::optimize;

/// The profile and the extensions that Vela takes.
pub const TOSA: tosa::Target =
    tosa::Target::INT.with(Feature::Int16).with(Feature::Int4).with(Feature::DoubleRound);

/// Whether the NPU runs an operator on this type as it is.
pub fn has(accelerator: Accelerator, kind: OpKind, dtype: DType) -> bool {
    !Limits::of(accelerator).lacks(kind, dtype)
}

/// Whether int16 tables are free of doubt on real chips.
pub fn trusts_int16_tables(accelerator: Accelerator) -> bool {
    Limits::of(accelerator).trusted_int16_tables
}
