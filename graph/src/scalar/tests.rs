//! Values against PyTorch's, in float64 and to ten digits.

#![allow(clippy::approx_constant, reason = "the tables hold what PyTorch printed")]

use super::BinaryOp::{self, *};
use super::Function::{self, *};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

const POINTS: [f64; 7] = [-INF, -2.5, -1.0, 0.0, 0.75, 2.5, INF];
#[rustfmt::skip]
const FUNCTIONS: &[(Function, [f64; 7])] = &[
    (Abs, [INF, 2.5, 1.0, 0.0, 0.75, 2.5, INF]),
    (Neg, [INF, 2.5, 1.0, -0.0, -0.75, -2.5, -INF]),
    (Sign, [-1.0, -1.0, -1.0, 0.0, 1.0, 1.0, 1.0]),
    (Floor, [-INF, -3.0, -1.0, 0.0, 0.0, 2.0, INF]),
    (Ceil, [-INF, -2.0, -1.0, 0.0, 1.0, 3.0, INF]),
    (Round, [-INF, -2.0, -1.0, 0.0, 1.0, 2.0, INF]),
    (Trunc, [-INF, -2.0, -1.0, 0.0, 0.0, 2.0, INF]),
    (Reciprocal, [-0.0, -0.4, -1.0, INF, 1.333333333, 0.4, 0.0]),
    (LogSigmoid, [-INF, -2.578889734, -1.313261688, -0.6931471806, -0.3868710061, -0.07888973429, 0.0]),
    (Silu, [NAN, -0.1896454501, -0.2689414214, 0.0, 0.5093840244, 2.31035455, INF]),
    (Mish, [NAN, -0.1968162039, -0.3034014614, 0.0, 0.6100183352, 2.471392305, INF]),
    (Gelu, [NAN, -0.01552416331, -0.1586552539, 0.0, 0.5800294857, 2.484475837, INF]),
    (GeluTanh, [NAN, -0.01508426609, -0.1588080094, 0.0, 0.5799605552, 2.484915734, INF]),
    (Hardswish, [NAN, -0.2083333333, -0.3333333333, 0.0, 0.46875, 2.291666667, INF]),
    (Hardsigmoid, [0.0, 0.08333333333, 0.3333333333, 0.5, 0.625, 0.9166666667, 1.0]),
    (Sqrt, [NAN, NAN, NAN, 0.0, 0.8660254038, 1.58113883, INF]),
    (Rsqrt, [NAN, NAN, NAN, INF, 1.154700538, 0.632455532, 0.0]),
    (Exp, [0.0, 0.08208499862, 0.3678794412, 1.0, 2.117000017, 12.18249396, INF]),
    (Exp2, [0.0, 0.1767766953, 0.5, 1.0, 1.681792831, 5.656854249, INF]),
    (Expm1, [-1.0, -0.9179150014, -0.6321205588, 0.0, 1.117000017, 11.18249396, INF]),
    (Log, [NAN, NAN, NAN, -INF, -0.2876820725, 0.9162907319, INF]),
    (Log2, [NAN, NAN, NAN, -INF, -0.4150374993, 1.321928095, INF]),
    (Log10, [NAN, NAN, NAN, -INF, -0.1249387366, 0.3979400087, INF]),
    (Log1p, [NAN, NAN, -INF, 0.0, 0.5596157879, 1.252762968, INF]),
    (Sin, [NAN, -0.5984721441, -0.8414709848, 0.0, 0.68163876, 0.5984721441, NAN]),
    (Cos, [NAN, -0.8011436155, 0.5403023059, 1.0, 0.7316888689, -0.8011436155, NAN]),
    (Tan, [NAN, 0.7470222972, -1.557407725, 0.0, 0.9315964599, -0.7470222972, NAN]),
    (Asin, [NAN, NAN, -1.570796327, 0.0, 0.848062079, NAN, NAN]),
    (Acos, [NAN, NAN, 3.141592654, 1.570796327, 0.7227342478, NAN, NAN]),
    (Atan, [-1.570796327, -1.19028995, -0.7853981634, 0.0, 0.6435011088, 1.19028995, 1.570796327]),
    (Sinh, [-INF, -6.050204481, -1.175201194, 0.0, 0.8223167319, 6.050204481, INF]),
    (Cosh, [INF, 6.13228948, 1.543080635, 1.0, 1.294683285, 6.13228948, INF]),
    (Tanh, [-1.0, -0.9866142982, -0.761594156, 0.0, 0.6351489524, 0.9866142982, 1.0]),
    (Asinh, [-INF, -1.647231146, -0.881373587, 0.0, 0.6931471806, 1.647231146, INF]),
    (Acosh, [NAN, NAN, NAN, NAN, NAN, 1.566799237, INF]),
    (Atanh, [NAN, NAN, -INF, 0.0, 0.9729550745, NAN, NAN]),
    (Erf, [-1.0, -0.999593048, -0.8427007929, 0.0, 0.7111556337, 0.999593048, 1.0]),
    (Erfc, [2.0, 1.999593048, 1.842700793, 1.0, 0.2888443663, 0.0004069520174, 0.0]),
    (Erfinv, [NAN, NAN, -INF, 0.0, 0.8134198476, NAN, NAN]),
    (Sigmoid, [0.0, 0.07585818002, 0.2689414214, 0.5, 0.6791786992, 0.92414182, 1.0]),
    (Hardshrink { lambda: 0.75 }, [-INF, -2.5, -1.0, 0.0, 0.0, 2.5, INF]),
    (LeakyRelu { slope: 0.1 }, [-INF, -0.25, -0.1, 0.0, 0.75, 2.5, INF]),
    (Softplus { beta: 2.0, threshold: 4.0 }, [0.0, 0.003357674245, 0.06346400552, 0.3465735903, 0.850706639, 2.5, INF]),
    (Elu { alpha: 2.0, scale: 3.0, input_scale: 0.5 }, [-6.0, -4.280971219, -2.360816042, 0.0, 2.25, 7.5, INF]),
    (Clamp { min: -1.0, max: 2.0 }, [-1.0, -1.0, -1.0, 0.0, 0.75, 2.0, 2.0]),
    (Power { exponent: 0.5 }, [NAN, NAN, NAN, 0.0, 0.8660254038, 1.58113883, INF]),
    (Power { exponent: -3.0 }, [-0.0, -0.064, -1.0, INF, 2.37037037, 0.064, 0.0]),
];

const PAIRS: [(f64, f64); 6] = [(7.5, 2.0), (-7.5, 2.0), (7.5, -2.0), (-1.0, INF), (0.0, 0.0), (1.0, 0.0)];
const OPERATORS: &[(BinaryOp, [f64; 6])] = &[
    (FloorDiv, [3.0, -4.0, -4.0, -1.0, NAN, INF]),
    (TruncDiv, [3.0, -3.0, -3.0, -0.0, NAN, INF]),
    (Remainder, [1.5, 0.5, -0.5, INF, NAN, NAN]),
    (Fmod, [1.5, -1.5, 1.5, -1.0, NAN, NAN]),
    (Pow, [56.25, 56.25, 0.01777777778, 1.0, 1.0, 1.0]),
    (Atan2, [1.310193935, -1.310193935, 1.831398719, -0.0, 0.0, 1.570796327]),
];

fn agree(got: f64, expected: f64) -> bool {
    got == expected || (got.is_nan() && expected.is_nan()) || (got / expected - 1.0).abs() < 1e-9
}

#[test]
fn functions_agree_with_pytorch() {
    for (function, values) in FUNCTIONS {
        for (&x, &expected) in POINTS.iter().zip(values) {
            assert!(agree(function.value(x), expected), "{function:?}({x}) is {}", function.value(x));
        }
    }
}

#[test]
fn operators_agree_with_pytorch() {
    for (op, values) in OPERATORS {
        for (&(a, b), &expected) in PAIRS.iter().zip(values) {
            assert!(agree(op.value(a, b), expected), "{op}({a}, {b}) is {}", op.value(a, b));
        }
    }
}

#[test]
fn erfinv_inverts_erfc_far_into_the_tail() {
    for gap in (1..=52).map(|bits| 0.5_f64.powi(bits)) {
        assert!(agree(libm::erfc(Erfinv.value(1.0 - gap)), gap), "{gap}");
    }
}

#[test]
fn integer_division_rounds_as_its_name_says() {
    let all = |a, b| [FloorDiv, Remainder, TruncDiv, Fmod].map(|op| op.integer_value(a, b));
    assert_eq!(all(-7, 2), [-4, 1, -3, -1].map(Some));
    assert_eq!(all(7, -2), [-4, -1, -3, 1].map(Some));
    assert_eq!(all(7, 0), [None; 4]);
}
