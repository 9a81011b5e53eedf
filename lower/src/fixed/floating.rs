//! The way out of a wide value: a function or a quotient, which is as exact for small elements as for large ones.
//!
//! Each element is shifted until its leading bit is at the top, as in a float.

use emit::Val;
use lut::Hints;
use quant::{Quantization, Width};
use tosa::{DType, Op, Tensor};

use super::codes::Codes;
use super::lookup::Lookup;
use super::pieces::{KNOT_SPACING, table_codes};
use super::wide::Wide;
use super::wide_value::WideValue;

/// The place of the leading bit of a positive int32 that is shifted all the way.
const TOP_BIT: f64 = 30.0;
const SEGMENT: f64 = KNOT_SPACING as f64;
const LOWEST_CODE: f64 = i16::MIN as f64;

/// How far each element, which is not negative, can be shifted left. For zero it is 31.
fn headroom(x: Val<'_>) -> Val<'_> {
    x.unary(Op::Clz) - 1.0
}

/// An int16 code for numbers that are not negative, with as many codes in each octave. The lowest code is zero.
///
/// An octave has a whole number of a table's segments, so the table interpolates on a straight line.
#[derive(Clone, Copy)]
struct Octaves {
    codes_each: f64,
    /// The least number above zero.
    least: f64,
}

impl Octaves {
    /// The codes of the steps of `x`, within the first `segments` of a table.
    fn encode(x: WideValue<'_>, segments: f64) -> (Self, Wide<'_>) {
        let (Wide { val, scale, bound }, finer) = (x.steps, x.finer_bits());
        let finest = finer.iter().copied().fold(0.0, f64::max);
        let codes_each = SEGMENT * (segments / (bound.max(1.0).log2().floor() + finest + 2.0)).floor();
        let shift = headroom(val);
        let mantissa = val.binary(Op::LogicalLeftShift, shift).mul_shifted(codes_each, TOP_BIT as u32);
        let start = |bits: f64| LOWEST_CODE + (TOP_BIT + finest - bits) * codes_each;
        let codes = if finer.is_empty() {
            mantissa - shift * codes_each + start(0.0)
        } else {
            // Zero must reach the lowest code from every channel. Only its 32 leading zeros round to 64.
            let is_zero = (shift + 1.0).binary(Op::ArithmeticRightShift { round: true }, 6.0);
            let shape = [vec![1; val.rank() - 1], vec![finer.len()]].concat();
            let starts = Tensor::from_floats(DType::Int32, &shape, finer.into_iter().map(start));
            mantissa - (shift + is_zero * finest) * codes_each + val.emitter().constant(starts)
        };
        let codes = Wide { val: codes, scale: 1.0, bound: -2.0 * LOWEST_CODE + 2.0 * codes_each };
        (Self { codes_each, least: scale / finest.exp2() }, codes)
    }

    /// `function` of the number that a code stands for, within `±top`. The codes between zero and the least number are
    /// never used, and get a straight line.
    fn decoded(self, function: impl Fn(f64) -> f64, top: f64) -> impl Fn(f64) -> f64 {
        move |code| {
            let (at, value) = ((code - LOWEST_CODE) / self.codes_each, |x| function(x).clamp(-top, top));
            let (zero, least) = (value(0.0), value(self.least));
            match at < 1.0 {
                true if zero.is_nan() => least,
                true => zero + (least - zero) * at,
                false => value(self.least * (at.floor() - 1.0).exp2() * (1.0 + at.fract())),
            }
        }
    }
}

impl<'e> WideValue<'e> {
    /// `function` of each real. `how` serves an int8 result, since an int16 one has int16 tables.
    pub(crate) fn map(self, function: impl Fn(f64) -> f64, result: Quantization, how: Lookup) -> Codes<'e> {
        let (val, function) = (self.steps.val, |x: f64| function(x + self.offset));
        if !self.is_signed {
            return self.map_magnitudes(&function, result, how);
        }
        let above = self.with(val.max(0.0)).map_magnitudes(&function, result, how);
        let mut below_zero = (0..64).map(|octave| function(-self.steps.range() / f64::from(octave).exp2()));
        if below_zero.all(|y| y.is_nan() || result.code(y) == result.code(function(0.0))) {
            return above;
        }
        let below = self.with(val.abs()).map_magnitudes(&|x| function(-x), result, how);
        let chosen = val.less(0.0).select(below.wide().val, above.wide().val);
        Wide { val: chosen, ..above.wide() }.narrow(result)
    }

    fn map_magnitudes(self, function: &dyn Fn(f64) -> f64, result: Quantization, how: Lookup) -> Codes<'e> {
        // With room beyond the result's range, so that its end is no kink between two knots.
        let top = 2.0 * result.range().magnitude();
        if result.width == Width::Int16 {
            let (octaves, codes) = Octaves::encode(self, -2.0 * LOWEST_CODE / SEGMENT);
            let (own, hints) =
                (Quantization::new(Width::Int16, 1.0, 0), Hints { jumps: false, periods: Vec::new() });
            let function = octaves.decoded(function, top);
            let pieces = lut::pieces(function, table_codes(own), table_codes(result), &hints, lut::TOLERANCE);
            return codes.narrow(own).in_pieces(&pieces).scaled(result.scale).narrow(result);
        }
        let (octaves, codes) = Octaves::encode(self, -LOWEST_CODE / SEGMENT);
        // The nearest of 256 entries would leave an octave too few.
        let how = if matches!(how, Lookup::Nearest) { Lookup::Emulated } else { how };
        codes.look_up([LOWEST_CODE, 0.0], octaves.decoded(function, top), top, how).narrow(result)
    }

    /// A divisor that was rounded to zero counts as one step.
    pub(crate) fn divided(self, divisor: Self, result: Quantization, how: Lookup) -> Codes<'e> {
        /// The quotient is rounded twice, first with this many bits to spare.
        const SPARE_BITS: f64 = 8.0;
        let (dividend, divisor) = (self.plain(), divisor.plain());
        let (mut a, mut b) = (dividend.steps.val, divisor.steps.val);
        if divisor.is_signed {
            let sign = b.clamp(-1.0, 0.0) * 2.0 + 1.0;
            (a, b) = (a * sign, b * sign);
        }
        let b = b.max(1.0);
        let (a_shift, b_shift) =
            (headroom(if dividend.is_signed || divisor.is_signed { a.abs() } else { a }), headroom(b));
        let whole = (TOP_BIT + 1.0).exp2();
        let fraction =
            Wide { val: b.binary(Op::LogicalLeftShift, b_shift), scale: whole.recip(), bound: whole };
        let inverse = fraction.look_up([0.5, 1.0], f64::recip, 2.0, how);
        let dropped = inverse.bound.log2().ceil() + 1.0;
        let product = a.binary(Op::LogicalLeftShift, a_shift).mul_shifted(inverse.val, dropped as u32);
        let scale = dividend.steps.scale / divisor.steps.scale * inverse.scale * dropped.exp2() / whole;
        // A product that would have to move left saturates the result as it is.
        let back = ((result.scale / scale).log2() - SPARE_BITS).floor();
        let amount = (a_shift - b_shift + back).clamp(0.0, TOP_BIT + 1.0);
        let val = product.binary(Op::ArithmeticRightShift { round: true }, amount);
        Wide { val, scale: scale * back.exp2(), bound: TOP_BIT.exp2() }.narrow(result)
    }
}
