//! Where Vela reads or writes the wrong elements: each fault shows on the simulator, and is gone once the graph is fitted.

use super::windows::PLAIN_DEPTHWISE;
use super::*;

#[test]
fn a_slice_under_a_window_that_vela_splits() {
    for (npu, (batch, dilation, multiplier)) in
        [U55, U85].into_iter().cartesian_product([(2, 1, 1), (1, 3, 1), (1, 1, 2)])
    {
        mended(npu, |case| {
            let (pad, dilation) = ([1; 4], [dilation; 2]);
            let op =
                Op::DepthwiseConv2d { pad, stride: [1; 2], dilation, acc_type: Int32, local_bound: false };
            let x = case.input(Int8, &[batch, 9, 9, 5]).slice(3, 1, 3);
            case.convolve(op, x, case.constant(Int8, &[3, 3, 3, multiplier]), 3 * multiplier)
        });
    }
}

#[test]
fn a_slice_under_a_convolution_in_three_dimensions() {
    let op =
        Op::Conv3d { pad: [1; 6], stride: [1; 3], dilation: [1; 3], acc_type: Int32, local_bound: false };
    mended(U85, |case| {
        let x = case.input(Int8, &[1, 4, 4, 4, 2]).slice(4, 1, 1);
        case.convolve(op.clone(), x, case.constant(Int8, &[1, 3, 3, 3, 1]), 1)
    });
}

#[test]
fn a_rescale_of_int32_beside_a_slice_or_a_pad() {
    fn widened(x: Val<'_>) -> Val<'_> {
        rescale(x, 3, &[5.0], Int32, 0)
    }
    mended(U55, |case| widened(case.input(Int8, &[8, 5]).slice(0, 3, 2)));
    mended(U55, |case| widened(case.input(Int8, &[8, 5]).pad_axis(0, [1, 2], 9.0)));
    mended(U55, |case| rescale(case.input(Int32, &[99]), 0, &[1e-7], Int8, 0).pad_axis(0, [2, 1], 0.0));
    mended(U55, |case| {
        let x = widened(case.input(Int8, &[8, 5]));
        x.slice(0, 0, 4).max(x.slice(0, 4, 4))
    });
}

#[test]
fn a_sum_of_slices_into_a_pad_stays_one_operation() {
    let (plain, inputs) = Case::graph(|case| {
        let term = |factor| rescale(case.input(Int8, &[8, 5]).slice(0, 3, 2), 1, &[factor], Int32, 0);
        rescale(term(19f64.exp2()) + term(1e5), 0, &[1e-6], Int8, 0).pad_axis(0, [1, 1], 0.0)
    });
    assert_eq!(fit_rightly(&plain, &inputs, U55, 0), plain);
}

#[test]
fn a_matrix_product_beside_a_slice_or_a_pad() {
    mended(U55, |case| {
        case.input(Int8, &[2, 4, 9]).slice(2, 2, 6).matmul(case.input(Int8, &[2, 6, 3]), [0, 0])
    });
    mended(U55, |case| {
        let sums = case.input(Int8, &[2, 4, 6]).matmul(case.input(Int8, &[2, 6, 3]), [0, 0]);
        rescale(sums, 0, &[0.01], Int8, 0).reshape(&[1, 2, 4, 3]).pad_axis(3, [1, 0], 0.0)
    });
}

#[test]
fn several_outputs_for_each_channel_that_are_joined() {
    for npu in [U55, U85] {
        mended(npu, |case| {
            let (x, weights) = (case.input(Int8, &[1, 4, 4, 3]), case.constant(Int8, &[2, 2, 3, 2]));
            let operands =
                [x, weights, case.constant(Int8, &[6]).cast(Int32), x.zero_point(0), x.zero_point(0)];
            rescale(case.add(PLAIN_DEPTHWISE, &operands, Int32), 0, &[0.01], Int8, 0).pad_axis(3, [0, 1], 0.0)
        });
    }
}

#[test]
fn a_single_number_beside_five_axes() {
    mended(U55, |case| 15.0 - case.input(Int16, &[3, 4, 1, 4, 4]).cast(Int32));
}

#[test]
fn an_operand_that_is_also_read_in_another_shape() {
    fn shared<'e>(case: &'e Case, shape: &[usize], other: &[usize]) -> Val<'e> {
        let x = case.input(Int16, shape).cast(Int32);
        case.emitter.output("other", x.reshape(other) + 1.0);
        x
    }
    mended(U85, |case| case.input(Bool, &[4, 6]).select(shared(case, &[4, 1], &[1, 4]), 0.0));
    mended(U55, |case| shared(case, &[4, 1], &[1, 4]).max(case.input(Int32, &[1, 4])));
}

#[test]
fn a_padded_average_of_several_images_that_vela_splits() {
    for (kernel, stride) in [([3, 3], [4, 4]), ([9, 9], [1, 1])] {
        let op = Op::AvgPool2d { kernel, stride, pad: [1; 4], acc_type: Int32 };
        mended(U85, |case| {
            let x = case.input(Int8, &[2, 9, 9, 3]);
            case.add(op.clone(), &[x, x.zero_point(0), x.zero_point(0)], Int8)
        });
    }
}

#[test]
fn two_images_are_never_left_to_vela() {
    let (plain, inputs) = Case::graph(|case| {
        let product = case.input(Int8, &[2, 4, 4, 3]) * case.input(Int8, &[1, 4, 4, 3]);
        case.convolve(
            PLAIN_DEPTHWISE,
            rescale(product, 0, &[0.01], Int8, 0),
            case.constant(Int8, &[2, 2, 3, 1]),
            3,
        )
    });
    let fitted = fit_rightly(&plain, &inputs, U55, 0);
    let shapes = |kind: OpKind| {
        let all = fitted.operators().iter().filter(|operator| operator.op.kind() == kind);
        all.map(|operator| fitted[operator.output].shape.clone()).collect_vec()
    };
    assert_eq!(shapes(OpKind::Mul), [[2, 16, 3]]);
    assert_eq!(shapes(OpKind::DepthwiseConv2d), [[1, 3, 3, 3]; 2]);
}

#[test]
fn a_maximum_that_vela_reshapes() {
    fn largest(x: Val<'_>, axis: usize) -> Val<'_> {
        x.reduce(Op::ReduceMax { axis, nan_mode: NAN_MODE }, axis)
    }
    mended(U55, |case| largest(case.input(Int8, &[3, 14, 14]).crop(&[1, 4, 0], &[2, 10, 14]), 0));
    mended(U55, |case| largest(case.input(Int8, &[2, 4, 3, 3]).slice(2, 1, 1), 3));
    mended(U85, |case| largest(case.input(Int16, &[8, 2, 7, 3]).slice(3, 1, 1), 0));
    mended(U85, |case| {
        largest(case.input(Int8, &[3, 12, 2, 1]), 0).pad(&[[0, 1], [2, 1], [1, 0], [0, 0]], 9.0)
    });
    mended(U55, |case| {
        let sums = rescale(case.input(Int8, &[1, 9, 7, 13]), 9, &[1.0], Int32, 0)
            .reduce(Op::ReduceSum { axis: 2 }, 2);
        largest(rescale(sums, 0, &[0.3], Int8, -128), 3)
    });
    let (plain, inputs) = Case::graph(|case| {
        largest(case.input(Int8, &[3, 14, 14]).crop(&[1, 4, 2], &[2, 9, 11]), 1).pad(&[[1; 2]; 3], 0.0)
    });
    assert_eq!([U55, U85].map(|npu| fit_rightly(&plain, &inputs, npu, 0)), [plain.clone(), plain]);
}

#[test]
fn a_long_padding_of_int32_in_a_batch() {
    mended(U55, |case| case.input(Int32, &[2, 1, 182, 182]).pad_axis(1, [1, 0], 7.0));
}

#[test]
fn a_rescale_that_two_operators_read_in_different_shapes() {
    fn widened(x: Val<'_>) -> Val<'_> {
        rescale(x, 0, &[1.0], Int32, 0)
    }
    mended(U55, |case| {
        let shared = rescale(case.input(Int32, &[3, 4, 5, 6]), 0, &[1e-7], Int8, 0);
        case.emitter.output("sum", widened(shared) + widened(case.input(Int8, &[3, 4, 5, 6])));
        widened(shared).reshape(&[12, 5, 6]) - widened(case.input(Int8, &[12, 5, 6]))
    });
}
