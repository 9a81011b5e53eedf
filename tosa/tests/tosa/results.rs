//! Each operator's results, worked out by hand from the specification, on every kernel.

use std::f64::consts::{E, FRAC_PI_6, LN_2};

use approx::assert_relative_eq;
use tosaic_tosa::DType::{Bool, Fp16, Fp32, Int4, Int8, Int16, Int32, Int48};
use tosaic_tosa::NanMode::{Ignore, Propagate};
use tosaic_tosa::{DType, Executor, Graph, Kernel, Op, ResizeMode, Rounding, Tensor};

use crate::case::{Arg, Case, case, conv2d, filled, list, rescale, set, shape, tensor, zero};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

#[track_caller]
fn gives<T: Copy + Into<f64>>(case: Case, expected: &[T]) {
    let expected: Vec<f64> = expected.iter().map(|&value| value.into()).collect();
    for kernel in Kernel::available() {
        // As text, NaN equals itself and the zeros differ.
        assert_eq!(
            format!("{:?}", case.run(kernel).unwrap().to_floats()),
            format!("{expected:?}"),
            "{kernel}"
        );
    }
}

#[track_caller]
fn breaks(case: Case, reason: &str) {
    for kernel in Kernel::available() {
        let expected = format!("{} `y` has no defined result: {reason}", case.op.name());
        assert_eq!(case.run(kernel).unwrap_err().to_string(), expected, "{kernel}");
    }
}

fn unary<T: Copy + Into<f64>>(op: Op, dtype: DType, x: &[T]) -> Case {
    case(op, [list(dtype, x)], dtype)
}

fn binary<T: Copy + Into<f64>>(op: Op, dtype: DType, a: &[T], b: &[T]) -> Case {
    case(op, [list(dtype, a), list(dtype, b)], dtype)
}

fn mul(dtype: DType, a: i32, b: i32, shift: i32) -> Case {
    case(Op::Mul, [list(dtype, &[a]), list(dtype, &[b]), list(Int8, &[shift])], Int32)
}

/// 1, 2, 3 and so on.
fn counting(dtype: DType, shape: &[usize]) -> Arg {
    Arg::Const(Tensor::from_ints(dtype, shape, 1..=shape.iter().product::<usize>() as i64))
}

#[test]
fn integer_arithmetic() {
    gives(case(Op::Add, [counting(Int32, &[2, 1]), counting(Int32, &[1, 3])], Int32), &[2, 3, 4, 3, 4, 5]);
    gives(binary(Op::Sub, Int32, &[5, -5], &[7]), &[-2, -12]);
    gives(binary(Op::IntDiv, Int32, &[7, -7], &[2]), &[3, -3]);
    gives(mul(Int8, -128, -128, 0), &[16384]);
    gives(mul(Int32, 65536, 65537, 0), &[65536]);
    gives(mul(Int32, -3, 1, 1), &[-1]);
    gives(mul(Int32, i32::MIN, i32::MIN, 63), &[1]);
    gives(unary(Op::Abs, Int32, &[-4, 4]), &[4, 4]);
    gives(unary(Op::Clz, Int32, &[0, 1, -1]), &[32, 31, 0]);
    gives(case(Op::Negate, [list(Int8, &[-128, 10]), list(Int8, &[2]), list(Int8, &[3])], Int8), &[127, -5]);
    gives(unary(Op::Clamp { min: -2.0, max: 3.0, nan_mode: Propagate }, Int16, &[-9, 0, 9]), &[-2, 0, 3]);
}

#[test]
fn bits_and_logic() {
    gives(binary(Op::BitwiseAnd, Int8, &[12, -1], &[10]), &[8, 10]);
    gives(binary(Op::BitwiseOr, Int16, &[12], &[10]), &[14]);
    gives(binary(Op::BitwiseXor, Int32, &[12], &[10]), &[6]);
    gives(unary(Op::BitwiseNot, Int8, &[0, 127]), &[-1, -128]);
    gives(binary(Op::LogicalLeftShift, Int8, &[3, 64], &[7, 2]), &[-128, 0]);
    gives(binary(Op::LogicalRightShift, Int8, &[-128], &[0, 1, 7]), &[-128, 64, 1]);
    gives(binary(Op::ArithmeticRightShift { round: false }, Int16, &[-5, 7], &[1]), &[-3, 3]);
    gives(binary(Op::ArithmeticRightShift { round: true }, Int16, &[-5, 7, 7], &[1, 1, 0]), &[-2, 4, 7]);
    for (op, expected) in
        [(Op::LogicalAnd, [0, 0, 1]), (Op::LogicalOr, [0, 1, 1]), (Op::LogicalXor, [0, 1, 0])]
    {
        gives(binary(op, Bool, &[0, 1, 1], &[0, 0, 1]), &expected);
    }
    gives(unary(Op::LogicalNot, Bool, &[0, 1]), &[1, 0]);
    for (op, expected) in
        [(Op::Equal, [0, 1, 0, 0]), (Op::Greater, [0, 0, 1, 0]), (Op::GreaterEqual, [0, 1, 1, 0])]
    {
        gives(case(op, [list(Fp32, &[1.0, 2.0, 3.0, NAN]), list(Fp32, &[2])], Bool), &expected);
    }
    gives(case(Op::Select, [list(Bool, &[1, 0]), list(Int8, &[5]), list(Int8, &[6, 7])], Int8), &[5, 7]);
}

#[test]
fn float_functions() {
    for (op, x, expected) in [
        (Op::Exp, 1.0, E),
        (Op::Log, 2.0, LN_2),
        (Op::Sin, FRAC_PI_6, 0.5),
        (Op::Cos, 2.0 * FRAC_PI_6, 0.5),
        (Op::Tanh, LN_2, 0.6),
        (Op::Sigmoid, LN_2, 2.0 / 3.0),
        (Op::Erf, 1.0, 0.842_700_79),
        (Op::Rsqrt, 16.0, 0.25),
        (Op::Reciprocal, -4.0, -0.25),
        (Op::Ceil, -1.5, -1.0),
        (Op::Floor, -1.5, -2.0),
        (Op::Abs, -1.5, 1.5),
    ] {
        let result = unary(op, Fp32, &[x]).run(Kernel::PLAIN).unwrap();
        assert_relative_eq!(result.to_floats()[0], expected, max_relative = 2e-7);
    }
    gives(binary(Op::Pow, Fp32, &[4.0, 0.0], &[1.5]), &[8, 0]);
    gives(binary(Op::Add, Fp16, &[2048, 65504], &[1, 16]), &[2048.0, INF]);
    gives(unary(Op::Log, Fp32, &[0]), &[-INF]);
}

#[test]
fn nan_modes() {
    let (a, b) = (&[NAN, 1.0, NAN, 1.0], &[2.0, NAN, NAN, 2.0]);
    gives(binary(Op::Maximum { nan_mode: Propagate }, Fp32, a, b), &[NAN, NAN, NAN, 2.0]);
    gives(binary(Op::Minimum { nan_mode: Ignore }, Fp16, a, b), &[2.0, 1.0, NAN, 1.0]);
    gives(unary(Op::Clamp { min: 0.0, max: 6.0, nan_mode: Propagate }, Fp32, &[NAN]), &[NAN]);
    gives(unary(Op::Clamp { min: 0.0, max: 6.0, nan_mode: Ignore }, Fp32, &[NAN]), &[0]);
    for (nan_mode, index, largest) in [(Propagate, 1, NAN), (Ignore, 2, 3.0)] {
        let x = &[1.0, NAN, 3.0, NAN, 3.0];
        gives(case(Op::ArgMax { axis: 0, nan_mode }, [list(Fp32, x)], Int32), &[index]);
        gives(unary(Op::ReduceMax { axis: 0, nan_mode }, Fp32, x), &[largest]);
    }
}

#[test]
fn casts() {
    gives(case(Op::Cast, [list(Fp32, &[0.5, 1.5, -2.5, 300.0, -INF])], Int8), &[0, 2, -2, 127, -128]);
    gives(case(Op::Cast, [list(Int32, &[257, -129])], Int8), &[1, 127]);
    gives(case(Op::Cast, [list(Int32, &[256, 0])], Bool), &[1, 0]);
    gives(case(Op::Cast, [list(Int32, &[2049, 2051, 70000])], Fp16), &[2048.0, 2052.0, INF]);
}

#[test]
fn tables() {
    let reversed = Arg::Const(Tensor::from_ints(Int8, &[256], (-128..128).rev()));
    gives(case(Op::Table, [list(Int8, &[-128, 0, 127]), reversed], Int8), &[127, -1, -128]);
    gives(
        case(Op::Table, [list(Int16, &[-32768, 64, 32767]), counting(Int16, &[513])], Int32),
        &[128, 32960, 65663],
    );
}

#[test]
fn rescaling() {
    let quarter = rescale(list(Int32, &[2, -2, 1000, 5]), Int32, 1 << 30, 32, Int8);
    gives(quarter.clone(), &[1, 0, 127, 1]);
    gives(set!(quarter, Rescale { rounding: Rounding::Double }), &[1, -1, 127, 2]);
    let same = rescale(list(Int8, &[-1, 1]), Int8, 1 << 30, 30, Int8);
    gives(set!(same, Rescale { input_unsigned: true }).with(3, list(Int8, &[-128])), &[127, -127]);
    gives(set!(same, Rescale { output_unsigned: true }), &[0, 1]);
    let each = set!(same, Rescale { per_channel: true }).with(0, counting(Int8, &[2, 2]));
    gives(each.with(1, list(Int32, &[1 << 10, 3 << 10])).with(2, list(Int8, &[10, 9])), &[1, 12, 3, 24]);
    let wide = rescale(list(Int48, &[2f64.powi(40)]), Int48, 0, 38, Int16).with(1, list(Int16, &[5]));
    gives(set!(wide, Rescale { scale32: false }), &[20]);
}

#[test]
fn reductions() {
    let reduce = |op, dtype| case(op, [counting(dtype, &[2, 3])], dtype);
    gives(reduce(Op::ReduceSum { axis: 0 }, Int32), &[5, 7, 9]);
    gives(reduce(Op::ReduceSum { axis: 1 }, Fp16), &[6, 15]);
    gives(reduce(Op::ReduceProduct { axis: 1 }, Fp32), &[6, 120]);
    gives(reduce(Op::ReduceMin { axis: 1, nan_mode: Propagate }, Int8), &[1, 4]);
    gives(case(Op::ReduceAll { axis: 1 }, [tensor(Bool, &[2, 2], &[1, 1, 1, 0])], Bool), &[1, 0]);
    gives(case(Op::ReduceAny { axis: 1 }, [tensor(Bool, &[2, 2], &[0, 0, 1, 0])], Bool), &[0, 1]);
}

#[test]
fn layouts() {
    let moved = |op, rest: &[Arg]| case(op, [&[counting(Int8, &[2, 3])], rest].concat(), Int8);
    gives(moved(Op::Transpose { perms: vec![1, 0] }, &[]), &[1, 4, 2, 5, 3, 6]);
    gives(moved(Op::Reverse { axis: 1 }, &[]), &[3, 2, 1, 6, 5, 4]);
    gives(moved(Op::Slice, &[shape(&[0, 1]), shape(&[2, 2])]), &[2, 3, 5, 6]);
    gives(moved(Op::Tile, &[shape(&[1, 2])]), &[1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6]);
    gives(moved(Op::Pad, &[shape(&[1, 0, 0, 1]), list(Int8, &[9])]), &[9, 9, 9, 9, 1, 2, 3, 9, 4, 5, 6, 9]);
    gives(moved(Op::Concat { axis: 1 }, &[counting(Int8, &[2, 1])]), &[1, 2, 3, 1, 4, 5, 6, 2]);
    let (values, indices) = (counting(Int8, &[2, 2, 2]), tensor(Int32, &[2, 1], &[1, 0]));
    gives(case(Op::Gather, [values.clone(), indices.clone()], Int8), &[3, 4, 5, 6]);
    gives(case(Op::Scatter, [values, indices, filled(Int8, &[2, 1, 2], 0)], Int8), &[1, 2, 0, 0, 0, 0, 7, 8]);
}

#[test]
fn convolutions() {
    let operands =
        |dtype, weight, sums| [counting(dtype, &[1, 2, 2, 1]), weight, list(sums, &[100]), zero(dtype)];
    let int8 = |op, weight| case(op, [&operands(Int8, weight, Int32)[..], &[zero(Int8)]].concat(), Int32);
    let padded = int8(conv2d([1, 0, 0, 0], [1, 1], [1, 1], Int32), counting(Int8, &[1, 2, 2, 1]));
    gives(padded.clone(), &[111, 130]);
    gives(padded.with(3, list(Int8, &[1])).with(4, list(Int8, &[-1])), &[105, 126]);
    gives(padded.with(1, counting(Int4, &[1, 2, 2, 1])).with(4, zero(Int4)), &[111, 130]);

    let wide = [filled(Int16, &[1, 1, 1, 600], -32768), filled(Int8, &[1, 1, 1, 600], -128)];
    let wide = [&wide[..], &[zero(Int48), zero(Int16), zero(Int8)]].concat();
    gives(case(conv2d([0; 4], [1, 1], [1, 1], Int48), wide, Int48), &[600.0 * 32768.0 * 128.0]);

    let op = Op::DepthwiseConv2d {
        pad: [0; 4],
        stride: [1, 1],
        dilation: [1, 1],
        acc_type: Int32,
        local_bound: false,
    };
    gives(int8(op, counting(Int8, &[2, 2, 1, 2])), &[150, 160]);
    let op =
        Op::TransposeConv2d { out_pad: [0, 0, -1, 0], stride: [1, 2], acc_type: Int32, local_bound: false };
    gives(int8(op, counting(Int8, &[1, 1, 2, 1])), &[102, 102, 104, 106, 104, 108]);

    let op =
        Op::Conv3d { pad: [0; 6], stride: [1; 3], dilation: [2, 1, 1], acc_type: Fp32, local_bound: false };
    let volume = [
        counting(Fp32, &[1, 4, 1, 1, 1]),
        counting(Fp32, &[1, 2, 1, 1, 1]),
        zero(Fp32),
        zero(Fp32),
        zero(Fp32),
    ];
    gives(case(op, volume, Fp32), &[7, 10]);
    let matrices = [counting(Int8, &[2, 1, 2]), counting(Int8, &[2, 2, 2]), list(Int8, &[1]), zero(Int8)];
    gives(case(Op::MatMul, matrices, Int32), &[3, 4, 31, 36]);
}

#[test]
fn pools_and_resizes() {
    let (kernel, stride, pad) = ([2, 2], [1, 1], [0, 0, 1, 0]);
    let average = |dtype, acc_type| {
        case(
            Op::AvgPool2d { kernel, stride, pad, acc_type },
            [counting(dtype, &[1, 2, 2, 1]), zero(dtype), zero(dtype)],
            dtype,
        )
    };
    gives(average(Fp32, Fp32), &[2.0, 2.5]);
    gives(average(Int8, Int32).with(1, list(Int8, &[5])).with(2, list(Int8, &[10])), &[7, 7]);
    let negative = tensor(Int8, &[1, 2, 2, 1], &[-4, -1, -3, -2]);
    gives(case(Op::MaxPool2d { kernel, stride, pad, nan_mode: Propagate }, [negative], Int8), &[-3, -1]);

    let resize = |mode, from, to| {
        case(
            Op::Resize { mode },
            [counting(from, &[1, 1, 2, 1]), shape(&[1, 1, 4, 2]), shape(&[0, -1]), shape(&[0, 1])],
            to,
        )
    };
    gives(resize(ResizeMode::Nearest, Int8, Int8), &[1, 1, 2, 2]);
    gives(resize(ResizeMode::Bilinear, Int8, Int32), &[4, 5, 7, 8]);
    gives(resize(ResizeMode::Bilinear, Fp32, Fp32), &[1.0, 1.25, 1.75, 2.0]);
}

#[test]
fn a_broken_require_is_an_error() {
    breaks(binary(Op::Add, Int32, &[i32::MAX], &[0, 1]), "for 2147483647 and 1, the result overflows int32");
    breaks(binary(Op::Sub, Int32, &[i32::MIN], &[1]), "for -2147483648 and 1, the result overflows int32");
    breaks(mul(Int32, 1 << 16, 1 << 16, 1), "for 65536 and 65536, the result overflows int32");
    breaks(binary(Op::IntDiv, Int32, &[1], &[0]), "for 1 and 0, int32 has no such quotient");
    breaks(unary(Op::Abs, Int32, &[i32::MIN]), "for -2147483648, the result overflows int32");
    let negate = case(Op::Negate, [list(Int32, &[i32::MIN]), zero(Int32), zero(Int32)], Int32);
    breaks(negate, "for -2147483648, the result overflows int32");
    breaks(binary(Op::LogicalLeftShift, Int8, &[1], &[8]), "for 1 and 8, a shift must be from 0 to 7");
    let why = "for -1 and 2, both must be finite, and the base positive, or 0 to a positive power";
    breaks(binary(Op::Pow, Fp32, &[-1], &[2]), why);
    breaks(case(Op::Cast, [list(Fp32, &[NAN])], Int8), "for NaN, no integer stands for it");
    breaks(unary(Op::ReduceSum { axis: 0 }, Int32, &[i32::MAX, 1, -1]), "a sum overflows int32");

    let steep =
        Arg::Const(Tensor::from_ints(Int16, &[513], (0..513).map(|at| if at > 256 { 32767 } else { -1 })));
    let why = "for 5, its two table entries differ by more than int16 holds";
    breaks(case(Op::Table, [list(Int16, &[-5, 5]), steep], Int32), why);

    let narrow = rescale(list(Int32, &[-128, 127, 128]), Int32, 1, 8, Int8);
    breaks(narrow.clone(), "128 has more than the 8 bits that a shift of 8 allows");
    let large = set!(narrow, Rescale { scale32: false })
        .with(0, list(Int32, &[1 << 30]))
        .with(1, list(Int16, &[512]));
    breaks(large, "1073741824 * 512 >> 8 overflows int32");

    let one = || filled(Int8, &[1; 4], 1);
    let operands = [one(), one(), list(Int32, &[i32::MAX]), zero(Int8), zero(Int8)];
    breaks(case(conv2d([0; 4], [1, 1], [1, 1], Int32), operands, Int32), "a sum overflows int32");
    let op = Op::AvgPool2d { kernel: [257, 256], stride: [1, 1], pad: [0; 4], acc_type: Int32 };
    let operands = [filled(Int16, &[1, 257, 256, 1], 32767), zero(Int16), zero(Int16)];
    breaks(case(op, operands, Int16), "a sum overflows int32");

    let values = || counting(Int8, &[1, 2, 1]);
    breaks(case(Op::Gather, [values(), filled(Int32, &[1, 1], 2)], Int8), "index 2 is not from 0 to 1");
    breaks(
        case(Op::Scatter, [values(), filled(Int32, &[1, 2], 1), values()], Int8),
        "index 1 is written twice",
    );
}

#[test]
fn a_run_checks_its_inputs_and_shows_its_tensors() {
    let mut graph = Graph::new();
    let x = graph.add_input("x", Int32, &[2]);
    let one = graph.add_constant("one", Tensor::new(&[1], vec![1]));
    let next = graph.add("next", Op::Add, &[x, one], Int32, &[2]);
    let double = graph.add("double", Op::Add, &[next, next], Int32, &[2]);
    [double, next, x].into_iter().for_each(|id| graph.add_output(id));
    let executor = Executor::new(&graph).unwrap();

    let mut seen = Vec::new();
    let outputs =
        executor.run_observed(&[Tensor::new(&[2], vec![1, 2])], |id, value| seen.push((id, value.to_ints())));
    assert_eq!(seen, [(x, vec![1, 2]), (next, vec![2, 3]), (double, vec![4, 6])]);
    assert_eq!(Vec::from_iter(outputs.unwrap().iter().map(Tensor::to_ints)), [[4, 6], [2, 3], [1, 2]]);

    let refusal = |inputs: &[Tensor]| executor.run(inputs).unwrap_err().to_string();
    assert_eq!(refusal(&[]), "the graph takes 1 inputs, and was given 0");
    assert_eq!(
        refusal(&[Tensor::new(&[1, 2], vec![1, 2])]),
        "input `x` is int32[2], and was given int32[1, 2]"
    );
    assert_eq!(refusal(&[Tensor::new(&[2], vec![1i8, 2])]), "input `x` is int32[2], and was given int8[2]");
}
