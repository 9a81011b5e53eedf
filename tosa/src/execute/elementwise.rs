//! Operators that work element by element. Integers and bools compute in `i32`, floats in `f32`,
//! and transcendental functions in `f64`.

use itertools::izip;

use super::layout::broadcast;
use super::{Outcome, single};
use crate::element::{Stored, with_element};
use crate::{DType, Element, NanMode, Op, Tensor, TensorInfo};

const OVERFLOWS: &str = "the result overflows int32";

pub(super) fn evaluate(op: &Op, operands: &[Tensor], result: &TensorInfo) -> Outcome {
    let (x, shape) = (&operands[0], &result.shape[..]);
    let value = match op {
        Op::Cast if x.dtype().is_float() && !result.dtype.is_float() => {
            try_map(x, "no integer stands for it", |x: f32| (!x.is_nan()).then_some(x))?
        }
        Op::Cast => x.clone(),
        &Op::Clamp { min, max, nan_mode } => with_element!(x.dtype(), T => {
            let (min, max) = (T::from_float(min), T::from_float(max));
            map(x, |x: T| minimum(maximum(x, min, nan_mode), max, nan_mode))
        }),
        Op::Select => with_element!(result.dtype, T => select::<T>(operands, shape)),
        Op::Table => table(x, &operands[1])?,
        _ if x.dtype().is_float() => float(op, operands, shape)?,
        _ => integer(op, operands, shape)?,
    };
    Ok(value.cast(result.dtype))
}

fn float(op: &Op, operands: &[Tensor], shape: &[usize]) -> Outcome {
    let (x, pair) = (&operands[0], Pair { operands, shape });
    let function = |f: fn(f64) -> f64| map(x, |x: f32| f(x.into()) as f32);
    Ok(match *op {
        Op::Abs => map(x, f32::abs),
        Op::Negate => map(x, |x: f32| -x),
        Op::Reciprocal => map(x, f32::recip),
        Op::Ceil => function(f64::ceil),
        Op::Floor => function(f64::floor),
        Op::Cos => function(libm::cos),
        Op::Sin => function(libm::sin),
        Op::Erf => function(libm::erf),
        Op::Exp => function(libm::exp),
        Op::Log => function(libm::log),
        Op::Tanh => function(libm::tanh),
        Op::Rsqrt => function(|x| x.sqrt().recip()),
        Op::Sigmoid => function(|x| (1.0 + libm::exp(-x)).recip()),
        Op::Add => pair.zip(|a: f32, b| a + b),
        Op::Sub => pair.zip(|a: f32, b| a - b),
        Op::Mul => pair.zip(|a: f32, b| a * b),
        Op::Pow => {
            pair.try_zip("both must be finite, and the base positive, or 0 to a positive power", pow)?
        }
        _ => order::<f32>(op, pair),
    })
}

fn pow(base: f32, power: f32) -> Option<f32> {
    let defined = base.is_finite() && power.is_finite() && (base > 0.0 || base == 0.0 && power > 0.0);
    defined.then(|| libm::pow(base.into(), power.into()) as f32)
}

fn integer(op: &Op, operands: &[Tensor], shape: &[usize]) -> Outcome {
    let (x, pair) = (&operands[0], Pair { operands, shape });
    let bits = x.dtype().bits() as i32;
    let shift = |f: &dyn Fn(i32, i32) -> i32| {
        pair.try_zip(&format!("a shift must be from 0 to {}", bits - 1), |a, b| {
            (0..bits).contains(&b).then(|| f(a, b))
        })
    };
    Ok(match *op {
        Op::Abs => try_map(x, OVERFLOWS, i32::checked_abs)?,
        Op::BitwiseNot => map(x, |x: i32| !x),
        Op::LogicalNot => map(x, |x: bool| !x),
        Op::Clz => map(x, |x: i32| x.leading_zeros() as i32),
        Op::Negate => {
            let (offset, max) =
                ((single(&operands[1]) + single(&operands[2])) as i32, i32::MAX >> (32 - bits));
            try_map(x, OVERFLOWS, |x| Some(offset.checked_sub(x)?.clamp(!max, max)))?
        }
        Op::Add => pair.try_zip(OVERFLOWS, i32::checked_add)?,
        Op::Sub => pair.try_zip(OVERFLOWS, i32::checked_sub)?,
        Op::IntDiv => pair.try_zip("int32 has no such quotient", i32::checked_div)?,
        Op::Mul => match single(&operands[2]) {
            // Without a shift, the specification asks for the low 32 bits.
            0 => pair.zip(i32::wrapping_mul),
            shift => pair.try_zip(OVERFLOWS, |a: i32, b| {
                let halves = (i64::from(a) * i64::from(b)) >> (shift - 1);
                i32::try_from((halves + 1) >> 1).ok()
            })?,
        },
        Op::BitwiseAnd | Op::LogicalAnd => pair.zip(|a: i32, b| a & b),
        Op::BitwiseOr | Op::LogicalOr => pair.zip(|a: i32, b| a | b),
        Op::BitwiseXor | Op::LogicalXor => pair.zip(|a: i32, b| a ^ b),
        Op::LogicalLeftShift => shift(&|a, b| a << b)?,
        Op::LogicalRightShift => shift(&|a, b| ((a as u32 & u32::MAX >> (32 - bits)) >> b) as i32)?,
        Op::ArithmeticRightShift { round } => {
            shift(&|a, b| (a >> b) + if round && b > 0 { a >> (b - 1) & 1 } else { 0 })?
        }
        _ => order::<i32>(op, pair),
    })
}

fn order<T: Element>(op: &Op, pair: Pair<'_>) -> Tensor {
    match *op {
        Op::Maximum { nan_mode } => pair.zip(|a: T, b| maximum(a, b, nan_mode)),
        Op::Minimum { nan_mode } => pair.zip(|a: T, b| minimum(a, b, nan_mode)),
        Op::Equal => pair.zip(|a: T, b| a == b),
        Op::Greater => pair.zip(|a: T, b| a > b),
        Op::GreaterEqual => pair.zip(|a: T, b| a >= b),
        _ => unreachable!("the type table has no {} of {}", op.name(), T::DTYPE),
    }
}

#[inline]
pub(super) fn maximum<T: Element>(a: T, b: T, mode: NanMode) -> T {
    if a >= b || wins_by_nan(a, b, mode) { a } else { b }
}

#[inline]
pub(super) fn minimum<T: Element>(a: T, b: T, mode: NanMode) -> T {
    if a < b || wins_by_nan(a, b, mode) { a } else { b }
}

#[inline]
fn wins_by_nan<T: Element>(a: T, b: T, mode: NanMode) -> bool {
    let decisive = if mode == NanMode::Propagate { a } else { b };
    decisive.partial_cmp(&decisive).is_none()
}

fn select<T: Element>(operands: &[Tensor], shape: &[usize]) -> Tensor {
    let [condition, a, b] = [0, 1, 2].map(|place| broadcast(&operands[place], shape));
    let choices = izip!(condition.values(), a.values::<T>(), b.values::<T>());
    Tensor::new(shape, choices.map(|(&condition, &a, &b)| if condition { a } else { b }).collect())
}

fn table(x: &Tensor, table: &Tensor) -> Outcome {
    if x.dtype() == DType::Int8 {
        let entries = &table.values::<i8>()[..256];
        return Ok(map(x, |x: i8| entries[usize::from(x as u8 ^ 0x80)]));
    }
    let knots = table.values::<i16>();
    try_map(x, "its two table entries differ by more than int16 holds", |x: i16| {
        let (segment, fraction) = (usize::from(x as u16 ^ 0x8000) >> 7, i32::from(x & 0x7f));
        let slope = knots[segment + 1].checked_sub(knots[segment])?;
        Some((i32::from(knots[segment]) << 7) + i32::from(slope) * fraction)
    })
}

fn map<T: Element, O: Element>(x: &Tensor, f: impl Fn(T) -> O) -> Tensor {
    Tensor::new(x.shape(), x.cast(T::DTYPE).values().iter().map(|&x| f(x)).collect())
}

fn try_map<T: Element, O: Element>(x: &Tensor, why: &str, f: impl Fn(T) -> Option<O>) -> Outcome {
    let x = x.cast(T::DTYPE);
    let values = collect_defined(x.values().iter().copied(), f).map_err(|x| format!("for {x}, {why}"))?;
    Ok(Tensor::new(x.shape(), values))
}

/// The results of `f`, or an item that has none. The loop has no exit, so that it stays tight.
pub(super) fn collect_defined<I: Copy, O: Default>(
    items: impl Iterator<Item = I>,
    f: impl Fn(I) -> Option<O>,
) -> Result<Vec<O>, I> {
    let mut culprit = None;
    let results = items.map(|item| {
        f(item).unwrap_or_else(|| {
            culprit.get_or_insert(item);
            O::default()
        })
    });
    let results = results.collect();
    culprit.map_or(Ok(results), Err)
}

/// The first two operands, and the shape that they broadcast to.
#[derive(Clone, Copy)]
struct Pair<'a> {
    operands: &'a [Tensor],
    shape: &'a [usize],
}

impl Pair<'_> {
    fn both(self, dtype: DType) -> [Tensor; 2] {
        [0, 1].map(|place| broadcast(&self.operands[place].cast(dtype), self.shape))
    }

    fn zip<T: Element, O: Element>(self, f: impl Fn(T, T) -> O) -> Tensor {
        let [a, b] = self.both(T::DTYPE);
        Tensor::new(self.shape, izip!(a.values(), b.values()).map(|(&a, &b)| f(a, b)).collect())
    }

    fn try_zip<T: Element>(self, why: &str, f: impl Fn(T, T) -> Option<T>) -> Outcome {
        let [a, b] = self.both(T::DTYPE);
        let values = collect_defined(izip!(a.values(), b.values()), |(&a, &b)| f(a, b));
        Ok(Tensor::new(self.shape, values.map_err(|(a, b)| format!("for {a} and {b}, {why}"))?))
    }
}
