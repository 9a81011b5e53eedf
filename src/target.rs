//! The public name of a target.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// What a model is compiled for, parsed from its name in any letter case: `TOSA-1.0+FP`, `TOSA-1.0+INT` or
/// `TOSA-1.0+INT+FP`, with extensions as in `TOSA-1.0+INT+int16`; an accelerator such as `ethos-u55-128`; or `vgf`,
/// which takes some extensions too, as in `vgf+bf16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target(pub(crate) lower::Target);

impl FromStr for Target {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        name.parse().map(Self).map_err(Error::new)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
