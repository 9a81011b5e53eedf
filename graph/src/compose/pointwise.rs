//! Arithmetic and tests that mean the same for floats, integers and bools.

use crate::Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
use crate::Function::{Abs, Clamp, Reciprocal, Sign};
use crate::{BinaryOp, Comparison, DType, Function, Reduction, Val};

/// `value` in every element of `shape`, without a constant of that size.
pub fn filled<'b>(like: Val<'b>, shape: &[usize], value: f64) -> Val<'b> {
    like.builder().scalar(like.dtype(), value).broadcast_to(shape)
}

/// On bools, sums and maxima are "or", and products and minima are "and".
pub fn apply<'b>(op: BinaryOp, x: Val<'b>, y: Val<'b>) -> Val<'b> {
    match (x.dtype(), op) {
        (DType::Bool, BinaryOp::Add | BinaryOp::Max) => x | y,
        (DType::Bool, BinaryOp::Mul | BinaryOp::Min) => x & y,
        _ => x.binary(op, y),
    }
}

/// On bools, a sum is "any" and a product is "all".
pub fn for_type(reduction: Reduction, dtype: DType) -> Reduction {
    match (dtype, reduction) {
        (DType::Bool, Reduction::Sum) => Reduction::Max,
        (DType::Bool, Reduction::Product) => Reduction::Min,
        _ => reduction,
    }
}

/// `x * factor`, with no step where that is 1.
pub fn scaled(x: Val<'_>, factor: f64) -> Val<'_> {
    if factor == 1.0 { x } else { apply(BinaryOp::Mul, x, filled(x, &[], factor)) }
}

/// As PyTorch, which takes a root for an exponent of one half: the two differ at -inf.
pub fn power(x: Val<'_>, exponent: f64) -> Val<'_> {
    match exponent {
        1.0 => x,
        0.5 => x.map(Function::Sqrt),
        -0.5 => x.map(Function::Rsqrt),
        -1.0 => x.map(Function::Reciprocal),
        _ => x.map(Function::Power { exponent }),
    }
}

pub fn abs(x: Val<'_>) -> Val<'_> {
    match x.dtype() {
        DType::F32 | DType::F16 | DType::BF16 | DType::F8E4M3 | DType::F8E5M2 => x.map(Abs),
        DType::Bool | DType::U8 => x,
        _ => x.max(-x),
    }
}

pub fn sign(x: Val<'_>) -> Val<'_> {
    match x.dtype() {
        DType::F32 | DType::F16 | DType::BF16 | DType::F8E4M3 | DType::F8E5M2 => x.map(Sign),
        DType::Bool => x,
        DType::U8 => x.min(1.0),
        _ => x.min(1.0).max(-1.0),
    }
}

pub fn square(x: Val<'_>) -> Val<'_> {
    if x.dtype().is_float() { power(x, 2.0) } else { apply(BinaryOp::Mul, x, x) }
}

pub fn is_nan(x: Val<'_>) -> Val<'_> {
    if x.dtype().is_float() {
        x.compare(Ne, x)
    } else {
        x.builder().scalar(DType::Bool, 0.0).broadcast_to(&x.shape())
    }
}

/// Whether `x` is negative or -0, which only its reciprocal tells from 0.
pub fn sign_bit(x: Val<'_>) -> Val<'_> {
    match x.dtype() {
        DType::F32 | DType::F16 | DType::BF16 | DType::F8E4M3 | DType::F8E5M2 => {
            x.compare(Lt, 0.0) | x.map(Reciprocal).compare(Lt, 0.0)
        }
        _ => x.cast(DType::I64).compare(Lt, 0.0),
    }
}

/// Bools compare as 0 and 1.
pub fn holds<'b>(comparison: Comparison, x: Val<'b>, y: Val<'b>) -> Val<'b> {
    match (x.dtype(), comparison) {
        (DType::Bool, Eq) => !(x ^ y),
        (DType::Bool, Ne) => x ^ y,
        (DType::Bool, Lt) => !x & y,
        (DType::Bool, Le) => !x | y,
        (DType::Bool, Gt | Ge) => holds(comparison.mirrored(), y, x),
        _ => x.compare(comparison, y),
    }
}

/// Where the bounds cross, the upper one wins.
pub fn between(x: Val<'_>, min: f64, max: f64) -> Val<'_> {
    let Some(range) = x.dtype().range() else {
        return if min.is_nan() || max.is_nan() {
            x * f64::NAN
        } else {
            x.map(Clamp { min: min.min(max), max })
        };
    };
    let bound = |op, x, bound| apply(op, x, filled(x, &[], bound));
    let raised = if min > *range.start() as f64 { bound(BinaryOp::Max, x, min) } else { x };
    if max < *range.end() as f64 { bound(BinaryOp::Min, raised, max) } else { raised }
}

/// `x` times `slopes` where it is negative.
pub fn prelu<'b>(x: Val<'b>, slopes: Val<'b>) -> Val<'b> {
    match slopes.as_constant().and_then(|slopes| slopes.uniform()) {
        Some(slope) if x.dtype().is_float() => x.map(Function::LeakyRelu { slope }),
        _ => between(x, 0.0, f64::INFINITY) + between(x, f64::NEG_INFINITY, 0.0) * slopes,
    }
}
