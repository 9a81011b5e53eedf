//! Rounding accumulators and codes to a quantization, safely for any scales.

use emit::{Multiplier, Val, rescale, rescale_with};
use itertools::Itertools;
use quant::Quantization;
use tosa::{DType, Rounding, Tensor};

use super::codes::{Codes, code_type};

/// The largest result that a RESCALE is asked for. TOSA's own limit lies between 2^29 and 2^30.
pub(crate) const WIDE_BOUND: f64 = (1 << 28) as f64;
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

/// Accumulators, with one `Channel` for all or one for each place on the last axis, rounded to `result`.
pub(crate) fn narrow_channels<'e>(x: Val<'e>, channels: &[Channel], result: Quantization) -> Codes<'e> {
    narrow(x, 0, channels, result, Rounding::Single)
}

/// As [`narrow_channels`], but with the two roundings that TFLite gives an accumulator.
pub(crate) fn narrow_twice<'e>(x: Val<'e>, channels: &[Channel], result: Quantization) -> Codes<'e> {
    narrow(x, 0, channels, result, Rounding::Double)
}

/// Rounds and saturates for any scales. RESCALE alone is unpredictable once its result passes about 2^29, as it
/// can where the result's range is tiny beside the input's.
fn narrow<'e>(
    x: Val<'e>,
    zero_point: i32,
    channels: &[Channel],
    result: Quantization,
    rounding: Rounding,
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
        Codes::saturated(rescale_with(rounding, x, zero_point, &factors, dtype, result.zero_point), result)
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
        narrow(rescale(x, zero_point, &steps, DType::Int32, 0), 0, &channels, result, rounding)
    }
}

impl Codes<'_> {
    pub(crate) fn convert(self, to: Quantization) -> Self {
        let from = self.quantization;
        if (from.width, from.scale, from.zero_point) != (to.width, to.scale, to.zero_point) {
            narrow(
                self.val,
                from.zero_point,
                &[Channel { scale: from.scale, bound: self.reach() }],
                to,
                Rounding::Single,
            )
        } else if to.min <= from.min && from.max <= to.max {
            Self::new(self.val, to)
        } else {
            Self::saturated(self.val, to)
        }
    }
}
