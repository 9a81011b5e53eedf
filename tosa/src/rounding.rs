//! Rounding to the narrow floats, once and with ties to even.
//!
//! An 8-bit float is kept as the `f16` of the same value, which always exists.

use float8::F8E4M3;
use half::{bf16, f16};

/// `half` rounds twice on its way from f64, so a value first loses its excess digits here. Its conversion is then exact.
fn to_precision(value: f64, digits: u32, min_exp: i32) -> f64 {
    if !value.is_finite() {
        return value;
    }
    let step = libm::ilogb(value).max(min_exp - 1) - (digits as i32 - 1);
    libm::scalbn(libm::scalbn(value, -step).round_ties_even(), step)
}

pub(crate) fn nearest_f16(value: f64) -> f16 {
    f16::from_f64(to_precision(value, f16::MANTISSA_DIGITS, f16::MIN_EXP))
}

pub(crate) fn nearest_bf16(value: f64) -> bf16 {
    bf16::from_f32(to_precision(value, bf16::MANTISSA_DIGITS, bf16::MIN_EXP) as f32)
}

/// TOSA does not saturate, and this type has no infinity, so what is too large becomes NaN.
pub(crate) fn nearest_e4m3(value: f64) -> f16 {
    const LARGEST: f64 = 448.0;
    let rounded = to_precision(value, 4, -5);
    if rounded.abs() <= LARGEST { f16::from_f64(rounded) } else { f16::NAN }
}

pub(crate) fn nearest_e5m2(value: f64) -> f16 {
    f16::from_f64(to_precision(value, 3, f16::MIN_EXP))
}

pub(crate) fn decode_e4m3([byte]: [u8; 1]) -> f16 {
    f16::from_f32(F8E4M3::from_bits(byte).to_f32())
}

pub(crate) fn encode_e4m3(value: f16) -> u8 {
    F8E4M3::from_f32(value.to_f32()).to_bits()
}

pub(crate) fn decode_e5m2([byte]: [u8; 1]) -> f16 {
    f16::from_le_bytes([0, byte])
}

pub(crate) fn encode_e5m2(value: f16) -> u8 {
    value.to_le_bytes()[1]
}
