//! Reciprocals, inverse roots and logarithms of positive sums.
//!
//! The argument is shifted until its leading bit is at the top, so that a table covers one or two octaves,
//! and the result is shifted back.

use std::f64::consts::LN_2;

use emit::Val;
use tosa::Op;

use super::lookup::Lookup;
use super::rescale::WIDE_BOUND;
use super::wide::Wide;

/// The scale at which a positive int32 is below 1.
const FRACTION: f64 = 1.0 / (1u64 << 31) as f64;

impl<'e> Wide<'e> {
    /// How far each element can be shifted left and stay positive.
    fn headroom(self) -> Val<'e> {
        self.val.unary(Op::Clz) - 1.0
    }

    fn fraction(self, shift: Val<'e>) -> Self {
        Self { val: self.val.binary(Op::LogicalLeftShift, shift), scale: FRACTION, bound: FRACTION.recip() }
    }

    /// The headroom of the smallest element, which is at least `least`.
    fn most_headroom(self, least: f64) -> u32 {
        // One step less, since `least` itself was rounded on its way here.
        ((least / self.scale - 1.0).max(1.0) as u32).leading_zeros().saturating_sub(1)
    }

    /// `self` times `2^(shift - most)`, rounded.
    fn shifted_back(self, shift: Val<'e>, most: u32) -> Self {
        let fine = self.at_scale(self.range() / WIDE_BOUND);
        let amount = f64::from(most) - shift;
        fine.with(fine.val.binary(Op::ArithmeticRightShift { round: true }, amount), 1.0)
            .scaled(f64::from(most).exp2())
    }

    /// `1 / x`, where every `x` is at least `least`.
    pub(crate) fn reciprocal(self, least: f64, how: Lookup) -> Self {
        let shift = self.headroom();
        let inverse = self.fraction(shift).look_up([0.5, 1.0], f64::recip, 2.0, how);
        inverse.shifted_back(shift, self.most_headroom(least)).scaled(FRACTION / self.scale)
    }

    /// `1 / sqrt(x)`, where every `x` is at least `least`.
    pub(crate) fn rsqrt(self, least: f64, how: Lookup) -> Self {
        let half = self.headroom().binary(Op::ArithmeticRightShift { round: false }, 1.0);
        let inverse = self.fraction(half + half).look_up([0.25, 1.0], |x| x.sqrt().recip(), 2.0, how);
        inverse.shifted_back(half, self.most_headroom(least) / 2).scaled((FRACTION / self.scale).sqrt())
    }

    /// The natural logarithm.
    pub(crate) fn log(self, how: Lookup) -> Self {
        let shift = self.headroom();
        let scale = 2f64.powi(-20);
        let of_fraction = self.fraction(shift).look_up([0.5, 1.0], f64::ln, LN_2, how).at_scale(scale);
        let of_scale = (self.scale / FRACTION).ln();
        let val = of_fraction.val - shift * (LN_2 / scale) + of_scale / scale;
        Self { val, scale, bound: (32.0 * LN_2 + of_scale.abs()) / scale }
    }
}
