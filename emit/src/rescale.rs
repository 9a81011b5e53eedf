//! RESCALE: multiplying by a real factor, as an integer multiplier and a shift.

use fixed::types::{I1F15, I1F31};
use itertools::Itertools;
use tosa::{DType, Op, Rounding, Tensor};

use super::{MAX_RANK, Val};

pub const LONGEST_SHIFT: i32 = 62;

/// The factor `mantissa / 2^shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier {
    mantissa: i64,
    shift: i32,
}

impl Multiplier {
    /// The nearest to `factor` for an input of this type: int48 takes 16-bit multipliers, all others 32-bit.
    pub fn new(factor: f64, input: DType) -> Self {
        let (fraction, exponent) = libm::frexp(factor);
        let (mantissa, bits): (i64, _) = match input {
            DType::Int48 => (I1F15::saturating_from_num(fraction).to_bits().into(), I1F15::FRAC_NBITS),
            _ => (I1F31::saturating_from_num(fraction).to_bits().into(), I1F31::FRAC_NBITS),
        };
        let shift = bits as i32 - exponent;
        let excess = (shift - LONGEST_SHIFT).clamp(0, 63);
        Self { mantissa: mantissa >> excess, shift: shift.min(LONGEST_SHIFT) }
    }

    pub fn apply(self, value: i64) -> i64 {
        (value * self.mantissa + (1 << (self.shift - 1))) >> self.shift
    }

    /// TOSA requires the input of a 32-bit multiplier to stay below this.
    pub fn input_limit(self) -> f64 {
        f64::from(self.shift - 1).exp2()
    }
}

/// RESCALE with one factor, or one for each channel. The caller keeps the result within what TOSA defines, about 2^29.
pub fn rescale<'e>(
    x: Val<'e>,
    zero_point: i32,
    factors: &[f64],
    dtype: DType,
    result_zero_point: i32,
) -> Val<'e> {
    rescale_with(Rounding::Single, x, zero_point, factors, dtype, result_zero_point)
}

/// As [`rescale`]. Only 32-bit multipliers can round twice.
pub fn rescale_with<'e>(
    rounding: Rounding,
    x: Val<'e>,
    zero_point: i32,
    factors: &[f64],
    dtype: DType,
    result_zero_point: i32,
) -> Val<'e> {
    if x.rank() > MAX_RANK {
        let rows = x.reshape(&[x.size() / factors.len(), factors.len()]);
        return rescale_with(rounding, rows, zero_point, factors, dtype, result_zero_point)
            .reshape(&x.shape());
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
        rounding: if scale32 { rounding } else { Rounding::Single },
        per_channel,
        input_unsigned: false,
        output_unsigned: false,
    };
    emitter.add(op, &operands, dtype, &x.shape())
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
