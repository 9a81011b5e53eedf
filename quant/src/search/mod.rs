//! Searches for a plan that meets the user's figures. Measured harms say what to try, and the real graph is the judge.

mod bench;
mod fit;
mod market;
mod raise;
mod record;

pub use self::bench::Judge;
pub use self::fit::Fitted;
pub(crate) use self::fit::{fit, hold_back};
pub(crate) use self::raise::raise;
pub use self::raise::{Raised, Refinement};
