//! Recipes against exact values, through the executor, which fails on anything UNPREDICTABLE.

use std::sync::Arc;

use emit::{Emitter, Val};
use graph::{BinaryOp, Chain, Comparison, Function, Grid, Step};
use itertools::Itertools;
use tosa::DType::{Fp16, Fp32};
use tosa::{DType, Executor, Target, Tensor, f16};

use super::exponential::{LOG1P_THRESHOLD, log1p};
use super::{binary, fake_quant, function};

const SPECIAL: [f64; 7] = [0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// The result, and the number of operators.
fn run<const N: usize>(
    dtype: DType,
    inputs: [&[f64]; N],
    recipe: impl for<'e> Fn([Val<'e>; N]) -> Val<'e>,
) -> (Vec<f64>, usize) {
    let emitter = Emitter::default();
    emitter.output("y", recipe(inputs.map(|values| emitter.input("x", dtype, &[values.len()]))));
    let graph = emitter.finish().graph;
    graph.validate(Target::FP).unwrap();
    let inputs = inputs.map(|values| Tensor::from_floats(dtype, &[values.len()], values.iter().copied()));
    let result = Executor::new(&graph).unwrap().run(&inputs).unwrap().remove(0);
    assert_eq!(result.dtype(), dtype);
    (result.to_floats(), graph.operators().iter().filter(|operator| !operator.op.is_constant()).count())
}

fn rounded(dtype: DType, value: f64) -> f64 {
    if dtype == Fp16 { f16::from_f64(value).to_f64() } else { f64::from(value as f32) }
}

/// The error in units in the last place. A float32 result below 2⁻¹¹⁶ counts in the units of that size, since
/// the values on the way to it may be subnormal.
fn ulps(dtype: DType, got: f64, exact: f64) -> f64 {
    let nearest = rounded(dtype, exact);
    if got == nearest || (got.is_nan() && exact.is_nan()) {
        return 0.0;
    }
    let (lowest, fraction_bits) = if dtype == Fp16 { (-14.0, 10.0) } else { (-116.0, 23.0) };
    let error = (got - exact).abs() / (exact.abs().log2().floor().max(lowest) - fraction_bits).exp2();
    if error.is_nan() { f64::INFINITY } else { error }
}

/// The worst error of `got`, and its place.
fn worst(dtype: DType, got: &[f64], exact: impl Iterator<Item = f64>) -> (f64, usize) {
    let errors = got.iter().zip(exact).map(|(&got, exact)| ulps(dtype, got, exact));
    errors.zip(0..).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

/// The `reach` floats on each side of `centre`, with both signs.
fn around(dtype: DType, centre: f64, reach: i32) -> impl Iterator<Item = f64> {
    let step = move |by: i32| match dtype {
        Fp16 => f16::from_bits(f16::from_f64(centre).to_bits().saturating_add_signed(by as i16)).to_f64(),
        _ => f32::from_bits((centre as f32).to_bits().saturating_add_signed(by)).into(),
    };
    (-reach..=reach).map(step).flat_map(|x| [x, -x])
}

/// Every size of normal number, densely where activations lie and beside 1, and the special values.
fn sweep(dtype: DType) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut values = Vec::from(SPECIAL);
    for _ in 0..1000 {
        let sizes =
            [(rng.f64() * 253.9 - 126.0).exp2(), rng.f64() * 1.2, rng.f64() * 12.0, rng.f64() * 100.0];
        let beside_one = 1.0 + (rng.f64() - 0.5) * (-24.0 * rng.f64()).exp2();
        values.extend(sizes.into_iter().chain([beside_one]).flat_map(|x| [x, -x]));
    }
    values.extend(around(dtype, 1.0, 3).chain((-9..9).map(|half| f64::from(half) / 2.0)));
    values.into_iter().map(|x| rounded(dtype, x)).collect()
}

fn functions() -> Vec<Function> {
    use Function::*;
    let selu = Elu { alpha: 1.6732632423543772, scale: 1.0507009873554805, input_scale: 1.0 };
    let powers =
        [-5.0, -4.0, -2.0, -1.0, -0.75, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 7.0, 8.0, 10.0, f64::INFINITY];
    let mut functions = vec![
        Hardshrink { lambda: 0.5 },
        LeakyRelu { slope: 0.01 },
        Softplus { beta: 1.0, threshold: 20.0 },
        Softplus { beta: -2.0, threshold: 1.0 },
        Elu { alpha: 2.0, scale: 1.0, input_scale: 0.5 },
        Clamp { min: -1.0, max: 6.0 },
        Function::RELU,
        selu,
    ];
    functions
        .extend([Abs, Neg, Sign, Floor, Ceil, Round, Trunc, Reciprocal, Sqrt, Rsqrt, Exp, Exp2, Expm1, Log]);
    functions
        .extend([Log2, Log10, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh]);
    functions.extend([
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
    ]);
    functions.extend(powers.map(|exponent| Power { exponent }));
    functions
}

#[test]
fn every_function_is_within_8_ulp() {
    let mut failures = Vec::new();
    for dtype in [Fp32, Fp16] {
        let x = sweep(dtype);
        for f in functions() {
            let (got, _) = run(dtype, [&x], |[x]| function(&f, x));
            let (error, at) = worst(dtype, &got, x.iter().map(|&x| f.value(x)));
            if error > if f == Function::Log1p { 2.0 } else { 8.0 } {
                failures.push(format!("{f:?}({:e}) is {:e} in {dtype}: {error:.1} ULP", x[at], got[at]));
            }
        }
    }
    assert_eq!(failures, [""; 0]);
}

/// Zeros, subnormals, epsilon, both thresholds, -1 and below, infinities and NaN.
fn log1p_edges(dtype: DType) -> Vec<f64> {
    let (normal, epsilon, max) = match dtype {
        Fp16 => (f16::MIN_POSITIVE.to_f64(), f16::EPSILON.to_f64(), f16::MAX.to_f64()),
        _ => (f32::MIN_POSITIVE.into(), f32::EPSILON.into(), f32::MAX.into()),
    };
    let centres = [0.0, normal, epsilon / 2.0, epsilon, 1e-3, LOG1P_THRESHOLD, 1.0];
    centres
        .into_iter()
        .flat_map(|centre| around(dtype, centre, 8))
        .chain(SPECIAL)
        .chain([-2.0, max, -max])
        .collect()
}

#[test]
fn log1p_is_within_2_ulp_at_its_edges() {
    for (dtype, threshold) in [Fp32, Fp16].into_iter().cartesian_product([1e-3, LOG1P_THRESHOLD]) {
        let x = log1p_edges(dtype);
        let (got, _) = run(dtype, [&x], |[x]| log1p(x.cast(Fp32), threshold).cast(dtype));
        let (error, at) = worst(dtype, &got, x.iter().map(|x| x.ln_1p()));
        assert!(error <= 2.0, "log1p({:e}) is {error} ULP off in {dtype}, from {threshold}", x[at]);
        for (x, y) in x.iter().zip(got).filter(|(x, _)| x.abs() < 1e-30) {
            assert_eq!(x.to_bits(), y.to_bits(), "zeros keep their sign, and subnormals their value");
        }
    }
}

#[test]
fn log1p_in_int8_is_within_half_a_step_at_its_edges() {
    let codes = |scale, zero_point| lut::Codes { scale, zero_point, min: -128, max: 127 };
    // Codes fall on epsilon, on both thresholds, and on -1 and each side of it.
    for scale in [f32::EPSILON.into(), 1e-3 / 8.0, LOG1P_THRESHOLD / 8.0, 1.0 / 64.0] {
        let table = lut::int8(|x| Function::Log1p.value(x), codes(scale, 0), codes(scale * 1.5, 0));
        for (code, entry) in (-128..).zip(table.entries) {
            let exact = (f64::from(code) * scale).max(-1.0).ln_1p() / (scale * 1.5);
            assert!((f64::from(entry) - exact.max(-128.0)).abs() <= 0.5, "code {code} at scale {scale}");
        }
    }
}

#[test]
fn common_activations_are_short() {
    use Function::*;
    let operators = |f| run(Fp32, [&[0.0]], |[x]| function(&f, x)).1;
    assert_eq!([Silu, Sqrt, Hardsigmoid, Hardswish, Mish, Log1p].map(operators), [2, 2, 3, 4, 8, 20]);
}

#[test]
fn logarithms_of_powers_are_exact() {
    for (f, base, exponents) in [(Function::Log2, 2.0_f64, -46..47), (Function::Log10, 10.0, -30..31)] {
        let x = exponents.clone().map(|exponent| base.powi(exponent)).collect_vec();
        assert_eq!(run(Fp32, [&x], |[x]| function(&f, x)).0, exponents.map(f64::from).collect_vec());
    }
}

#[test]
fn powers_of_two_are_exact() {
    let x = (-149..128).map(f64::from).collect_vec();
    assert_eq!(
        run(Fp32, [&x], |[x]| function(&Function::Exp2, x)).0,
        x.iter().map(|x| x.exp2()).collect_vec()
    );
}

/// Every pair of special values and small numbers, then random pairs up to 2³⁰ apart in size.
fn pairs(dtype: DType) -> (Vec<f64>, Vec<f64>) {
    let mut rng = fastrand::Rng::with_seed(3);
    let small = SPECIAL.into_iter().chain([0.1, -0.5, 2.0, -2.0, 3.0, -3.0, 7.5, 41.0, -123.0]);
    let mut random = || (rng.f64() * 30.0 - 15.0).exp2() * if rng.bool() { 1.0 } else { -1.0 };
    let random = std::iter::repeat_with(|| (random(), random())).take(3000);
    small
        .clone()
        .cartesian_product(small)
        .chain(random)
        .map(|(a, b)| (rounded(dtype, a), rounded(dtype, b)))
        .unzip()
}

#[test]
fn binary_operators_are_within_their_bounds() {
    use BinaryOp::*;
    let bounds =
        [(Div, 2.0), (Pow, 2.0), (Atan2, 8.0), (Remainder, 0.5), (Fmod, 0.0), (FloorDiv, 1.5), (Min, 0.0)];
    for (dtype, (op, bound)) in [Fp32, Fp16].into_iter().cartesian_product(bounds) {
        let (a, b) = pairs(dtype);
        let (got, _) = run(dtype, [&a, &b], |[a, b]| binary(op, a, b));
        let (error, at) = worst(dtype, &got, a.iter().zip(&b).map(|(&a, &b)| op.value(a, b)));
        assert!(error <= bound, "{op}({}, {}) is {} in {dtype}: {error} ULP", a[at], b[at], got[at]);
    }
}

#[test]
fn truncating_division_rounds_the_quotient_first() {
    let (a, b) = pairs(Fp32);
    let (got, _) = run(Fp32, [&a, &b], |[a, b]| binary(BinaryOp::TruncDiv, a, b));
    let (error, at) = worst(Fp32, &got, a.iter().zip(&b).map(|(a, b)| rounded(Fp32, a / b).trunc()));
    assert_eq!(error, 0.0, "{} / {}", a[at], b[at]);
}

#[test]
fn quotients_of_integers_round_exactly() {
    let dividends = |b: i32| [b, 3 * b, 3 * b - 1, -7 * b, (1 << 24) / b * b, (1 << 24) - 1].map(|a| (a, b));
    let (a, b): (Vec<f64>, Vec<f64>) =
        (1..=1000).flat_map(dividends).map(|(a, b)| (f64::from(a), f64::from(b))).unzip();
    let exact = |round: fn(f64) -> f64| a.iter().zip(&b).map(|(a, b)| round(a / b)).collect_vec();
    assert_eq!(run(Fp32, [&a, &b], |[a, b]| binary(BinaryOp::FloorDiv, a, b)).0, exact(f64::floor));
    for (f, round) in [
        (Function::Floor, f64::floor as fn(_) -> _),
        (Function::Ceil, f64::ceil),
        (Function::Trunc, f64::trunc),
    ] {
        assert_eq!(run(Fp32, [&a, &b], |[a, b]| function(&f, binary(BinaryOp::Div, a, b))).0, exact(round));
    }
}

#[test]
fn a_quotient_by_a_constant_rounds_exactly() {
    assert_eq!(
        run(Fp32, [&[40.0, 41.0, 82.0]], |[x]| function(
            &Function::Floor,
            binary(BinaryOp::Div, x, x.like(41.0))
        ))
        .0,
        [0.0, 1.0, 2.0]
    );
}

#[test]
fn a_remainder_beyond_the_long_division_is_nan() {
    assert!(run(Fp32, [&[1e30], &[0.7]], |[a, b]| binary(BinaryOp::Fmod, a, b)).0[0].is_nan());
}

#[test]
fn a_constant_base_gives_the_same_powers() {
    let x = sweep(Fp32);
    for base in [10000.0, 0.25, 1.0, 0.0, -2.0] {
        let (got, _) = run(Fp32, [&x], |[x]| binary(BinaryOp::Pow, x.like(base), x));
        let (error, at) = worst(Fp32, &got, x.iter().map(|&x| base.powf(x)));
        assert!(error <= 1.0, "{base} to the {} is {}", x[at], got[at]);
    }
}

#[test]
fn a_chain_compares_selects_and_rounds() {
    let grid = Grid { axis: None, scales: vec![0.25], zero_points: vec![120], min: -128, max: 127 };
    let steps = vec![
        Step::Variable,
        Step::Constant(0.0),
        Step::Compare(Comparison::Gt, 0, 1),
        Step::FakeQuant(grid, 0),
        Step::Apply(Function::Abs, 0),
        Step::Select(2, 3, 4),
        Step::Binary(BinaryOp::Add, 5, 2),
    ];
    let f = Function::Chain(Arc::new(Chain { steps }));
    assert_eq!(run(Fp32, [&[-0.3125, 0.125, 0.375, 9.0]], |[x]| function(&f, x)).0, [0.3125, 1.0, 1.5, 2.75]);
}

#[test]
fn each_channel_has_its_own_grid() {
    let grid = Grid {
        axis: Some(0),
        scales: vec![0.5, 2.0, 1.0],
        zero_points: vec![0, 0, -126],
        min: -128,
        max: 127,
    };
    assert_eq!(run(Fp16, [&[0.8, 5.0, -9.0]], |[x]| fake_quant(&grid, x)).0, [1.0, 4.0, -2.0]);
}
