//! Fixed-point lookup tables for TOSA, with their measured error.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod goal;
mod knots;
mod lines;
mod patch;
mod periodic;
mod pieces;
mod sample;

use std::ops::RangeInclusive;

pub use lines::Lines;
pub use patch::Patch;
pub use periodic::{Period, Periodic};
pub use pieces::{Base, Hints, Pieces, TOLERANCE, pieces};

/// What the codes on one side of a table mean: a code stands for `(code - zero_point) * scale`.
///
/// An input code outside `min..=max` counts as the nearest one inside, and outputs saturate to that range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Codes {
    pub scale: f64,
    pub zero_point: i32,
    pub min: i32,
    pub max: i32,
}

impl Codes {
    fn within(self, range: &RangeInclusive<i32>) -> Self {
        let clamp = |code: i32| code.clamp(*range.start(), *range.end());
        Self { min: clamp(self.min), max: clamp(self.max), ..self }
    }
}

/// The operand of a TABLE operator.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<T> {
    pub entries: Vec<T>,
    /// The greatest distance, over all input codes, from the exact saturated value. In output steps.
    pub worst_error: f64,
}

const INT8: RangeInclusive<i32> = i8::MIN as i32..=i8::MAX as i32;
const INT16: RangeInclusive<i32> = i16::MIN as i32..=i16::MAX as i32;

/// The 256 entries for codes -128 to 127, each rounded once.
///
/// Where `f` is NaN, the table holds the value that `f` tends to at the nearest edge of its domain.
pub fn int8(f: impl Fn(f64) -> f64, input: Codes, output: Codes) -> Table<i8> {
    let exact = sample::steps(&f, INT8, input, output);
    let entry = |steps: f64| (steps.round_ties_even() as i32 + output.zero_point) as i8;
    Table {
        entries: exact.iter().map(|&steps| entry(steps)).collect(),
        worst_error: exact.iter().map(|steps| (steps.round() - steps).abs()).fold(0.0, f64::max),
    }
}

/// The 513 knots for codes -32768 to 32768, fitted for the least worst error of TABLE and a rounding shift by 7.
///
/// NaN is treated as by [`int8`].
pub fn int16(f: impl Fn(f64) -> f64, input: Codes, output: Codes) -> Table<i16> {
    let mut exact = sample::steps(&f, INT16, input, output);
    exact.iter_mut().for_each(|steps| *steps += f64::from(output.zero_point));
    let Codes { min, max, .. } = output.within(&INT16);
    knots::fit(&exact, input.zero_point.abs_diff(*INT16.start()) as usize, min, max)
}
