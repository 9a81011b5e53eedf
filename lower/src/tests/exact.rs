//! Integers and bools, which must come out exactly.

use super::*;

#[track_caller]
fn assert_exact(case: &Case, targets: &[&str]) {
    targets.iter().for_each(|target| case.assert_within(0.0, &Plan::float(&case.graph), target));
}

#[test]
fn integer_arithmetic_follows_pytorch() {
    let divisors = (0..200).map(|index| [1.0, -1.0, 2.0, -3.0, 7.0][index % 5]).collect_vec();
    let case = |op, dtype| {
        Case::new(&format!("a = input {dtype}[200] / b = input {dtype}[200] / y = {op} a b / output y"))
    };
    for op in ["add", "sub", "mul", "min", "max", "floor_div", "trunc_div", "remainder", "fmod"] {
        assert_exact(&case(op, "i32").with(1, &divisors), &[INT]);
        assert_exact(&case(op, "i8").with(1, &divisors), &[INT, FP]);
    }
    for op in ["and", "or", "xor", "shift_left", "shift_right", "pow"] {
        for dtype in ["i32", "i8", "u8"] {
            assert_exact(&case(op, dtype), &[INT]);
        }
    }
}

#[test]
fn narrow_integers_wrap() {
    for dtype in ["u8", "i8", "i16"] {
        let case = Case::new(&format!("a = input {dtype}[4] / b = mul a a / y = sub b a / output y"));
        assert_exact(&case.with(0, &[127.0, 100.0, 16.0, 3.0]), &[INT, FP]);
        let cast = Case::new(&format!("a = input i32[4] / y = cast a {dtype} / output y"));
        assert_exact(&cast.with(0, &[-1.0, 300.0, 40000.0, 5.0]), &[INT]);
    }
}

#[test]
fn a_small_difference_of_bytes_wraps_to_a_large_one() {
    let text = "a = input u8[2] / n = constant u8[1] 4 / r = remainder a n / d = sub r n / y = cast d i8
        z = cast y i32 / output z";
    assert_exact(&Case::new(text).with(0, &[1.0, 7.0]), &[INT]);
}

#[test]
fn bools_are_combined_reduced_and_gathered() {
    let hows = [
        "and a b",
        "or a b",
        "xor a b",
        "xor a t",
        "reduce a max [1]",
        "reduce a min [0]",
        "scan a min axis=1",
    ];
    for how in hows.into_iter().chain(["gather a i axis=1", "cast a i8", "select a b a"]) {
        let inputs =
            "a = input bool[9,3] / b = input bool[9,3] / i = input i64[9,2] / t = constant bool[1,1] 1";
        let case = Case::new(&format!("{inputs} / y = {how} / output y"));
        assert_exact(&case.with(2, &[[2.0, 0.0, 1.0]; 6].concat()), &[INT, FP]);
    }
}

#[test]
fn integers_are_reduced_and_scanned() {
    for how in [
        "reduce a sum [1]",
        "reduce a product [1]",
        "reduce a min [0]",
        "scan a sum axis=0",
        "arg_max a axis=1",
    ] {
        assert_exact(&Case::new(&format!("a = input i16[7,4] / y = {how} / output y")), &[INT, FP]);
    }
}

#[test]
fn a_cast_from_float_truncates() {
    let case =
        Case::new("a = input f32[6] / y = cast a i64 / output y").with(0, &[-2.5, -0.7, 0.0, 0.7, 1.5, 2.9]);
    assert_exact(&case, &[BOTH]);
    case.assert_within(0.0, &case.plan(Width::Int8), INT);
}

#[test]
fn integers_become_quantized_floats() {
    for dtype in ["i64", "bool"] {
        Case::new(&format!("a = input {dtype}[50] / y = cast a f32 / output y")).check(0.501, 0.501);
    }
}
