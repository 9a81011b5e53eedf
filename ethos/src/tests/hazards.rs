//! What Vela compiles wrongly: each fault shows on the simulator, and is gone once the graph is fitted.

use super::windows::PLAIN_DEPTHWISE;
use super::*;

#[test]
fn a_shift_that_rounds_down() {
    let shifted: fn(Val<'_>) -> Val<'_> = |x| x.binary(Op::ArithmeticRightShift { round: false }, 3.0);
    let guards =
        |dtype| count(&mended(U55, |case| shifted(case.input(dtype, &[99]).cast(Int32))), OpKind::Maximum);
    assert_eq!([Int16, Int32].map(guards), [0, 1]);
}

#[test]
fn a_cast_that_wraps() {
    for (from, to) in [(Int32, Int8), (Int32, Int16), (Int16, Int8)] {
        mended(U55, |case| case.input(from, &[200]).cast(to));
    }
    mended(U85, |case| rescale(case.input(Int32, &[200]).cast(Int8), 0, &[0.5], Int8, 0));
}

#[test]
fn a_cast_that_cannot_wrap_only_saturates() {
    let fitted = check(0, |case| case.input(Int32, &[200]).clamp(-128.0, 127.0).cast(Int8));
    assert_eq!(count(&fitted, OpKind::Sub), 0);
}

#[test]
fn a_sum_with_two_whole_factors() {
    for (dtype, factor, barriers) in [(Int8, 256.0, 0), (Int16, 4.0, 0), (Int8, 3.0, 1)] {
        let fitted = mended(U55, |case| {
            let [a, b] =
                [factor, 1.0].map(|factor| rescale(case.input(dtype, &[99]), 0, &[factor], Int32, 0));
            rescale(a - b, 0, &[0.3], Int16, 0)
        });
        assert_eq!(count(&fitted, OpKind::Maximum), barriers);
    }
}

#[test]
fn a_mask_that_is_returned_and_read() {
    mended(U85, |case| {
        let [a, b] = [(); 2].map(|()| case.input(Int32, &[99]));
        case.emitter.output("mask", a.greater(b)).select(a, b)
    });
}

#[test]
fn a_widening_rescale_after_a_pool() {
    let op = Op::MaxPool2d { kernel: [2; 2], stride: [2; 2], pad: [0; 4], nan_mode: NAN_MODE };
    mended(U85, |case| {
        rescale(case.add(op.clone(), &[case.input(Int8, &[1, 4, 4, 3])], Int8), 0, &[256.0], Int16, 0)
    });
}

#[test]
fn a_rescale_after_one_that_saturates() {
    for npu in [U55, U85] {
        mended(npu, |case| {
            let product = case.input(Int8, &[99]) * case.input(Int8, &[99]);
            rescale(rescale(product, 0, &[1.0], Int8, 0), 0, &[0.3], Int8, 0)
        });
    }
}

#[test]
fn a_left_shift_that_is_saturated() {
    mended(U85, |case| {
        rescale(case.input(Int8, &[99]).cast(Int32).binary(Op::LogicalLeftShift, 3.0), 0, &[1.0], Int8, 0)
    });
}

#[test]
fn a_pad_with_zeros_before_a_convolution_with_a_zero_point() {
    for npu in [U55, U85] {
        mended(npu, |case| {
            let padded = case.input(Int8, &[1, 4, 4, 3]).pad(&[[0; 2], [1; 2], [1; 2], [0; 2]], 0.0);
            case.convolve(PLAIN_DEPTHWISE, padded, case.constant(Int8, &[3, 3, 3, 1]), 3)
        });
    }
}

#[test]
fn a_table_after_a_transpose_on_the_smallest_npus() {
    fn looked_up(case: &Case) -> Val<'_> {
        crate::legalize::masks::test(case.input(Int8, &[3, 4]).transpose(&[1, 0]), |x| x > 0)
    }
    let ((plain, inputs), npu) = (Case::graph(looked_up), Accelerator { macs: 64, ..U55 });
    assert!(rig::compile(&plain, npu).is_err_and(|said| said.contains("out of bounds")));
    fit_rightly(&plain, &inputs, npu, 0);
    assert_eq!(misfits(&plain, U55), []);
}

#[test]
fn convolutions_that_differ_only_in_their_bias() {
    for npu in [U55, U85] {
        mended(npu, |case| {
            let weights = case.constant(Int8, &[4, 1, 1, 3]);
            let layer = |bias| {
                let bias = case.emitter.constant(Tensor::filled(Int32, &[4], bias));
                rescale(case.input(Int8, &[1, 2, 2, 3]).conv2d(weights, 0, bias), 0, &[0.01], Int8, 0)
            };
            Val::concat(&[0.0, 900.0, -900.0].map(layer), 3)
        });
    }
}
