//! Float recipes: each scalar function from the operators of TOSA's FP profile.
//!
//! A recipe computes all of its branches and selects among them, so no branch may be UNPREDICTABLE on any
//! input. Only POW could be, and it is called from [`power`] alone. Polynomials that are not Taylor series
//! are fitted for the least relative error over the range that their comment gives.

mod activation;
mod chain;
mod division;
mod exponential;
mod gaussian;
mod power;
mod rounding;
mod steps;
#[cfg(test)]
mod tests;
mod trigonometric;

pub(crate) use division::divide_sharply;
use emit::Val;
use graph::{BinaryOp, Function};
pub(crate) use rounding::fake_quant;
use tosa::{DType, Op};

use self::steps::Steps;

/// `f(x)`, for a float32, float16 or bfloat16 `x`.
pub(crate) fn function<'e>(f: &Function, x: Val<'e>) -> Val<'e> {
    if suits_float16(f) { recipe(f, x) } else { recipe(f, x.cast(DType::Fp32)).cast(x.dtype()) }
}

/// Whether the recipe is so short that it neither overflows nor loses digits in 16 bits.
fn suits_float16(f: &Function) -> bool {
    use Function::*;
    let exact = matches!(f, Abs | Neg | Sign | Floor | Ceil | Trunc | Clamp { .. } | Hardshrink { .. });
    let native = matches!(f, Reciprocal | Rsqrt | Exp | Log | Sin | Cos | Erf | Sigmoid);
    exact || native || matches!(f, Hardswish | Hardsigmoid | LeakyRelu { .. })
}

fn recipe<'e>(f: &Function, x: Val<'e>) -> Val<'e> {
    match *f {
        Function::Abs => x.abs(),
        Function::Neg => -x,
        Function::Sign => x.greater(0.0).select(x.like(1.0), x.less(0.0).select(x.like(-1.0), 0.0)),
        Function::Floor => division::sharpened(x).unary(Op::Floor),
        Function::Ceil => division::sharpened(x).unary(Op::Ceil),
        Function::Round => rounding::round(x),
        Function::Trunc => rounding::trunc(division::sharpened(x)),
        Function::Reciprocal => x.recip(),
        Function::Sqrt => x.sqrt(),
        Function::Rsqrt => x.unary(Op::Rsqrt),
        Function::Exp => x.exp(),
        Function::Exp2 => power::exp2(x),
        Function::Expm1 => exponential::expm1(x),
        Function::Log => x.ln(),
        Function::Log2 => power::logarithm(2.0, x),
        Function::Log10 => power::logarithm(10.0, x),
        Function::Log1p => exponential::log1p(x, exponential::LOG1P_THRESHOLD),
        Function::Sin => x.unary(Op::Sin),
        Function::Cos => x.unary(Op::Cos),
        Function::Tan => x.unary(Op::Sin) * x.unary(Op::Cos).recip(),
        Function::Asin => trigonometric::asin(x),
        Function::Acos => trigonometric::acos(x),
        Function::Atan => trigonometric::atan(x),
        Function::Sinh => exponential::sinh(x),
        Function::Cosh => exponential::cosh(x),
        Function::Tanh => exponential::tanh(x),
        Function::Asinh => exponential::asinh(x),
        Function::Acosh => exponential::acosh(x),
        Function::Atanh => exponential::atanh(x),
        Function::Erf => x.unary(Op::Erf),
        Function::Erfc => gaussian::erfc(x),
        Function::Erfinv => gaussian::erfinv(x),
        Function::Sigmoid => x.unary(Op::Sigmoid),
        Function::LogSigmoid => activation::log_sigmoid(x),
        Function::Silu => x * x.unary(Op::Sigmoid),
        Function::Mish => activation::mish(x),
        Function::Gelu => gaussian::gelu(x),
        Function::GeluTanh => gaussian::gelu_tanh(x),
        Function::Hardswish => x * activation::hardsigmoid(x),
        Function::Hardsigmoid => activation::hardsigmoid(x),
        Function::Hardshrink { lambda } => activation::hardshrink(x, lambda),
        Function::LeakyRelu { slope } => x.less(0.0).select(x.times(slope), x),
        Function::Softplus { beta, threshold } => activation::softplus(x, beta, threshold),
        Function::Elu { alpha, scale, input_scale } => activation::elu(x, alpha, input_scale).times(scale),
        Function::Clamp { min, max } => x.clamp(min, max),
        Function::Power { exponent } => power::with_exponent(x, exponent),
        Function::Chain(ref chain) => chain::evaluate(chain, x),
    }
}

/// `op(a, b)`, for floats of one type and rank. The bitwise operators take 0 and 1.
pub(crate) fn binary<'e>(op: BinaryOp, a: Val<'e>, b: Val<'e>) -> Val<'e> {
    let in_float32 =
        |recipe: fn(Val<'e>, Val<'e>) -> Val<'e>| recipe(a.widened(), b.widened()).cast(a.dtype());
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Min | BinaryOp::And => a.min(b),
        BinaryOp::Max | BinaryOp::Or => a.max(b),
        BinaryOp::Xor => (a - b).abs(),
        BinaryOp::Div => in_float32(division::divide),
        BinaryOp::FloorDiv => in_float32(division::floor_divide),
        BinaryOp::TruncDiv => rounding::trunc(in_float32(division::divide_sharply)),
        BinaryOp::Remainder => in_float32(division::remainder),
        BinaryOp::Fmod => in_float32(division::fmod),
        BinaryOp::Pow => in_float32(power::pow),
        BinaryOp::Atan2 => in_float32(trigonometric::atan2),
        BinaryOp::ShiftLeft => in_float32(|a, b| a * power::exp2(b)),
        BinaryOp::ShiftRight => in_float32(|a, b| (a * power::exp2(-b)).unary(Op::Floor)),
    }
}
