//! Fixed-point arithmetic. [`Codes`] are what the plan stores; [`Wide`] values live between two roundings.

mod codes;
mod floating;
mod inverse;
mod lookup;
mod pieces;
mod rescale;
mod table;
mod wide;
mod wide_value;

pub(crate) use self::codes::{Codes, code_type, reach};
pub(crate) use self::lookup::Lookup;
pub use self::pieces::fit_pieces;
pub(crate) use self::rescale::{Channel, WIDE_BOUND, narrow_channels, narrow_twice};
pub(crate) use self::wide::Wide;
pub(crate) use self::wide_value::{LIMIT, WideValue};
