//! The functions that jump, so that the last digit of an argument can move the result far.

use super::{BinaryOp, Function, Step};

impl Function {
    pub fn jumps(&self) -> bool {
        match self {
            Self::Sign | Self::Floor | Self::Ceil | Self::Round | Self::Trunc | Self::Hardshrink { .. } => {
                true
            }
            Self::Chain(chain) => chain.steps.iter().any(|step| match step {
                Step::Apply(function, _) => function.jumps(),
                Step::Binary(op, ..) => op.jumps(),
                Step::Compare(..) => true,
                Step::Variable | Step::Constant(_) | Step::Select(..) | Step::FakeQuant(..) => false,
            }),
            _ => false,
        }
    }

    /// The value for a table. It is exact, unless the function jumps: then each step is rounded to float32, so that
    /// an argument on a jump falls to PyTorch's side of it.
    pub fn stored_value(&self, x: f64) -> f64 {
        let stored = |x: f64| f64::from(x as f32);
        match self {
            _ if !self.jumps() => self.value(x),
            Self::Chain(chain) => chain.values(x, stored).pop().unwrap_or(x),
            _ => self.value(stored(x)),
        }
    }
}

impl BinaryOp {
    pub fn jumps(self) -> bool {
        matches!(self, Self::FloorDiv | Self::TruncDiv | Self::Remainder | Self::Fmod)
    }
}
