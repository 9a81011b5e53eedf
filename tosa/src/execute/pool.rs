//! AVG_POOL2D and MAX_POOL2D.

use std::convert::identity;

use itertools::izip;

use super::elementwise::maximum;
use super::rescale::round_shift;
use super::window::Window;
use super::{Outcome, single};
use crate::element::with_values;
use crate::tensor::element_count;
use crate::{DType, NanMode, Tensor};

/// Folds each window, channel by channel. `finish` is also told how many pixels it covered.
fn fold<T: Copy, A: Copy, O>(
    values: &[T],
    window: &Window,
    shape: &[usize],
    start: impl Fn(T) -> A,
    step: impl Fn(A, T) -> A,
    finish: impl Fn(A, i64) -> O,
) -> Vec<O> {
    let channels = shape[3];
    let mut out = Vec::with_capacity(element_count(shape));
    let mut states = Vec::with_capacity(channels);
    for pixel in 0..element_count(&shape[..3]) {
        let mut count = 0;
        window.for_each_tap(pixel, |_, source| {
            let source = &values[source * channels..][..channels];
            match count {
                0 => states.extend(source.iter().map(|&value| start(value))),
                _ => izip!(&mut states, source).for_each(|(state, &value)| *state = step(*state, value)),
            }
            count += 1;
        });
        out.extend(states.drain(..).map(|state| finish(state, count)));
    }
    out
}

pub(super) fn largest(x: &Tensor, window: &Window, shape: &[usize], mode: NanMode) -> Tensor {
    with_values!(x.data(), values => {
        Tensor::typed(x.dtype(), shape, fold(values, window, shape, identity, |a, b| maximum(a, b, mode), |a, _| a))
    })
}

pub(super) fn average(operands: &[Tensor], window: &Window, shape: &[usize]) -> Outcome {
    let x = &operands[0];
    let Some(range) = x.dtype().range() else {
        let (add, divide) = (|sum, value: f32| sum + f64::from(value), |sum, count| sum / count as f64);
        let means = fold(x.cast(DType::Fp32).values(), window, shape, f64::from, add, divide);
        return Ok(Tensor::from_floats(x.dtype(), shape, means));
    };
    let (input_zp, output_zp) = (single(&operands[1]) as i32, single(&operands[2]));
    let means = fold(
        x.cast(DType::Int32).values(),
        window,
        shape,
        |value: i32| Some(value - input_zp),
        |sum, value| sum?.checked_add(value - input_zp),
        |sum, count| Some((divide(sum?.into(), count) + output_zp).clamp(*range.start(), *range.end())),
    );
    let means: Vec<_> = means.into_iter().collect::<Option<_>>().ok_or("a sum overflows int32")?;
    Ok(Tensor::from_ints(x.dtype(), shape, means))
}

/// Multiplies by the specification's 31-bit reciprocal of `count`.
fn divide(sum: i64, count: i64) -> i64 {
    let bits = i64::BITS - (count - 1).leading_zeros();
    round_shift(sum * ((((1 << 30) + 1) << bits) / count), 30 + bits)
}
