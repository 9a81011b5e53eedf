//! Fixed-point arithmetic. [`Codes`] are what the plan stores; [`Wide`] values live between two roundings.

mod codes;
mod inverse;
mod lookup;
mod pieces;
mod rescale;
mod table;
mod wide;

pub(crate) use self::codes::{Codes, code_type, reach};
pub(crate) use self::lookup::Lookup;
pub use self::pieces::fit_pieces;
pub(crate) use self::rescale::{Channel, WIDE_BOUND, narrow_channels};
pub(crate) use self::wide::Wide;
