//! Quotients and remainders. TOSA has no float division, and `n * RECIPROCAL(n)` is often just under 1, so
//! whatever rounds a quotient to an integer needs long division.

use emit::Val;
use tosa::Op;

use super::rounding::{leading_bits, round, to_multiple};
use super::steps::Steps;

/// Each digit of the long division has 12 bits, so remainders are exact for quotients up to 2³⁵.
const DIGITS: usize = 3;
/// Above this a quotient has no fraction to get right, and its own rounding error does no harm.
const HUGE: f64 = (1 << 26) as f64;

pub(super) fn divide<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    // The reciprocal of a constant is not folded, so that `sharpened` can still find the divisor.
    a * b.emitter().add_unfolded(Op::Reciprocal, &[b], b.dtype(), &b.shape())
}

/// `a / b`, exact wherever that is a float32, as if from a division that rounds correctly.
pub(crate) fn divide_sharply<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let divisor = Divisor::new(b);
    let rough = a * divisor.reciprocal;
    let digit = leading_bits(rough);
    let sharp = digit + divisor.rest(a, digit) * divisor.reciprocal;
    sharp.abs().less(f64::INFINITY).select(sharp, rough)
}

/// `x`, computed again by [`divide_sharply`] if it is the result of [`divide`].
pub(super) fn sharpened(x: Val<'_>) -> Val<'_> {
    let operands = |x: Val<'_>, op: Op| x.producer().filter(|producer| producer.op == op).map(|it| it.inputs);
    let val = |id| x.emitter().val(id);
    let quotient = operands(x, Op::Mul).filter(|_| x.dtype() == tosa::DType::Fp32).and_then(|factors| {
        Some(divide_sharply(val(factors[0]), val(operands(val(factors[1]), Op::Reciprocal)?[0])))
    });
    quotient.unwrap_or(x)
}

pub(super) fn floor_divide<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let Division { rough, quotient, rest } = Division::new(a, b);
    let floor = (rest * unit(b)).less(0.0).select(quotient - 1.0, quotient);
    // As in PyTorch, an infinite dividend gives NaN unless the divisor is zero.
    let huge = b.equal(0.0).select(rough, rough + a * 0.0);
    rough.abs().greater(HUGE).select(huge, floor)
}

pub(super) fn remainder<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    rest_with_sign(a, b, unit(b))
}

pub(super) fn fmod<'e>(a: Val<'e>, b: Val<'e>) -> Val<'e> {
    rest_with_sign(a, b, unit(a))
}

/// NaN where the quotient has more digits than the division.
fn rest_with_sign<'e>(a: Val<'e>, b: Val<'e>, sign: Val<'e>) -> Val<'e> {
    let (rest, magnitude) = (Division::new(a, b).rest, b.abs());
    let signed = (rest * sign).less(0.0).select(rest + magnitude * sign, rest);
    rest.abs().less(magnitude).select(signed, f64::NAN)
}

/// -1 where `x` is negative, and 1 elsewhere.
fn unit(x: Val<'_>) -> Val<'_> {
    x.less(0.0).select(x.like(-1.0), 1.0)
}

struct Divisor<'e> {
    reciprocal: Val<'e>,
    leading: Val<'e>,
    trailing: Val<'e>,
}

impl<'e> Divisor<'e> {
    fn new(b: Val<'e>) -> Self {
        let leading = leading_bits(b);
        Self { reciprocal: b.recip(), leading, trailing: b - leading }
    }

    /// Exactly what `digit` times the divisor leaves of `a`, where `digit` is the quotient's first 12 bits.
    fn rest(&self, a: Val<'e>, digit: Val<'e>) -> Val<'e> {
        a - digit * self.leading - digit * self.trailing
    }
}

/// `a` is exactly `quotient * b + rest`, where `rest` has either sign and is smaller than `b`.
struct Division<'e> {
    rough: Val<'e>,
    quotient: Val<'e>,
    rest: Val<'e>,
}

impl<'e> Division<'e> {
    fn new(a: Val<'e>, b: Val<'e>) -> Self {
        let divisor = Divisor::new(b);
        let rough = a * divisor.reciprocal;
        let mut quotient = round(leading_bits(rough));
        let mut rest = divisor.rest(a, quotient);
        for _ in 1..DIGITS {
            let digit = to_multiple(leading_bits(rest * divisor.reciprocal), 1.0);
            (quotient, rest) = (quotient + digit, divisor.rest(rest, digit));
        }
        // An infinite divisor cannot be split, and need not be.
        let small = a.abs().less(b.abs());
        Self { rough, quotient: small.select(a.like(0.0), quotient), rest: small.select(a, rest) }
    }
}
