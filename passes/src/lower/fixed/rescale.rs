//! RESCALE: multiplying by a real factor, as an integer multiplier and a shift.

use fixed::types::{I1F15, I1F31};
use itertools::Itertools;
use quant::Quantization;
use tosa::{DType, Op, Rounding, Tensor};

use super::codes::{Codes, code_type};
use super::wide::WIDE_BOUND;
use crate::emit::{MAX_RANK, Val};

pub(crate) const LONGEST_SHIFT: i32 = 62;
/// With a larger factor, every value but zero saturates a narrow result all the same.
const SATURATING_FACTOR: f64 = (1 << 17) as f64;
/// A 16-bit multiplier stands for nothing larger, since a shift is at least 2.
const LARGEST_16_BIT_FACTOR: f64 = (1 << 12) as f64;

/// What the integers of one channel stand for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Channel {
    pub(crate) scale: f64,
    /// No integer is further from the zero point than this.
    pub(crate) bound: f64,
}

/// The factor `mantissa / 2^shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Multiplier {
    mantissa: i64,
    shift: i32,
}

impl Multiplier {
    /// The nearest to `factor` for an input of this type: int48 takes 16-bit multipliers, all others 32-bit.
    pub(super) fn new(factor: f64, input: DType) -> Self {
        let (fraction, exponent) = libm::frexp(factor);
        let (mantissa, bits): (i64, _) = match input {
            DType::Int48 => (I1F15::saturating_from_num(fraction).to_bits().into(), I1F15::FRAC_NBITS),
            _ => (I1F31::saturating_from_num(fraction).to_bits().into(), I1F31::FRAC_NBITS),
        };
        let shift = bits as i32 - exponent;
        let excess = (shift - LONGEST_SHIFT).clamp(0, 63);
        Self { mantissa: mantissa >> excess, shift: shift.min(LONGEST_SHIFT) }
    }

    pub(super) fn apply(self, value: i64) -> i64 {
        (value * self.mantissa + (1 << (self.shift - 1))) >> self.shift
    }

    /// TOSA requires the input of a 32-bit multiplier to stay below this.
    fn input_limit(self) -> f64 {
        f64::from(self.shift - 1).exp2()
    }
}

/// RESCALE with one factor, or one for each channel. The caller keeps the result within [`WIDE_BOUND`].
pub(crate) fn rescale<'e>(
    x: Val<'e>,
    zero_point: i32,
    factors: &[f64],
    dtype: DType,
    result_zero_point: i32,
) -> Val<'e> {
    if x.rank() > MAX_RANK {
        let rows = x.reshape(&[x.size() / factors.len(), factors.len()]);
        return rescale(rows, zero_point, factors, dtype, result_zero_point).reshape(&x.shape());
    }
    let emitter = x.emitter();
    let scale32 = x.dtype() != DType::Int48;
    let multipliers = factors.iter().map(|&factor| Multiplier::new(factor, x.dtype())).collect_vec();
    let vector = |dtype, field: fn(&Multiplier) -> i64| {
        emitter.constant(Tensor::from_ints(dtype, &[factors.len()], multipliers.iter().map(field)))
    };
    let operands = [
        x,
        vector(if scale32 { DType::Int32 } else { DType::Int16 }, |multiplier| multiplier.mantissa),
        vector(DType::Int8, |multiplier| multiplier.shift.into()),
        x.zero_point(zero_point),
        emitter.number(dtype, 1, result_zero_point.into()),
    ];
    let per_channel = factors.len() > 1;
    let op = Op::Rescale {
        scale32,
        rounding: Rounding::Single,
        per_channel,
        input_unsigned: false,
        output_unsigned: false,
    };
    emitter.add(op, &operands, dtype, &x.shape())
}

/// Accumulators, with one `Channel` for all or one for each place on the last axis, rounded to `result`.
pub(crate) fn narrow_channels<'e>(x: Val<'e>, channels: &[Channel], result: Quantization) -> Codes<'e> {
    narrow(x, 0, channels, result)
}

/// Rounds and saturates for any scales. RESCALE alone is unpredictable once its result passes about 2^29, as it
/// can where the result's range is tiny beside the input's.
pub(super) fn narrow<'e>(
    x: Val<'e>,
    zero_point: i32,
    channels: &[Channel],
    result: Quantization,
) -> Codes<'e> {
    let factors =
        channels.iter().map(|channel| (channel.scale / result.scale).min(SATURATING_FACTOR)).collect_vec();
    let limits =
        factors.iter().map(|&factor| Multiplier::new(factor, DType::Int32).input_limit() - 1.0).collect_vec();
    let is_safe =
        itertools::izip!(channels, &factors, &limits).all(|(channel, &factor, &limit)| match x.dtype() {
            DType::Int48 => channel.bound * factor <= WIDE_BOUND && factor < LARGEST_16_BIT_FACTOR,
            _ => channel.bound <= limit || limit >= f64::from(i32::MAX),
        });
    let dtype = code_type(result.width);
    if is_safe {
        Codes::saturated(rescale(x, zero_point, &factors, dtype, result.zero_point), result)
    } else if x.dtype() == DType::Int32 {
        let shape = (1..=x.rank()).map(|axis| if axis == x.rank() { limits.len() } else { 1 }).collect_vec();
        let limits = x.emitter().constant(Tensor::from_floats(DType::Int32, &shape, limits));
        Codes::saturated(rescale(x.min(limits).max(-limits), 0, &factors, dtype, result.zero_point), result)
    } else {
        let steps = channels.iter().map(|channel| (WIDE_BOUND / channel.bound).min(1.0)).collect_vec();
        let coarser = |(channel, step): (&Channel, &f64)| Channel {
            scale: channel.scale / step,
            bound: channel.bound * step,
        };
        let channels = channels.iter().zip(&steps).map(coarser).collect_vec();
        narrow(rescale(x, zero_point, &steps, DType::Int32, 0), 0, &channels, result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_becomes_a_normalised_mantissa_and_a_shift() {
        let split = |factor, input| {
            let Multiplier { mantissa, shift } = Multiplier::new(factor, input);
            (mantissa, shift)
        };
        assert_eq!(split(1.0, DType::Int8), (1 << 30, 30));
        assert_eq!(split(0.75, DType::Int32), (3 << 29, 31));
        assert_eq!(split(0.75, DType::Int48), (3 << 13, 15));
        assert_eq!(split(2f64.powi(-40), DType::Int32), (1 << 22, 62));
        assert_eq!(split(1e-300, DType::Int32), (0, 62));
    }
}
