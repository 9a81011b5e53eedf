//! Elements in C: types, numbers, and the formulas of functions and binary operators.

use graph::{BinaryOp, Comparison, DType, Function, Grid, Step};
use itertools::Itertools;

/// The type's name and its size.
pub(super) fn element(dtype: DType) -> (&'static str, usize) {
    match dtype {
        DType::Bool | DType::U8 => ("uint8_t", 1),
        DType::I8 => ("int8_t", 1),
        DType::I16 => ("cpu_i16", 2),
        DType::I32 => ("cpu_i32", 4),
        DType::I64 => ("cpu_i64", 8),
        _ => ("cpu_f32", 4),
    }
}

pub(super) fn float(value: f32) -> String {
    not_finite(value.into()).map_or_else(|| format!("({value:e}f)"), str::to_owned)
}

fn real(value: f64) -> String {
    format!("(cpu_real){}", not_finite(value).map_or_else(|| format!("({value:e})"), str::to_owned))
}

fn not_finite(value: f64) -> Option<&'static str> {
    match value {
        f64::INFINITY => Some("INFINITY"),
        f64::NEG_INFINITY => Some("(-INFINITY)"),
        _ => value.is_nan().then_some("NAN"),
    }
}

pub(super) fn integer(value: i64) -> String {
    match value {
        i64::MIN => "INT64_MIN".to_owned(),
        _ if value < 0 => format!("({value})"),
        _ => value.to_string(),
    }
}

pub(super) fn cast(x: &str, from: DType, to: DType) -> String {
    match to {
        DType::Bool => format!("({x} != 0)"),
        _ if from.is_float() && !to.is_float() => format!("({})cpu_whole({x})", element(to).0),
        _ => format!("({}){x}", element(to).0),
    }
}

pub(super) fn compare(comparison: Comparison, a: &str, b: &str) -> String {
    let sign = match comparison {
        Comparison::Eq => "==",
        Comparison::Ne => "!=",
        Comparison::Lt => "<",
        Comparison::Le => "<=",
        Comparison::Gt => ">",
        Comparison::Ge => ">=",
    };
    format!("({a} {sign} {b})")
}

pub(super) fn binary(op: BinaryOp, dtype: DType, a: &str, b: &str) -> String {
    use BinaryOp::*;
    let element = element(dtype).0;
    let wrapping = |sign: &str| format!("({element})((uint64_t){a} {sign} (uint64_t){b})");
    match (op, dtype.is_float()) {
        (Add | Sub | Mul | Div, true) => real_binary(op, a, b),
        (Min | Max, true) => format!("cpu_{op}_float({a}, {b})"),
        (TruncDiv, true) => format!("truncf({a} / {b})"),
        (_, true) => {
            format!("(float){}", real_binary(op, &format!("(cpu_real){a}"), &format!("(cpu_real){b}")))
        }
        (Add, false) => wrapping("+"),
        (Sub, false) => wrapping("-"),
        (Mul, false) => wrapping("*"),
        (And, false) => wrapping("&"),
        (Or, false) => wrapping("|"),
        (Xor, false) => wrapping("^"),
        (_, false) => format!("({element})cpu_{op}_int({a}, {b})"),
    }
}

pub(super) fn real_binary(op: BinaryOp, a: &str, b: &str) -> String {
    use BinaryOp::*;
    match op {
        Add => format!("({a} + {b})"),
        Sub => format!("({a} - {b})"),
        Mul => format!("({a} * {b})"),
        Div => format!("({a} / {b})"),
        TruncDiv => format!("CPU_MATH(trunc)({a} / {b})"),
        Fmod | Pow | Atan2 => format!("CPU_MATH({op})({a}, {b})"),
        FloorDiv | Remainder | Min | Max => format!("cpu_{op}({a}, {b})"),
        And | Or | Xor | ShiftLeft | ShiftRight => {
            format!(
                "(cpu_real){}",
                binary(op, DType::I64, &format!("(int64_t){a}"), &format!("(int64_t){b}"))
            )
        }
    }
}

/// `x` rounded to a grid that has this scale and zero point there.
pub(super) fn fake_quant(grid: &Grid, x: &str, scale: &str, zero_point: &str) -> String {
    format!("cpu_to_grid({x}, {scale}, {zero_point}, {}, {})", float(grid.min as f32), float(grid.max as f32))
}

/// The statements of a C function from the float `given` to a float.
pub(super) fn function_body(function: &Function) -> String {
    let exact = match *function {
        Function::Abs => "fabsf(given)".to_owned(),
        Function::Neg => "-given".to_owned(),
        Function::Round => "rintf(given)".to_owned(),
        Function::Clamp { min, max } => {
            let [min, max] = [min, max].map(|bound| float(bound as f32));
            format!("given < {min} ? {min} : given > {max} ? {max} : given")
        }
        _ => {
            let mut values = vec!["(cpu_real)given".to_owned()];
            let result = apply(function, 0, &mut values);
            let lines =
                values.iter().enumerate().map(|(at, value)| format!("    const cpu_real x{at} = {value};\n"));
            return format!("{}\n    (void)x0;\n    return (float)x{result};\n", lines.format(""));
        }
    };
    format!("    return {exact};\n")
}

/// Adds the formulas for a function of one of `values`, and gives the place of its result among them.
fn apply(function: &Function, operand: usize, values: &mut Vec<String>) -> usize {
    let Function::Chain(chain) = function else {
        values.push(formula(function, &format!("x{operand}")));
        return values.len() - 1;
    };
    let mut places: Vec<usize> = Vec::new();
    for step in &chain.steps {
        let x = |at: usize| format!("x{}", places[at]);
        let value = match *step {
            Step::Variable => format!("x{operand}"),
            Step::Constant(value) => real(value),
            Step::Apply(ref function, a) => format!("x{}", apply(function, places[a], values)),
            Step::Binary(op, a, b) => real_binary(op, &x(a), &x(b)),
            Step::Compare(comparison, a, b) => format!("(cpu_real){}", compare(comparison, &x(a), &x(b))),
            Step::Select(condition, a, b) => format!("{} != 0 ? {} : {}", x(condition), x(a), x(b)),
            Step::FakeQuant(ref grid, a) => {
                let (scale, zero_point) = (float(grid.scales[0]), float(grid.zero_points[0] as f32));
                format!("(cpu_real){}", fake_quant(grid, &format!("(float){}", x(a)), &scale, &zero_point))
            }
        };
        places.push(values.len());
        values.push(value);
    }
    places.pop().unwrap_or(operand)
}

fn formula(function: &Function, x: &str) -> String {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

    use Function::*;
    let math = |name: &str, x: &str| format!("CPU_MATH({name})({x})");
    match *function {
        Floor | Ceil | Trunc | Sqrt | Exp | Exp2 | Expm1 | Log | Log2 | Log10 | Log1p | Sin | Cos | Tan
        | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Erf | Erfc => {
            math(&<&str>::from(function).replace('_', ""), x)
        }
        Abs => math("fabs", x),
        Neg => format!("-{x}"),
        Sign => format!("(cpu_real)(({x} > 0) - ({x} < 0))"),
        Round => math("rint", x),
        Reciprocal => format!("1 / {x}"),
        Rsqrt | Power { exponent: -0.5 } => format!("1 / {}", math("sqrt", x)),
        Erfinv => format!("cpu_erfinv({x})"),
        Sigmoid => format!("cpu_sigmoid({x})"),
        LogSigmoid => format!("-cpu_softplus(-{x})"),
        Silu => format!("{x} * cpu_sigmoid({x})"),
        Mish => format!("{x} * {}", math("tanh", &format!("cpu_softplus({x})"))),
        Gelu => format!("{x} / 2 * {}", math("erfc", &format!("-{x} * {}", real(FRAC_1_SQRT_2)))),
        GeluTanh => {
            let [factor, cubed] = [2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2, 0.044715].map(real);
            format!("{x} * cpu_sigmoid({factor} * ({x} + {cubed} * {x} * {x} * {x}))")
        }
        Hardswish => format!("{x} * ({})", formula(&Hardsigmoid, x)),
        Hardsigmoid => format!("cpu_min(cpu_max({x} + 3, 0), 6) / 6"),
        Hardshrink { lambda } => format!("{} <= {} ? 0 : {x}", math("fabs", x), real(lambda)),
        LeakyRelu { slope } => format!("{x} < 0 ? {x} * {} : {x}", real(slope)),
        Softplus { beta, threshold } => {
            let [beta, threshold] = [beta, threshold].map(real);
            format!("{x} * {beta} <= {threshold} ? cpu_softplus({x} * {beta}) / {beta} : {x}")
        }
        Elu { alpha, scale, input_scale } => {
            let below = math("expm1", &format!("{} * {x}", real(input_scale)));
            format!("{x} > 0 ? {} * {x} : {} * {below}", real(scale), real(scale * alpha))
        }
        Clamp { min, max } => format!("cpu_min(cpu_max({x}, {}), {})", real(min), real(max)),
        Power { exponent: 0.5 } => math("sqrt", x),
        Power { exponent } => math("pow", &format!("{x}, {}", real(exponent))),
        Chain(_) => unreachable!("a chain is taken step by step"),
    }
}
