//! Exact integer arithmetic in any type, in the forms that Vela fuses into one operation each.

use tosa::{DType, Op, Tensor};

use crate::emit::Val;
use crate::lower::rescale;

/// [`narrow`] takes values up to this.
pub(super) const NARROWABLE: f64 = ((1 << 29) - 1) as f64;

/// `x` in another type, saturated.
pub(super) fn narrow(x: Val<'_>, dtype: DType) -> Val<'_> {
    match x.as_constant() {
        _ if x.dtype() == dtype => x,
        Some(constant) => {
            x.emitter().constant(Tensor::from_floats(dtype, constant.shape(), constant.to_floats()))
        }
        None => rescale(x, 0, &[1.0], dtype, 0),
    }
}

/// `x` in int32.
pub(super) fn widen(x: Val<'_>) -> Val<'_> {
    narrow(x, DType::Int32)
}

/// `x` where `mask` is 1, and zero where it is 0.
pub(super) fn masked<'e>(x: Val<'e>, mask: Val<'e>) -> Val<'e> {
    narrow(x * narrow(mask, x.dtype()), x.dtype())
}

/// The value of a constant whose elements are all the same.
pub(super) fn uniform(x: Val<'_>) -> Option<i64> {
    let values = x.as_constant()?.to_ints();
    values.iter().all(|&value| value == values[0]).then(|| values[0])
}

/// What a RESCALE multiplies each channel by.
pub(super) fn factors(multipliers: &Tensor, shifts: &Tensor) -> Vec<f64> {
    let pairs = multipliers.to_floats().into_iter().zip(shifts.to_floats());
    pairs.map(|(multiplier, shift)| multiplier / shift.exp2()).collect()
}

/// A bound on the magnitude of an integer tensor, from the last few operators that made it.
pub(super) fn magnitude(x: Val<'_>) -> f64 {
    fn bound(x: Val<'_>, depth: usize) -> f64 {
        let of_type = x.dtype().range().map_or(f64::INFINITY, |range| -(*range.start() as f64));
        let Some(operator) = x.producer().filter(|_| depth > 0) else { return of_type };
        let operand = |at: usize| bound(x.emitter().val(operator.inputs[at]), depth - 1);
        let constant = |at: usize| x.emitter().val(operator.inputs[at]).as_constant();
        of_type.min(match &operator.op {
            Op::Const(constant) => constant.to_floats().into_iter().map(f64::abs).fold(0.0, f64::max),
            Op::Cast | Op::Reshape | Op::Transpose { .. } | Op::Slice | Op::Tile | Op::Abs => operand(0),
            Op::Add | Op::Sub => operand(0) + operand(1),
            Op::Mul => operand(0) * operand(1),
            Op::Maximum { .. } | Op::Minimum { .. } => operand(0).max(operand(1)),
            Op::Rescale { input_unsigned: false, .. } if x.dtype() == DType::Int32 => {
                let Some((multipliers, shifts)) = constant(1).zip(constant(2)) else { return of_type };
                ((operand(0) + operand(3)) * factors(&multipliers, &shifts).into_iter().fold(0.0, f64::max))
                    .ceil()
            }
            _ => of_type,
        })
    }
    bound(x, 6)
}
