//! Why a layer cannot be composed: its arguments are at odds, or it would be too large.

use crate::{Builder, Diagnostic, nonzero_size};

/// The error is about the layer that is being built.
pub(super) type Result<T> = std::result::Result<T, Diagnostic>;

/// The most elements of a tensor that an importer makes or computes itself.
pub const MAX_TABLE: usize = 1 << 24;
const MAX_REPEATS: usize = 4096;

/// For what the model's own framework would have rejected.
pub fn malformed(builder: &Builder) -> Diagnostic {
    Diagnostic::new(&builder.origin(), "has arguments that do not fit together")
}

pub fn require(builder: &Builder, holds: bool) -> Result<()> {
    if holds { Ok(()) } else { Err(malformed(builder)) }
}

/// The number of elements of a table of `shape`, unless that is more than an importer makes.
pub fn table_size(builder: &Builder, shape: &[usize]) -> Result<usize> {
    if nonzero_size(shape) > MAX_TABLE {
        return Err(Diagnostic::new(
            &builder.origin(),
            format!("needs a tensor of {shape:?} elements along the way"),
        )
        .limit(format!("at most {MAX_TABLE} elements"))
        .help("apply it to smaller tensors, or do this step outside the exported model"));
    }
    Ok(shape.iter().product())
}

/// A number of steps to unroll, unless that is more than an importer makes.
pub fn repeats(builder: &Builder, steps: usize) -> Result<usize> {
    if steps > MAX_REPEATS {
        let problem = format!("takes {steps} steps, each of which becomes operators of its own");
        return Err(Diagnostic::new(&builder.origin(), problem)
            .limit(format!("at most {MAX_REPEATS} steps"))
            .help("export a shorter piece, and call it several times"));
    }
    Ok(steps)
}
