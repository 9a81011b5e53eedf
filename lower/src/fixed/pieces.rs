//! Functions of an int16 tensor, in the pieces that `lut` fits.

use std::f64::consts::TAU;

use emit::Val;
use graph::{BinaryOp, Chain, Function, Step};
use itertools::Itertools;
use lut::{Base, Hints, Lines, Patch, Period, Periodic, Pieces};
use quant::{Quantization, Width};
use tosa::{Op, Tensor};

use super::codes::Codes;
use super::rescale::WIDE_BOUND;
use super::wide::Wide;

/// An int16 TABLE has a knot at every 128th code, and as many steps between two results.
pub(super) const KNOT_SPACING: i32 = 128;
/// Each costs a fit.
const MOST_PERIODS: usize = 3;

pub(super) fn table_codes(Quantization { scale, zero_point, min, max, .. }: Quantization) -> lut::Codes {
    lut::Codes { scale, zero_point, min, max }
}

/// The pieces in which a function from int16 to int16 is lowered, to stay within `tolerance` steps.
pub fn fit_pieces(function: &Function, input: Quantization, result: Quantization, tolerance: f64) -> Pieces {
    let alone = Chain { steps: vec![Step::Variable, Step::Apply(function.clone(), 0)] };
    let chain = if let Function::Chain(chain) = function { chain } else { &alone };
    let periods = chain.steps.iter().filter_map(|step| period(chain, step, input)).take(MOST_PERIODS);
    let hints = Hints { jumps: function.jumps(), periods: periods.collect() };
    lut::pieces(|x| function.stored_value(x), table_codes(input), table_codes(result), &hints, tolerance)
}

/// How `step` repeats itself, if its argument is a line in the chain's variable, perhaps with clamped ends.
fn period(chain: &Chain, step: &Step, input: Quantization) -> Option<Period> {
    let (rounding, length, argument, divisor): (fn(f64) -> f64, _, _, _) = match *step {
        Step::Apply(Function::Floor, a) => (f64::floor, 1.0, a, None),
        Step::Apply(Function::Ceil, a) => (f64::ceil, 1.0, a, None),
        Step::Apply(Function::Round, a) => (f64::round_ties_even, 1.0, a, None),
        Step::Apply(Function::Trunc, a) => (f64::trunc, 1.0, a, None),
        Step::Apply(Function::Sin | Function::Cos, a) => (f64::floor, TAU, a, None),
        Step::Binary(BinaryOp::FloorDiv | BinaryOp::Remainder, a, b) => (f64::floor, 1.0, a, Some(b)),
        Step::Binary(BinaryOp::TruncDiv | BinaryOp::Fmod, a, b) => (f64::trunc, 1.0, a, Some(b)),
        _ => return None,
    };
    let point = |code: i32| {
        let values = chain.values(input.real(code), |exact| exact);
        (input.real(code), values[argument] / divisor.map_or(length, |divisor| values[divisor]))
    };
    let points = (input.min..=input.max).step_by(KNOT_SPACING as usize).map(point).collect_vec();
    let ends = [points.first()?.1, points.last()?.1];
    let mut between = points.into_iter().filter(|(_, phase)| !ends.contains(phase));
    let (first, last) = (between.next()?, between.next_back()?);
    let slope = (last.1 - first.1) / (last.0 - first.0);
    // The sum's own rounding error would move a jump off zero.
    let offset = f64::from((first.1 - slope * first.0 + 1.0) as f32) - 1.0;
    (slope.is_normal() && offset.is_finite()).then_some(Period { slope, offset, rounding })
}

/// Codes that count steps.
fn steps() -> Quantization {
    Quantization::new(Width::Int16, 1.0, 0)
}

fn shifted_right(x: Val<'_>, bits: u32) -> Val<'_> {
    x.binary(Op::ArithmeticRightShift { round: false }, f64::from(bits))
}

fn plus(x: Val<'_>, number: i32) -> Val<'_> {
    if number == 0 { x } else { x + f64::from(number) }
}

impl<'e> Codes<'e> {
    /// `scale` is that of the knots.
    pub(super) fn table16(self, knots: Vec<i16>, scale: f64) -> Wide<'e> {
        let val = self.val.table(Tensor::new(&[knots.len()], knots));
        Wide { val, scale: scale / f64::from(KNOT_SPACING), bound: f64::from(KNOT_SPACING << 15) }
    }

    /// The result in its own steps. Tables are rounded and added in 16 bits, in which an NPU fuses each step.
    pub(super) fn in_pieces(self, pieces: &Pieces) -> Wide<'e> {
        let x = Self::new(self.val, steps());
        let base = match &pieces.base {
            Base::Table(knots) => x.table16(knots.clone(), 1.0),
            Base::Halved(knots) => x.rounded_table(knots).wide().scaled(2.0),
            Base::Lines(lines) => x.along_lines(lines),
            Base::Periodic(periodic) => x.by_periods(periodic),
        };
        pieces.patches.iter().fold(base, |sum, patch| sum.narrow(steps()).wide().plus(x.patch(patch).wide()))
    }

    fn rounded_table(self, knots: &[i16]) -> Self {
        self.table16(knots.to_vec(), 1.0).narrow(steps())
    }

    fn patch(self, Patch { centre, zoom, knots }: &Patch) -> Self {
        let centre = Self::new(self.val.like((*centre).into()), steps());
        self.wide().minus(centre.wide()).scaled((*zoom).into()).narrow(steps()).rounded_table(knots)
    }

    fn along_lines(self, Lines { borders, values, slopes }: &Lines) -> Wide<'e> {
        let spacing = f64::from(KNOT_SPACING);
        let floor = |x: Wide<'e>| {
            x.with(shifted_right(x.val, KNOT_SPACING.ilog2()), spacing.recip())
                .scaled(spacing)
                .narrow(steps())
        };
        let knot = floor(self.wide().plus(floor(self.wide()).rounded_table(borders).wide()));
        let Some(slopes) = slopes else { return knot.table16(values.clone(), 1.0) };
        let distance = self.wide().minus(knot.wide()).narrow(steps());
        let rise = distance.wide().times(knot.rounded_table(slopes).wide(), 1.0).scaled(spacing.recip());
        knot.rounded_table(values).wide().plus(rise.narrow(steps()).wide())
    }

    fn by_periods(self, periodic: &Periodic) -> Wide<'e> {
        let &Periodic {
            codes: [min, max],
            multiplier,
            offset,
            bias,
            extra_bias,
            fraction_bits,
            rise,
            ref knots,
        } = periodic;
        let x = self.convert(Quantization { min: min.into(), max: max.into(), ..self.quantization });
        let phase = plus(x.wide().val.mul_shifted(f64::from(multiplier), Periodic::SHIFT), offset);
        let biased = match extra_bias {
            0 => phase,
            _ => phase - shifted_right(phase, i32::BITS - 1) * f64::from(extra_bias),
        };
        let whole = shifted_right(plus(biased, bias), fraction_bits);
        let wide = |val, scale| Wide { val, scale, bound: WIDE_BOUND };
        let climbed = match rise == 1 << Periodic::RISE_SHIFT {
            true => wide(whole, 1.0),
            false => wide(whole.mul_shifted(f64::from(rise), Periodic::RISE_SHIFT), 1.0),
        };
        let Some(knots) = knots else { return climbed };
        let unit = f64::from(1 << fraction_bits);
        let rest = Wide { val: phase - whole * unit, scale: self.reach() / unit, bound: 2.0 * unit };
        let within = rest.narrow(steps()).table16(knots.clone(), 1.0);
        if rise == 0 { within } else { climbed.plus(within.narrow(steps()).wide()) }
    }
}
