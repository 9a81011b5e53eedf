//! The scalar functions, and their exact values.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::sync::Arc;

use super::{BinaryOp, Comparison, Grid};

/// A function of one float. It stays whole until lowering, which makes it a float recipe or a table.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Function {
    Abs,
    Neg,
    Sign,
    Floor,
    Ceil,
    /// To the nearest integer, ties to even.
    Round,
    Trunc,
    Reciprocal,
    Sqrt,
    Rsqrt,
    Exp,
    Exp2,
    Expm1,
    Log,
    Log2,
    Log10,
    Log1p,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Erfc,
    Erfinv,
    Sigmoid,
    LogSigmoid,
    Silu,
    Mish,
    Gelu,
    GeluTanh,
    Hardswish,
    Hardsigmoid,
    Hardshrink {
        lambda: f64,
    },
    LeakyRelu {
        slope: f64,
    },
    Softplus {
        beta: f64,
        threshold: f64,
    },
    /// `scale * x` above zero, and `scale * alpha * expm1(input_scale * x)` elsewhere.
    Elu {
        alpha: f64,
        scale: f64,
        input_scale: f64,
    },
    /// `min <= max`, and either may be infinite. NaN stays NaN.
    Clamp {
        min: f64,
        max: f64,
    },
    Power {
        exponent: f64,
    },
    Chain(Arc<Chain>),
}

impl Function {
    pub const RELU: Self = Self::Clamp { min: 0.0, max: f64::INFINITY };

    pub fn value(&self, x: f64) -> f64 {
        match *self {
            Self::Abs => x.abs(),
            Self::Neg => -x,
            Self::Sign => f64::from(x > 0.0) - f64::from(x < 0.0),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Round => x.round_ties_even(),
            Self::Trunc => x.trunc(),
            Self::Reciprocal => x.recip(),
            Self::Sqrt => x.sqrt(),
            Self::Rsqrt => x.sqrt().recip(),
            Self::Exp => libm::exp(x),
            Self::Exp2 => libm::exp2(x),
            Self::Expm1 => libm::expm1(x),
            Self::Log => libm::log(x),
            Self::Log2 => libm::log2(x),
            Self::Log10 => libm::log10(x),
            Self::Log1p => libm::log1p(x),
            Self::Sin => libm::sin(x),
            Self::Cos => libm::cos(x),
            Self::Tan => libm::tan(x),
            Self::Asin => libm::asin(x),
            Self::Acos => libm::acos(x),
            Self::Atan => libm::atan(x),
            Self::Sinh => libm::sinh(x),
            Self::Cosh => libm::cosh(x),
            Self::Tanh => libm::tanh(x),
            Self::Asinh => libm::asinh(x),
            // libm gives a number far below -1.
            Self::Acosh if x < 1.0 => f64::NAN,
            Self::Acosh => libm::acosh(x),
            Self::Atanh => libm::atanh(x),
            Self::Erf => libm::erf(x),
            Self::Erfc => libm::erfc(x),
            Self::Erfinv => erfinv(x),
            Self::Sigmoid => sigmoid(x),
            Self::LogSigmoid => -softplus(-x),
            Self::Silu => x * sigmoid(x),
            Self::Mish => x * libm::tanh(softplus(x)),
            Self::Gelu => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
            Self::GeluTanh => x * sigmoid(2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x)),
            Self::Hardswish => x * Self::Hardsigmoid.value(x),
            Self::Hardsigmoid => (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Self::Hardshrink { lambda } if x.abs() <= lambda => 0.0,
            Self::LeakyRelu { slope } if x < 0.0 => x * slope,
            Self::Softplus { beta, threshold } if x * beta <= threshold => softplus(x * beta) / beta,
            Self::Hardshrink { .. } | Self::LeakyRelu { .. } | Self::Softplus { .. } => x,
            Self::Elu { scale, .. } if x > 0.0 => scale * x,
            Self::Elu { alpha, scale, input_scale } => scale * alpha * libm::expm1(input_scale * x),
            Self::Clamp { min, max } => x.clamp(min, max),
            // PyTorch takes these as roots, which differ from powers at -0 and -inf.
            Self::Power { exponent: 0.5 } => Self::Sqrt.value(x),
            Self::Power { exponent: -0.5 } => Self::Rsqrt.value(x),
            Self::Power { exponent } => libm::pow(x, exponent),
            Self::Chain(ref chain) => chain.value(x),
        }
    }
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + libm::log1p(libm::exp(-x.abs()))
}

/// Newton's method, from a guess that is right at both ends of the domain.
fn erfinv(y: f64) -> f64 {
    let magnitude = y.abs();
    let mut x = (-libm::log1p(-y * y)).sqrt() / FRAC_2_SQRT_PI;
    if x.is_finite() {
        for _ in 0..12 {
            // Near 1 the complement keeps the digits that erf rounds away.
            let excess =
                if magnitude < 0.5 { libm::erf(x) - magnitude } else { 1.0 - magnitude - libm::erfc(x) };
            x -= excess / (FRAC_2_SQRT_PI * libm::exp(-x * x) + x * excess);
        }
    }
    x.copysign(y)
}

/// An expression of one variable. Steps name earlier steps by position, and the last one is the result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chain {
    pub steps: Vec<Step>,
}

/// A comparison gives 0 or 1, which is also what `Select` and the bitwise operators take.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Variable,
    Constant(f64),
    Apply(Function, usize),
    Binary(BinaryOp, usize, usize),
    Compare(Comparison, usize, usize),
    Select(usize, usize, usize),
    /// A rounding that the model's author chose, on a grid with one scale.
    FakeQuant(Grid, usize),
}

impl Chain {
    pub fn value(&self, x: f64) -> f64 {
        self.values(x, |exact| exact).pop().unwrap_or(x)
    }

    /// The value of each step, where each is `stored` before the next reads it.
    pub fn values(&self, x: f64, stored: impl Fn(f64) -> f64) -> Vec<f64> {
        let mut values: Vec<f64> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            values.push(stored(match *step {
                Step::Variable => x,
                Step::Constant(value) => value,
                Step::Apply(ref function, a) => function.value(values[a]),
                Step::Binary(op, a, b) => op.value(values[a], values[b]),
                Step::Compare(comparison, a, b) => f64::from(comparison.holds(values[a], values[b])),
                Step::Select(condition, a, b) => values[if values[condition] == 0.0 { b } else { a }],
                Step::FakeQuant(ref grid, a) => f64::from(grid.round(values[a] as f32, 0)),
            }));
        }
        values
    }
}
