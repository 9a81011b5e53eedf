//! A small bad case for each rule of the validator, made from a good one by one change.

use expect_test::{Expect, expect};
use tosaic_tosa::DType::{Bool, Fp16, Fp32, Int4, Int8, Int16, Int32, Int48};
use tosaic_tosa::NanMode::Propagate;
use tosaic_tosa::{Feature, Layer, Op, ResizeMode, Rounding, Target, Tensor};

use crate::case::{Arg, Case, case, conv2d, filled, input, list, rescale, set, shape, zero};

#[track_caller]
fn refused_on(target: Target, layer: Layer, cases: &[Case], messages: Expect) {
    let message = |case: &Case| {
        let error = case.graph().violations(target).pop().unwrap_or_else(|| panic!("accepted: {case:?}"));
        assert_eq!(error.violation.layer, layer, "{error}");
        format!("{error}\n")
    };
    messages.assert_eq(&cases.iter().map(message).collect::<String>());
}

#[track_caller]
fn refused(cases: &[Case], messages: Expect) {
    refused_on(Target::FULL, Layer::Rule, cases, messages);
}

#[track_caller]
fn good(case: Case) -> Case {
    assert_eq!(case.graph().validate(Target::FULL), Ok(()));
    case
}

fn convolution() -> Case {
    let operands =
        [input(Int8, &[1, 5, 5, 2]), input(Int8, &[4, 3, 3, 2]), input(Int32, &[4]), zero(Int8), zero(Int8)];
    good(case(conv2d([0; 4], [1, 1], [1, 1], Int32), operands, Int32))
}

fn transposed() -> Case {
    let op = Op::TransposeConv2d { out_pad: [0; 4], stride: [2, 2], acc_type: Int32, local_bound: false };
    good(Case { op, ..convolution() })
}

fn depthwise() -> Case {
    let op = Op::DepthwiseConv2d {
        pad: [0; 4],
        stride: [1, 1],
        dilation: [1, 1],
        acc_type: Int32,
        local_bound: false,
    };
    good(Case { op, ..convolution().with(1, input(Int8, &[3, 3, 2, 2])) })
}

fn pool() -> Case {
    let op = Op::AvgPool2d { kernel: [2, 2], stride: [2, 2], pad: [0; 4], acc_type: Int32 };
    good(case(op, [input(Int16, &[1, 4, 4, 1]), zero(Int16), zero(Int16)], Int16))
}

fn resize() -> Case {
    let operands = [input(Int8, &[1, 4, 4, 1]), shape(&[2, 1, 2, 1]), shape(&[0, 0]), shape(&[0, 0])];
    good(case(Op::Resize { mode: ResizeMode::Nearest }, operands, Int8))
}

fn on_matrix(op: Op, rest: &[Arg]) -> Case {
    case(op, [&[input(Fp32, &[2, 3])], rest].concat(), Fp32)
}

#[test]
fn signatures() {
    let conv = convolution();
    let cases = [
        on_matrix(Op::Add, &[]),
        case(Op::Concat { axis: 0 }, [], Fp32),
        on_matrix(Op::Add, &[input(Fp16, &[2, 3])]),
        on_matrix(Op::Select, &[input(Fp32, &[2, 3]), input(Fp32, &[2, 3])]),
        on_matrix(Op::Reshape, &[list(Int32, &[6])]),
        on_matrix(Op::Exp, &[]).declared(&[3, 2]),
        on_matrix(Op::Exp, &[]).with(0, input(Fp32, &[2, 0])),
        on_matrix(Op::ReduceSum { axis: 0 }, &[]).with(0, input(Fp32, &[])),
        conv.with(0, input(Int8, &[5, 5, 2])),
        conv.with(2, input(Int8, &[4])),
        conv.with(3, input(Int8, &[1])),
        conv.with(4, list(Int8, &[0, 0])),
        conv.with(4, zero(Int4)),
        case(Op::Table, [input(Int8, &[1]), input(Int8, &[256])], Int8),
        case(Op::Table, [input(Int8, &[1]), filled(Int8, &[16, 16], 0)], Int8),
    ];
    refused(
        &cases,
        expect![[r#"
        ADD `y`: it takes 2 operands, not 1
        CONCAT `y`: it takes 1 operands, not 0
        ADD `y`: input2 is fp16, and must be fp32
        SELECT `y`: input1 is fp32, and must be bool
        RESHAPE `y`: shape must be a CONST_SHAPE
        EXP `y`: its result is [2, 3], and is declared as [3, 2]
        EXP `y`: input [2, 0] has no elements
        REDUCE_SUM `y`: input must have rank 1 or more
        CONV2D `y`: input [5, 5, 2] must have rank 4
        CONV2D `y`: bias is int8, and must be int32
        CONV2D `y`: input_zp must be a CONST
        CONV2D `y`: weight_zp [2] must have the shape [1]
        CONV2D `y`: weight_zp is int4, and must be int8
        TABLE `y`: table must be a CONST
        TABLE `y`: table [16, 16] must have rank 1
    "#]],
    );
}

#[test]
fn windows() {
    let (conv, pool, transposed) = (convolution(), pool(), transposed());
    let cases = [
        set!(conv, Conv2d { stride: [0, 1] }),
        set!(conv, Conv2d { dilation: [1, 0] }),
        set!(conv, Conv2d { dilation: [3, 1] }),
        set!(conv, Conv2d { stride: [1, 3] }),
        conv.with(1, input(Int8, &[4, 3, 3, 3])),
        conv.with(2, input(Int32, &[3])),
        depthwise().with(1, input(Int8, &[3, 3, 1, 4])),
        depthwise().with(2, input(Int32, &[2])),
        set!(transposed, TransposeConv2d { stride: [2, 0] }),
        set!(transposed, TransposeConv2d { out_pad: [0, 0, 0, -3] }),
        set!(transposed, TransposeConv2d { out_pad: [-2; 4] }).with(0, input(Int8, &[1, 1, 1, 2])),
        set!(pool, AvgPool2d { kernel: [0, 2] }),
        set!(pool, AvgPool2d { stride: [2, 0] }),
        set!(pool, AvgPool2d { pad: [0, 0, 2, 0] }),
        set!(pool, AvgPool2d { pad: [1, 0, 0, 0] }),
    ];
    refused(
        &cases,
        expect![[r#"
        CONV2D `y`: stride [0, 1] must be at least 1
        CONV2D `y`: dilation [1, 0] must be at least 1
        CONV2D `y`: the kernel spans 7, and the padded input only 5
        CONV2D `y`: a kernel of 3 at stride 3 does not end with the padded input of 5
        CONV2D `y`: weight [4, 3, 3, 3] takes 3 channels, and the input has 2
        CONV2D `y`: bias has 3 values for 4 channels
        DEPTHWISE_CONV2D `y`: weight [3, 3, 1, 4] takes 1 channels, and the input has 2
        DEPTHWISE_CONV2D `y`: bias has 2 values for 4 channels
        TRANSPOSE_CONV2D `y`: stride [2, 0] must be at least 1
        TRANSPOSE_CONV2D `y`: out_pad [0, 0, 0, -3] cuts off a whole kernel of 3
        TRANSPOSE_CONV2D `y`: its result would have the shape [1, -1, -1, 4]
        AVG_POOL2D `y`: kernel [0, 2] must be at least 1
        AVG_POOL2D `y`: stride [2, 0] must be at least 1
        AVG_POOL2D `y`: pad [0, 0, 2, 0] must be less than the kernel [2, 2]
        AVG_POOL2D `y`: a kernel of 2 at stride 2 does not end with the padded input of 5
    "#]],
    );
}

#[test]
fn shapes() {
    let (cube, picks) = (|| input(Fp32, &[2, 3, 4]), |shape| input(Int32, shape));
    let cases = [
        on_matrix(Op::Add, &[input(Fp32, &[3])]),
        on_matrix(Op::Add, &[input(Fp32, &[2, 2])]),
        case(Op::Select, [input(Bool, &[2]), input(Fp32, &[1]), input(Fp32, &[3])], Fp32),
        case(Op::MatMul, [cube(), cube(), zero(Fp32), zero(Fp32)], Fp32),
        on_matrix(Op::ArgMax { axis: 2, nan_mode: Propagate }, &[]),
        on_matrix(Op::ReduceSum { axis: 2 }, &[]),
        on_matrix(Op::Reverse { axis: 2 }, &[]),
        on_matrix(Op::Concat { axis: 2 }, &[]),
        on_matrix(Op::Concat { axis: 0 }, &[input(Fp32, &[2, 4])]),
        on_matrix(Op::Concat { axis: 0 }, &[cube()]),
        on_matrix(Op::Pad, &[shape(&[1, 1]), zero(Fp32)]),
        on_matrix(Op::Pad, &[shape(&[0, 0, -1, 1]), zero(Fp32)]),
        on_matrix(Op::Reshape, &[shape(&[5])]),
        on_matrix(Op::Reshape, &[shape(&[-2, -3])]),
        on_matrix(Op::Slice, &[shape(&[0]), shape(&[1, 1])]),
        on_matrix(Op::Slice, &[shape(&[-1, 0]), shape(&[1, 1])]),
        on_matrix(Op::Slice, &[shape(&[0, 1]), shape(&[1, 3])]),
        on_matrix(Op::Slice, &[shape(&[0, 0]), shape(&[1, 0])]),
        on_matrix(Op::Tile, &[shape(&[2])]),
        on_matrix(Op::Tile, &[shape(&[1, -1])]),
        on_matrix(Op::Transpose { perms: vec![0, 0] }, &[]),
        on_matrix(Op::Transpose { perms: vec![1, 2] }, &[]),
        case(Op::Gather, [cube(), picks(&[1, 5])], Fp32),
        case(Op::Scatter, [cube(), picks(&[2, 2]), cube()], Fp32),
    ];
    refused(
        &cases,
        expect![[r#"
        ADD `y`: [2, 3] and [3] must have the same rank
        ADD `y`: [2, 3] and [2, 2] do not broadcast
        SELECT `y`: [2] and [3] do not broadcast
        MATMUL `y`: A [2, 3, 4] and B [2, 3, 4] must be [N,H,C] and [N,C,W]
        ARGMAX `y`: axis 2 must be less than the rank, 2
        REDUCE_SUM `y`: axis 2 must be less than the rank, 2
        REVERSE `y`: axis 2 must be less than the rank, 2
        CONCAT `y`: axis 2 must be less than the rank, 2
        CONCAT `y`: [2, 3] and [2, 4] must differ on axis 0 alone
        CONCAT `y`: [2, 3] and [2, 3, 4] must differ on axis 0 alone
        PAD `y`: padding [1, 1] must have 4 numbers
        PAD `y`: padding [0, 0, -1, 1] has a negative number
        RESHAPE `y`: [2, 3] cannot become [5]
        RESHAPE `y`: [2, 3] cannot become [-2, -3]
        SLICE `y`: start [0] must have 2 numbers
        SLICE `y`: start [-1, 0] and size [1, 1] reach outside [2, 3]
        SLICE `y`: start [0, 1] and size [1, 3] reach outside [2, 3]
        SLICE `y`: its result would have the shape [1, 0]
        TILE `y`: multiples [2] must have 2 numbers
        TILE `y`: its result would have the shape [2, -3]
        TRANSPOSE `y`: perms [0, 0] must name each of the 2 axes once
        TRANSPOSE `y`: perms [1, 2] must name each of the 2 axes once
        GATHER `y`: values [2, 3, 4] and indices [1, 5] differ in batch size
        SCATTER `y`: input [2, 3, 4] must be [2, 2, 4]
    "#]],
    );
}

#[test]
fn resizes() {
    let resize = resize();
    let cases = [
        resize.with(1, shape(&[2, 0, 2, 1])),
        resize.with(1, shape(&[2, 1, 2049, 2049])),
        resize.with(1, shape(&[1, 16, 2, 1])),
        resize.with(1, shape(&[3, 2, 2, 1])),
        resize.with(2, shape(&[-3, 0])),
        resize.with(2, shape(&[0, 32])),
        resize.with(3, shape(&[-33, 0])),
        resize.with(3, shape(&[0, 2])),
        resize.with(0, input(Int8, &[1, 4, 8193, 1])),
        set!(resize, Resize { mode: ResizeMode::Bilinear }),
    ];
    refused(
        &cases,
        expect![[r#"
        RESIZE `y`: scale 2/0 must be of positive numbers
        RESIZE `y`: scale 2049/2049 has a numerator over 2048
        RESIZE `y`: scale 1/16 must be more than 1/16
        RESIZE `y`: scale 3/2 does not give a whole size from 4
        RESIZE `y`: offset -3 must be in -2..32
        RESIZE `y`: offset 32 must be in -2..32
        RESIZE `y`: border -33 must be in -32..2
        RESIZE `y`: border 2 must be in -32..2
        RESIZE `y`: sizes 8193 and 16385 must be at most 16383
        RESIZE `y`: Bilinear mode does not turn int8 into int8
    "#]],
    );
}

#[test]
fn constants() {
    let clamp =
        |min, max, dtype| case(Op::Clamp { min, max, nan_mode: Propagate }, [input(dtype, &[1])], dtype);
    let mul =
        |dtype, shift| case(Op::Mul, [input(dtype, &[1]), input(dtype, &[1]), list(Int8, &[shift])], Int32);
    let matrix = || input(Int16, &[1, 1, 1]);
    let cases = [
        convolution().with(1, input(Int4, &[4, 3, 3, 2])).with(4, list(Int4, &[1])),
        pool().with(2, list(Int16, &[1])),
        case(Op::MatMul, [matrix(), matrix(), list(Int16, &[1]), zero(Int16)], Int48),
        on_matrix(Op::Negate, &[list(Fp32, &[0.5]), zero(Fp32)]),
        clamp(1.0, 0.0, Fp32),
        clamp(f64::NAN, 0.0, Fp32),
        clamp(0.0, 128.0, Int8),
        clamp(0.5, 1.0, Int8),
        mul(Int16, 1),
        mul(Int32, 64),
        case(Op::Table, [input(Int16, &[1]), filled(Int16, &[512], 0)], Int32),
        case(Op::Const(Tensor::new(&[1], vec![1i8])), [], Int16),
        case(Op::Const(Tensor::from_bytes(Int4, &[1], &[8]).unwrap()), [], Int4),
    ];
    refused(
        &cases,
        expect![[r#"
        CONV2D `y`: weight_zp is 1, and must be 0 for int4
        AVG_POOL2D `y`: output_zp is 1, and must be 0 for int16
        MATMUL `y`: A_zp is 1, and must be 0 for int16
        NEGATE `y`: input_zp is 0.5, and must be 0 for fp32
        CLAMP `y`: the minimum 1 is above the maximum 0
        CLAMP `y`: a bound is NaN
        CLAMP `y`: the bound 128 is not an int8
        CLAMP `y`: the bound 0.5 is not an int8
        MUL `y`: shift is 1, and must be 0 for int16
        MUL `y`: shift 64 must be from 0 to 63
        TABLE `y`: an int16 table has 513 entries, not 512
        CONST `y`: its value is int8, not int16
        CONST `y`: it holds -8, and int4 runs from -7 to 7
    "#]],
    );
}

#[test]
fn rescales() {
    let between = |from, to| rescale(input(from, &[3]), from, 1 << 30, 30, to);
    let (widen, narrow) = (good(between(Int8, Int16)), good(between(Int16, Int8)));
    let cases = [
        between(Int48, Int16),
        set!(widen, Rescale { scale32: false }),
        set!(widen, Rescale { scale32: false, rounding: Rounding::Double }).with(1, list(Int16, &[1])),
        set!(widen, Rescale { input_unsigned: true, output_unsigned: true }),
        set!(between(Int8, Int32), Rescale { input_unsigned: true }),
        set!(between(Int8, Int32), Rescale { output_unsigned: true }),
        set!(between(Int32, Int8), Rescale { input_unsigned: true }),
        set!(between(Int48, Int8), Rescale { scale32: false, output_unsigned: true })
            .with(1, list(Int16, &[1])),
        narrow.with(3, list(Int16, &[-32768])),
        widen.with(4, list(Int16, &[1])),
        set!(narrow, Rescale { input_unsigned: true }).with(3, list(Int16, &[1])),
        set!(widen, Rescale { output_unsigned: true }).with(4, list(Int16, &[-1])),
        set!(widen, Rescale { per_channel: true }),
        set!(widen, Rescale { per_channel: true }).with(0, input(Int8, &[])),
        widen.with(1, list(Int32, &[-1])),
        widen.with(2, list(Int8, &[1])),
        widen.with(2, list(Int8, &[63])),
    ];
    refused(
        &cases,
        expect![[r#"
        RESCALE `y`: an int48 input takes no 32-bit multiplier
        RESCALE `y`: multiplier is int32, and must be int16
        RESCALE `y`: double rounding needs a 32-bit multiplier
        RESCALE `y`: input and output cannot both be unsigned
        RESCALE `y`: neither side can be unsigned when one is int32
        RESCALE `y`: neither side can be unsigned when one is int32
        RESCALE `y`: neither side can be unsigned when one is int32
        RESCALE `y`: neither side can be unsigned when one is int48
        RESCALE `y`: input_zp is -32768, and must be 0 for int16
        RESCALE `y`: output_zp is 1, and must be 0 for int16
        RESCALE `y`: input_zp is 1, and must be 0 or 32768 for unsigned int16
        RESCALE `y`: output_zp is 65535, and must be 0 or 32768 for unsigned int16
        RESCALE `y`: it has 1 multipliers and 1 shifts, and needs 3
        RESCALE `y`: a scalar has no channels to scale one by one
        RESCALE `y`: multiplier -1 is negative
        RESCALE `y`: shift 1 must be from 2 to 62
        RESCALE `y`: shift 63 must be from 2 to 62
    "#]],
    );
}

#[test]
fn type_table() {
    let unary = |op, from, to| case(op, [input(from, &[1])], to);
    let on_int = [
        unary(Op::Exp, Fp32, Fp32),
        unary(Op::Exp, Int8, Int8),
        unary(Op::Clamp { min: 0.0, max: 1.0, nan_mode: Propagate }, Int32, Int32),
        unary(Op::Concat { axis: 0 }, Int16, Int16),
        pool(),
        set!(convolution(), Conv2d { acc_type: Int48 }),
        convolution().with(1, input(Int4, &[4, 3, 3, 2])).with(4, zero(Int4)),
        set!(rescale(input(Int8, &[1]), Int8, 1, 30, Int8), Rescale { rounding: Rounding::Double }),
        set!(rescale(input(Int8, &[1]), Int8, 1, 30, Int8), Rescale { rounding: Rounding::Inexact }),
        case(Op::Identity, [input(Int8, &[1])], Int16),
    ];
    refused_on(
        Target::INT,
        Layer::Type,
        &on_int,
        expect![[r#"
        EXP `y`: fp32 needs +FP, which TOSA-1.0+INT lacks
        EXP `y`: int8 is in no profile or extension
        CLAMP `y`: int32 is in no profile or extension
        CONCAT `y`: int16 needs +int16, which TOSA-1.0+INT lacks
        AVG_POOL2D `y`: int16, summed in int32, needs +int16, which TOSA-1.0+INT lacks
        CONV2D `y`: int8 by int8 weights to int32, summed in int48, is in no profile or extension
        CONV2D `y`: int8 by int4 weights to int32, summed in int32, needs +int4, which TOSA-1.0+INT lacks
        RESCALE `y`: its rounding mode needs +doubleround, which TOSA-1.0+INT lacks
        RESCALE `y`: its rounding mode needs +inexactround, which TOSA-1.0+INT lacks
        IDENTITY `y`: int8 to int16 is in no profile or extension
    "#]],
    );
    let on_fp = [unary(Op::Reverse { axis: 0 }, Int32, Int32), unary(Op::Cast, Bool, Fp32)];
    refused_on(
        Target::FP,
        Layer::Type,
        &on_fp,
        expect![[r#"
        REVERSE `y`: int32 needs +INT, which TOSA-1.0+FP lacks
        CAST `y`: bool to fp32 is in no profile or extension
    "#]],
    );

    let error = unary(Op::Cast, Fp32, Int8).graph().validate(Target::INT).unwrap_err();
    assert_eq!(error.to_string(), "input `x`: fp32 needs +FP, which TOSA-1.0+INT lacks");
}

#[test]
fn level_limits() {
    let conv = convolution();
    let cases = [
        on_matrix(Op::Reshape, &[shape(&[1, 1, 1, 1, 1, 2, 3])]),
        on_matrix(Op::Tile, &[shape(&[1 << 14, 1 << 13])]),
        on_matrix(Op::Concat { axis: 0 }, &vec![input(Fp32, &[2, 3]); 64]),
        set!(pool(), AvgPool2d { kernel: [8194, 2], pad: [8190, 0, 0, 0] }),
        set!(conv, Conv2d { dilation: [3000, 1], pad: [6000, 0, 0, 0] }),
        set!(conv, Conv2d { pad: [8193, 0, 0, 0] }),
        set!(depthwise(), DepthwiseConv2d { stride: [8194, 1], pad: [8192, 0, 0, 0] }),
        set!(transposed(), TransposeConv2d { out_pad: [0, 0, 0, 8193] }),
        resize().with(1, shape(&[257, 1, 2, 1])),
    ];
    refused_on(
        Target::FULL,
        Layer::Level,
        &cases,
        expect![[r#"
        RESHAPE `y`: the rank is 7, and TOSA level 8K allows at most 6
        TILE `y`: the size in bytes is 3221225472, and TOSA level 8K allows at most 2147483647
        CONCAT `y`: the number of operands is 65, and TOSA level 8K allows at most 64
        AVG_POOL2D `y`: the kernel size is 8194, and TOSA level 8K allows at most 8192
        CONV2D `y`: the kernel size times the dilation is 9000, and TOSA level 8K allows at most 8192
        CONV2D `y`: the padding is 8193, and TOSA level 8K allows at most 8192
        DEPTHWISE_CONV2D `y`: the stride is 8194, and TOSA level 8K allows at most 8192
        TRANSPOSE_CONV2D `y`: the padding is 8193, and TOSA level 8K allows at most 8192
        RESIZE `y`: the scale is 257, and TOSA level 8K allows at most 256
    "#]],
    );
    good(on_matrix(Op::Concat { axis: 0 }, &vec![input(Fp32, &[2, 3]); 63]));
    good(set!(conv, Conv2d { pad: [8192, 0, 0, 0] }));
    good(resize().with(1, shape(&[256, 1, 2, 1])));
}

#[test]
fn the_least_target_has_just_what_is_needed() {
    let least = |case: Case| case.graph().least_target().unwrap();
    assert_eq!(least(case(Op::LogicalNot, [input(Bool, &[1])], Bool)), Target::INT);
    assert_eq!(least(case(Op::Cast, [input(Int32, &[1])], Fp32)), Target::FP);
    assert_eq!(least(pool()), Target::INT.with(Feature::Int16));
}
