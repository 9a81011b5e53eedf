//! Exact integer arithmetic in any type, in the forms that Vela fuses into one operation each.

use emit::{Val, rescale};
use tosa::{DType, NanMode, Op, Tensor};

use crate::analysis::range::Range;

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

/// A bound on the magnitude of an integer tensor.
pub(super) fn magnitude(x: Val<'_>) -> f64 {
    x.inspect(Range::of).magnitude()
}

pub(super) fn maximum(x: Val<'_>, axis: usize) -> Val<'_> {
    x.reduce(Op::ReduceMax { axis, nan_mode: NanMode::Propagate }, axis)
}

/// Flipping every bit reverses the order.
pub(super) fn minimum(x: Val<'_>, axis: usize) -> Val<'_> {
    !maximum(!x, axis)
}
