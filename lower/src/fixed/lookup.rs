//! Smooth functions to 16 bits, in the middle of a recipe.

use quant::{Quantization, Width};
use tosa::Op;

use super::pieces::KNOT_SPACING;
use super::wide::Wide;

/// Between the knots of an int16 table, on one side of zero.
const SEGMENTS: i32 = 256;

/// How a function is looked up.
#[derive(Clone, Copy)]
pub(crate) enum Lookup {
    /// An int16 TABLE, which interpolates.
    Native,
    /// The very same numbers, from int8 tables.
    Emulated,
    /// The nearest of 256 entries.
    Nearest,
}

impl Wide<'_> {
    /// A smooth function of values within `domain`, which lies on one side of zero. The function stays within
    /// `±top` there.
    pub(crate) fn look_up(
        self,
        domain: [f64; 2],
        function: impl Fn(f64) -> f64,
        top: f64,
        how: Lookup,
    ) -> Self {
        let [low, high] = domain;
        let result = Quantization::covering(Width::Int16, -top, top);
        let inside = |x: f64| function(x.clamp(low, high));
        // With few enough different values, each gets an entry of its own.
        let is_sparse = (high - low) / self.scale < 255.5;
        let spacing = if is_sparse { self.scale } else { high.max(-low) / f64::from(SEGMENTS) };
        let codes = || self.narrow(Quantization::new(Width::Int16, spacing / f64::from(KNOT_SPACING), 0));
        let knot = |index: i32| result.code(inside(f64::from(index) * spacing));
        match how {
            Lookup::Native => codes()
                .table16((-SEGMENTS..=SEGMENTS).map(|index| knot(index) as i16).collect(), result.scale),
            Lookup::Emulated if !is_sparse => {
                let first = if high > 0.0 { 0 } else { -SEGMENTS };
                codes().wide().interpolated(first, knot).scaled(result.scale)
            }
            Lookup::Emulated | Lookup::Nearest => {
                let start = (low.max(0.0) / self.scale).round();
                let from_start = if start == 0.0 { self } else { self.with(self.val - start, 1.0) };
                let (start, scale) =
                    (start * self.scale, if is_sparse { self.scale } else { (high - low) / 255.0 });
                let zero_point = Width::Int8.min_code() + ((start - low) / scale).round() as i32;
                from_start
                    .narrow(Quantization::new(Width::Int8, scale, zero_point))
                    .split_table(|x| inside(x + start), result)
            }
        }
    }

    /// What an int16 TABLE gives, in the knots' steps, for codes in the segments from the knot `first` on.
    fn interpolated(self, first: i32, knot: impl Fn(i32) -> i32) -> Self {
        let spacing = f64::from(KNOT_SPACING);
        let place = if first == 0 { self.val } else { self.val - f64::from(first) * spacing };
        let segment = place.binary(Op::ArithmeticRightShift { round: false }, spacing.log2());
        let segment = segment.min(f64::from(SEGMENTS - 1));
        let index = Self { val: segment, scale: 1.0, bound: SEGMENTS.into() };
        let index = index.narrow(Quantization::new(Width::Int8, 1.0, Width::Int8.min_code()));
        let entry = |at: &dyn Fn(i32) -> i32| {
            let whole = Quantization::new(Width::Int16, 1.0, 0);
            index.split_table(|segment| at(first + segment as i32).into(), whole)
        };
        let (left, rise) = (entry(&knot), entry(&|at| knot(at + 1) - knot(at)));
        let val = left.val * spacing + rise.val * (place - segment * spacing);
        left.with(val, spacing).scaled(spacing.recip())
    }
}
