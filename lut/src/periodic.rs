//! A function that repeats itself, as `floor`, `remainder` and `sin` do. Integer arithmetic counts its whole periods,
//! however many there are, and a table covers one.

use crate::Codes;
use crate::goal::code_at;
use crate::knots::{self, look_up, saturated};

/// No int32 on the way is larger.
const LARGEST: f64 = (1 << 28) as f64;
/// The table's argument has this many bits after the point.
const REST_BITS: u32 = 15;

/// `x` has been through `slope * x + offset` periods, and `rounding` says how many of those count as whole.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub slope: f64,
    pub offset: f64,
    pub rounding: fn(f64) -> f64,
}

/// ```text
/// phase  = (clamp(x, codes) * multiplier >> SHIFT) + offset
/// whole  = (phase + bias + (phase < 0 ? extra_bias : 0)) >> fraction_bits
/// result = (whole * rise >> RISE_SHIFT) + TABLE((phase - (whole << fraction_bits)) * 2^(15 - fraction_bits))
/// ```
/// Products are rounded to the nearest.
#[derive(Clone, Debug, PartialEq)]
pub struct Periodic {
    /// Beyond these the function is level.
    pub codes: [i16; 2],
    pub multiplier: i32,
    pub offset: i32,
    pub bias: i32,
    pub extra_bias: i32,
    pub fraction_bits: u32,
    pub rise: i32,
    /// `None` where they would all be zero.
    pub knots: Option<Vec<i16>>,
}

fn shifted(value: i64, bits: u32) -> i64 {
    (value + (1 << bits >> 1)) >> bits
}

/// All codes, less the level ends that are too long to be a step of one `period`.
fn varying_codes(exact: &[f64], period: f64) -> [i16; 2] {
    let level = |values: &mut dyn Iterator<Item = &f64>, end: f64| {
        let length = values.take_while(|&&value| value == end).count();
        if length as f64 > 2.0 * period && length < exact.len() { length - 1 } else { 0 }
    };
    let last = exact.len() - 1;
    let (first, last) =
        (level(&mut exact.iter(), exact[0]), last - level(&mut exact.iter().rev(), exact[last]));
    [first, last].map(|place| code_at(place) as i16)
}

impl Periodic {
    pub const SHIFT: u32 = 16;
    pub const RISE_SHIFT: u32 = 15;

    /// `None` if the numbers do not fit int32.
    pub(crate) fn fit(
        f: &dyn Fn(f64) -> f64,
        exact: &[f64],
        period: Period,
        input: Codes,
        output: Codes,
    ) -> Option<Self> {
        let Period { slope, offset, rounding } = period;
        let phase = |code: i64| slope * input.scale * code as f64 + offset;
        let codes = varying_codes(exact, (slope * input.scale).abs().recip());
        let ends = codes.map(|code| phase(code.into()));
        let furthest = if ends[0].abs() > ends[1].abs() { ends[0] } else { ends[1] };
        let bits =
            (LARGEST / (phase(i16::MIN.into()).abs().max(phase(i16::MAX.into()).abs()) + 2.0)).log2().floor();

        let at = |phase: f64| f((phase - offset) / slope);
        let far = (furthest.abs() / 2.0).ceil().copysign(furthest);
        let within = 0.25f64.copysign(furthest);
        let rise = (at(far + within) - at(within)) / far / output.scale;
        if !(bits >= 1.0 && rise.abs() < f64::from(u16::MAX) && rise.abs() * (furthest.abs() + 2.0) < LARGEST)
        {
            return None;
        }
        // Beyond the period around zero, the table holds what the function tends to at its end.
        let end = |sign: f64| {
            let reach = [1.0, 0.5, 0.0].into_iter().find(|reach| rounding(sign * (reach - 0.25)) == 0.0);
            sign * (reach.unwrap_or(0.0) - 1e-5)
        };
        let (low, high) = (end(-1.0), end(1.0));
        let rests =
            Codes { scale: 0.5f64.powi(REST_BITS as i32), zero_point: 0, min: i32::MIN, max: i32::MAX };
        let exact = crate::sample::steps(&|rest| at(rest.clamp(low, high)), crate::INT16, rests, output);
        let knots = knots::nearest(knots::samples(&exact).into_iter());

        let unbiased = Self {
            codes,
            multiplier: (slope * input.scale * (bits + f64::from(Self::SHIFT)).exp2()).round() as i32,
            offset: (offset * bits.exp2()).round() as i32,
            bias: 0,
            extra_bias: 0,
            fraction_bits: bits as u32,
            rise: (rise * f64::from(1 << Self::RISE_SHIFT)).round() as i32,
            knots: knots.iter().any(|&knot| knot != 0).then_some(knots),
        };
        Some(unbiased.biased(|code| rounding(f64::from(phase(code) as f32)) as i64))
    }

    /// With the biases that give each code its number of `whole` periods, or come nearest to that.
    fn biased(self, whole: impl Fn(i64) -> i64) -> Self {
        let unit = 1i64 << self.fraction_bits;
        let [mut above, mut below] = [(-unit, unit); 2];
        for code in (self.codes[0]..=self.codes[1]).map(i64::from) {
            let (low, high) = if self.phase(code) < 0 { &mut below } else { &mut above };
            let least = whole(code) * unit - self.phase(code);
            (*low, *high) = (least.max(*low), (least + unit - 1).min(*high));
        }
        let shared = (above.0.max(below.0), above.1.min(below.1));
        let sides = if shared.0 <= shared.1 { [shared; 2] } else { [above, below] };
        let [bias, below] = sides.map(|(low, high)| if (low..=high).contains(&0) { 0 } else { low as i32 });
        Self { bias, extra_bias: below - bias, ..self }
    }

    fn phase(&self, code: i64) -> i64 {
        let code = code.clamp(self.codes[0].into(), self.codes[1].into());
        shifted(code * i64::from(self.multiplier), Self::SHIFT) + i64::from(self.offset)
    }

    pub(crate) fn at(&self, code: i64) -> i64 {
        let phase = self.phase(code);
        let bias = self.bias + if phase < 0 { self.extra_bias } else { 0 };
        let whole = (phase + i64::from(bias)) >> self.fraction_bits;
        let rest = shifted((phase - (whole << self.fraction_bits)) << REST_BITS, self.fraction_bits);
        let within = self.knots.as_ref().map_or(0, |knots| look_up(knots, rest));
        saturated(shifted(whole * i64::from(self.rise), Self::RISE_SHIFT) + within)
    }

    pub fn steps_per_period(&self) -> f64 {
        f64::from(self.rise) / f64::from(1 << Self::RISE_SHIFT)
    }

    /// How many input codes make one period.
    pub fn length(&self) -> f64 {
        f64::from(self.fraction_bits + Self::SHIFT).exp2() / f64::from(self.multiplier).abs()
    }
}
