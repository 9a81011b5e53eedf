//! Closed intervals of reals.

use std::fmt;
use std::ops::{Add, Mul, Neg, Sub};

use super::masks::HUGE;
use crate::Grid;

/// Either end may be infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    pub const EMPTY: Self = Self::new(f64::INFINITY, f64::NEG_INFINITY);
    pub const ALL: Self = Self::new(f64::NEG_INFINITY, f64::INFINITY);
    pub const ZERO: Self = Self::new(0.0, 0.0);

    pub const fn new(low: f64, high: f64) -> Self {
        Self { low, high }
    }

    /// The least interval that holds all of `points` but NaN.
    pub fn around(points: impl IntoIterator<Item = f64>) -> Self {
        points.into_iter().fold(Self::EMPTY, |hull, x| hull.hull(Self::new(x, x)))
    }

    /// The reals that a grid spans, over all its channels.
    pub fn of_grid(grid: &Grid) -> Self {
        let ends = itertools::iproduct!(grid.scales.iter().zip(&grid.zero_points), [grid.min, grid.max]);
        Self::around(ends.map(|((&scale, &zero), code)| (code as f64 - zero as f64) * f64::from(scale)))
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// What is left when every point is moved into `limits`.
    pub fn clamped(self, limits: Self) -> Self {
        if self.is_empty() { self } else { Self::new(limits.clamp(self.low), limits.clamp(self.high)) }
    }

    pub fn clamp(self, x: f64) -> f64 {
        if self.is_empty() { 0.0 } else { x.max(self.low).min(self.high) }
    }

    pub fn is_empty(self) -> bool {
        self.low > self.high
    }

    pub fn is_bounded(self) -> bool {
        self.low > -HUGE && self.high < HUGE
    }

    pub fn contains(self, other: Self) -> bool {
        self.low <= other.low && other.high <= self.high
    }

    /// The length that a quantization has to cover, which always includes zero.
    pub fn span(self) -> f64 {
        self.high.max(0.0) - self.low.min(0.0)
    }

    pub fn magnitude(self) -> f64 {
        self.high.max(-self.low).max(0.0)
    }

    /// Ascending points that show a function's shape here: evenly spaced ones, and, since even spacing would
    /// step over everything near zero in a vast interval, geometrically spaced ones.
    pub fn points(self) -> Vec<f64> {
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
