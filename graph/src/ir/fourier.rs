//! The discrete Fourier transform, on pairs of reals.

use std::f64::consts::TAU;

/// Takes `[.., parts, count]` to `[.., parts, bins]`, with no scaling.
///
/// Two parts are the real and the imaginary one, and one part is the real one alone. The operand's `count` may be less
/// than `length`, and the rest of each row is then zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fourier {
    pub length: usize,
    pub inverse: bool,
    /// Of the result.
    pub parts: usize,
    /// How many of the first results are kept.
    pub bins: usize,
}

impl Fourier {
    /// What the part `from` of an element adds to the part `to` of a result, where their places multiply to `turns`.
    pub fn weight(self, turns: usize, from: usize, to: usize) -> f64 {
        let turns = turns % self.length;
        // Exact zeros keep real the first and the middle bin of a real signal, whose angle hangs on that.
        let (sin, cos) = match (4 * turns).is_multiple_of(self.length) {
            true => [(0.0, 1.0), (1.0, 0.0), (0.0, -1.0), (-1.0, 0.0)][4 * turns / self.length],
            false => libm::sincos(TAU * turns as f64 / self.length as f64),
        };
        match from == to {
            true => cos,
            false if (from < to) == self.inverse => sin,
            false => -sin,
        }
    }
}
