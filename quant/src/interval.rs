//! Closed intervals of reals.

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};

use crate::{Quantization, Width};

/// From this magnitude on a number stands for infinity, as the `finfo.min` of an attention mask does.
pub(crate) const HUGE: f64 = 1e30;

/// Either end may be infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub(crate) const EMPTY: Self = Self::new(f64::INFINITY, f64::NEG_INFINITY);
    pub(crate) const ALL: Self = Self::new(f64::NEG_INFINITY, f64::INFINITY);
    pub(crate) const ZERO: Self = Self::new(0.0, 0.0);

    pub(crate) const fn new(low: f64, high: f64) -> Self {
        Self { low, high }
    }

    /// The least interval that holds all of `points` but NaN.
    pub(crate) fn around(points: impl IntoIterator<Item = f64>) -> Self {
        points.into_iter().fold(Self::EMPTY, |hull, x| hull.hull(Self::new(x, x)))
    }

    /// From the lowest code to the highest.
    pub(crate) fn of(quantization: Quantization) -> Self {
        Self::new(quantization.real(quantization.min), quantization.real(quantization.max))
    }

    pub(crate) fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// What is left when every point is moved into `limits`.
    pub(crate) fn clamped(self, limits: Self) -> Self {
        if self.is_empty() { self } else { Self::new(limits.clamp(self.low), limits.clamp(self.high)) }
    }

    pub(crate) fn clamp(self, x: f64) -> f64 {
        if self.is_empty() { 0.0 } else { x.max(self.low).min(self.high) }
    }

    pub(crate) fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub(crate) fn is_bounded(self) -> bool {
        self.low > -HUGE && self.high < HUGE
    }

    pub(crate) fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// The length that a quantization has to cover, which always includes zero.
    pub(crate) fn span(self) -> f64 {
        self.high.max(0.0) - self.low.min(0.0)
    }

    pub(crate) fn magnitude(self) -> f64 {
        self.high.max(-self.low).max(0.0)
    }

    pub(crate) fn quantization(self, width: Width) -> Quantization {
        // A value that is always zero still sets the resolution of its reader's bias.
        let Self { low, high } = if self.span() > 0.0 { self } else { Self::new(-1.0, 1.0) };
        Quantization::covering(width, low, high)
    }

    /// Ascending points that show a function's shape here: evenly spaced ones, and, since even spacing would
    /// step over everything near zero in a vast interval, geometrically spaced ones.
    pub(crate) fn points(self) -> Vec<f64> {
        const EVEN: u32 = 512;
        let Self { low, high } = self.clamped(Self::new(-HUGE, HUGE));
        let even = (0..=EVEN).map(|at| low + (high - low) * f64::from(at) / f64::from(EVEN));
        let powers = std::iter::successors(Some(0.25), |x| Some(x * 1.125));
        let geometric = powers.take_while(|&x| x < high.max(-low)).flat_map(|x| [x, -x]).chain([0.0]);
        let mut points: Vec<_> = even.chain(geometric.filter(|x| (low..=high).contains(x))).collect();
        points.sort_unstable_by(f64::total_cmp);
        points
    }
}

impl Neg for Interval {
    type Output = Self;

    fn neg(self) -> Self {
        Self::new(-self.high, -self.low)
    }
}

impl Add for Interval {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        // Opposite infinities make NaN, which `max` and `min` turn into the widest answer.
        Self::new((self.low + other.low).max(f64::NEG_INFINITY), (self.high + other.high).min(f64::INFINITY))
    }
}

impl Sub for Interval {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Interval {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let corners = itertools::iproduct!([self.low, self.high], [other.low, other.high]);
        Self::around(corners.map(|(a, b)| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }))
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = |x: f64| format!("{x:.2e}").parse().unwrap_or(x) + 0.0;
        write!(f, "{} to {}", rounded(self.low), rounded(self.high))
    }
}
