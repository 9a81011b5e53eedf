//! The NPU's types of element, and how it scales and rounds them.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Type {
    pub(crate) bits: u32,
    pub(crate) signed: bool,
}

impl Type {
    pub(crate) const UINT8: Self = Self { bits: 8, signed: false };
    pub(crate) const INT8: Self = Self::signed(8);
    pub(crate) const INT16: Self = Self::signed(16);
    pub(crate) const INT32: Self = Self::signed(32);

    pub(crate) const fn signed(bits: u32) -> Self {
        Self { bits, signed: true }
    }

    pub(crate) fn bytes(self) -> usize {
        self.bits as usize / 8
    }

    pub(crate) fn least(self) -> i64 {
        if self.signed { i64::MIN >> (64 - self.bits) } else { 0 }
    }

    pub(crate) fn most(self) -> i64 {
        i64::MAX >> (64 - self.bits).saturating_sub(u32::from(!self.signed))
    }

    /// The low bits of `value`, read as this type.
    pub(crate) fn wrap(self, value: i64) -> i64 {
        let unused = 64 - self.bits;
        if self.signed { value << unused >> unused } else { ((value << unused) as u64 >> unused) as i64 }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}int{}", if self.signed { "" } else { "u" }, self.bits)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Rounding {
    /// Halves go up.
    Natural,
    /// Halves go away from zero.
    Symmetric,
    /// TFLite's two roundings, the second of them away from zero.
    Double,
    /// Two roundings, both of them upwards.
    DoubleUpwards,
    TowardsZero,
    Down,
}

/// A multiplication and a rounding shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scale {
    pub(crate) multiplier: u32,
    /// Below 64.
    pub(crate) shift: u32,
    pub(crate) rounding: Rounding,
    /// How far TFLite would have shifted the value to the left beforehand, which moves the first of two roundings.
    /// Below 31.
    pub(crate) headroom: u32,
}

impl Scale {
    pub(crate) const UNIT: Self = Self::times(1);

    pub(crate) const fn times(multiplier: u32) -> Self {
        Self { multiplier, shift: 0, rounding: Rounding::Natural, headroom: 0 }
    }

    pub(crate) fn is_unit(self) -> bool {
        u64::from(self.multiplier) == 1 << self.shift
    }

    pub(crate) fn apply(self, value: i64) -> i64 {
        self.function()(value)
    }

    /// For many values, since it works out the rounding once.
    #[inline]
    pub(crate) fn function(self) -> impl Fn(i64) -> i64 {
        let (multiplier, shift) = (i64::from(self.multiplier), self.shift);
        let nudges = [self.nudge(false), self.nudge(shift > 0)];
        move |value| {
            let nudge = nudges[usize::from(value < 0)];
            match value.checked_mul(multiplier).and_then(|product| product.checked_add(nudge)) {
                Some(sum) => sum >> shift,
                None => {
                    let sum = i128::from(value) * i128::from(multiplier) + i128::from(nudge);
                    (sum >> shift).clamp(i64::MIN.into(), i64::MAX.into()) as i64
                }
            }
        }
    }

    /// What is added before the shift. Vela's constant folder states the same six roundings.
    fn nudge(self, is_negative: bool) -> i64 {
        let half = (1_u64 << self.shift >> 1) as i64;
        let first = if self.shift + self.headroom > 31 { 1 << (30 - self.headroom) } else { 0 };
        match self.rounding {
            Rounding::Natural => half,
            Rounding::Symmetric => half - i64::from(is_negative),
            Rounding::Double if is_negative => half - first,
            Rounding::Double | Rounding::DoubleUpwards => half + first,
            Rounding::TowardsZero if is_negative => half - 1 + half,
            Rounding::TowardsZero | Rounding::Down => 0,
        }
    }

    pub(crate) fn apply_to_all(self, values: &mut [i64]) {
        if !self.is_unit() {
            let scaled = self.function();
            values.iter_mut().for_each(|value| *value = scaled(*value));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quarters_round_as_each_mode_is_named() {
        let quarters = [-7, -6, -5, 5, 6, 7];
        for (rounding, expected) in [
            (Rounding::Natural, [-2, -1, -1, 1, 2, 2]),
            (Rounding::Symmetric, [-2, -2, -1, 1, 2, 2]),
            (Rounding::TowardsZero, [-1, -1, -1, 1, 1, 1]),
            (Rounding::Down, [-2, -2, -2, 1, 1, 1]),
        ] {
            let scale = Scale { shift: 2, rounding, ..Scale::UNIT };
            assert_eq!(quarters.map(|value| scale.apply(value)), expected, "{rounding}");
        }
    }

    #[test]
    fn double_rounding_is_a_rounded_product_that_is_rounded_again() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let (value, multiplier) = (random.i64(-255..=255), random.u32(1 << 30..1 << 31));
            let (headroom, rest) = (random.choice([0, 15, 20]).unwrap(), random.u32(1..5));
            let high = ((value << headroom) * i64::from(multiplier) + (1 << 30)) >> 31;
            let expected = (high as f64 / f64::from(1 << rest)).round() as i64;
            let scale =
                Scale { multiplier, shift: 31 - headroom + rest, rounding: Rounding::Double, headroom };
            assert_eq!(scale.apply(value), expected);
        }
    }

    #[test]
    fn types_have_the_ranges_of_rusts() {
        assert_eq!((Type::UINT8.least(), Type::UINT8.most(), Type::UINT8.wrap(-1)), (0, 255, 255));
        assert_eq!(
            (Type::INT16.least(), Type::INT16.most(), Type::INT16.wrap(0x1_8000)),
            (-32768, 32767, -32768)
        );
        assert_eq!((Type::signed(64).least(), Type::signed(64).most()), (i64::MIN, i64::MAX));
    }
}
