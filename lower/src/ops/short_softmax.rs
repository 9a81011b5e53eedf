//! The int8 softmax of a few scores, such as a classifier's, with no table.
//!
//! An NPU takes longer to load a table than to run a dozen operators on so few elements.

use emit::{Operand, Val};
use ethos::Family;
use graph::Reduction;
use quant::{Quantization, Width};
use tosa::Op;

use crate::fixed::{Codes, Wide};
use crate::reductions::fold_axes;

/// The work grows with the scores, where a table's load does not.
const MOST_SCORES: usize = 32;
/// `exp(-x)` is `(1 - x / 2^n)^(2^n)`, which for this `n` is less than a tenth of a step off.
const SQUARINGS: u32 = 10;
/// The bits after the point: of a power, of which [`MOST_SCORES`] must add up within int32, of a divisor, and of a
/// reciprocal in the making.
const POWER: u32 = 25;
const DIVISOR: u32 = 12;
const INVERSE: u32 = 28;
/// Each squares the error of the first guess, which is 1/17.
const NEWTON_STEPS: usize = 2;

fn fixed(real: f64, bits: u32) -> f64 {
    (real * f64::from(bits).exp2()).round()
}

fn rounding_shift<'e>(x: Val<'e>, amount: impl Operand<'e>) -> Val<'e> {
    x.binary(Op::ArithmeticRightShift { round: true }, amount)
}

/// `None` where the scores are too many, or the scales too far from the usual for these numbers of bits.
pub(super) fn short_softmax<'e>(
    x: Codes<'e>,
    axis: usize,
    result: Quantization,
    npu: Family,
) -> Option<Codes<'e>> {
    let is_int8 = [x.quantization.width, result.width] == [Width::Int8; 2];
    let is_usual = (1e-3..=4.0).contains(&x.quantization.scale) && (1e-3..=1.0).contains(&result.scale);
    if !is_int8 || !is_usual || x.val.size() > MOST_SCORES {
        return None;
    }
    let largest = Codes { val: fold_axes(x.val, Reduction::Max, &[axis]), ..x };
    let steps = largest.wide().val - x.wide().val;
    // An Ethos-U55 waits for its flash whenever a constant is broadcast. A maximum with something smaller
    // copies one to SRAM.
    let smaller = (npu == Family::U55).then(|| fold_axes(steps, Reduction::Sum, &[axis]));
    let number = |value: f64| smaller.map_or_else(|| steps.like(value), |smaller| smaller.max(value));
    let base =
        number(fixed(1.0, POWER)) - steps.mul_shifted(number(fixed(x.quantization.scale, POWER)), SQUARINGS);
    let powers = (0..SQUARINGS).fold(base, |power, _| power.mul_shifted(power, POWER));

    // The factors take the change of scale, so that Vela fuses the last RESCALE into its MUL.
    let (sums, gain) =
        (fold_axes(powers, Reduction::Sum, &[axis]), fixed(result.scale.recip(), 31 - POWER + DIVISOR));
    let factors = match npu {
        Family::U85 => sums.like(gain).binary(Op::IntDiv, rounding_shift(sums, f64::from(POWER - DIVISOR))),
        Family::U55 | Family::U65 => {
            reciprocal(sums).mul_shifted(fixed(result.scale.recip(), 32 - POWER), 30)
        }
    };
    Some(
        Wide { val: powers.mul_shifted(factors, 31), scale: result.scale, bound: 2.0 / result.scale }
            .narrow(result),
    )
}

/// Of a sum of powers, which is at least 1. The result has 29 bits after its point.
fn reciprocal(sum: Val<'_>) -> Val<'_> {
    let zeros = sum.unary(Op::Clz);
    // From 1/2 to 1, with 31 bits after the point.
    let x = sum.binary(Op::LogicalLeftShift, zeros - 1.0);
    let guess = fixed(48.0 / 17.0, INVERSE) - x.mul_shifted(fixed(32.0 / 17.0, INVERSE), 31);
    let inverse = (0..NEWTON_STEPS)
        .fold(guess, |y, _| y.mul_shifted(fixed(2.0, INVERSE) - x.mul_shifted(y, 31), INVERSE));
    rounding_shift(inverse, f64::from(31 - POWER) - zeros)
}
