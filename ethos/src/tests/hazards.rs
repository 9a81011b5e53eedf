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
        assert_eq!(count(&fitted, OpKind::Add), barriers);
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

#[test]
fn a_mask_that_is_returned_in_another_shape() {
    mended(U85, |case| {
        let [a, b] = [(); 2].map(|()| case.input(Int32, &[1, 99]));
        let mask = a.greater(b);
        let selected = case.emitter.output("selected", mask.select(a, b));
        mask.reshape(&[selected.size(), 1])
    });
}

#[test]
fn an_output_that_is_merged_into_its_reader() {
    fn returned(x: Val<'_>) -> Val<'_> {
        x.emitter().output("tap", x)
    }
    mended(U85, |case| returned(case.input(Int8, &[1, 2, 3, 4]).reshape(&[2, 3, 4])).transpose(&[2, 0, 1]));
    mended(U55, |case| returned(case.input(Int8, &[2, 3, 4]).transpose(&[1, 0, 2])).transpose(&[0, 2, 1]));
    fn multiplied<'e>(case: &'e Case, matrix: Val<'e>) -> Val<'e> {
        let [rows, zero] = [case.input(Int8, &[2, 1, 3]), case.emitter.number(Int8, 1, 0.0)];
        rescale(
            case.add(Op::MatMul, &[rows, matrix.reshape(&[2, 3, 4]), zero, zero], Int32),
            0,
            &[0.01],
            Int8,
            0,
        )
    }
    for npu in [U55, U85] {
        mended(npu, |case| {
            multiplied(case, returned(case.input(Int8, &[1, 3, 2, 4]).transpose(&[0, 2, 1, 3])))
        });
        mended(npu, |case| {
            multiplied(
                case,
                returned(case.input(Int8, &[1, 2, 4, 3]).clamp(-9.0, 9.0)).transpose(&[0, 1, 3, 2]),
            )
        });
    }
    mended(U55, |case| {
        let padded = returned(case.input(Int8, &[1, 4, 4, 3]).pad_axis(1, [1, 1], 0.0));
        padded.conv2d(case.constant(Int8, &[2, 3, 3, 3]), 0, case.constant(Int8, &[2]).cast(Int32))
    });
}

/// Whether the race shows depends on where Vela puts each tensor. It does in the fixtures of the adaptive maximum pools.
#[test]
fn indices_that_the_next_operation_may_overwrite() {
    let (plain, inputs) = Case::graph(|case| {
        let indices = case.given(Tensor::from_ints(Int32, &[1, 64], (0..64).map(|at| at % 5)));
        case.add(Op::Gather, &[case.constant(Int8, &[1, 5, 1]), indices], Int8)
    });
    assert_eq!(misfits(&plain, U85).len(), 1);
    assert_eq!(count(&fit_rightly(&plain, &inputs, U85, 0), OpKind::Clamp), 1);
}

#[test]
fn two_wide_tables_in_one_chain() {
    fn looked_up(x: Val<'_>, slope: i64) -> Val<'_> {
        let entries = Tensor::from_ints(Int16, &[513], (-256..=256).map(|at| at * slope));
        rescale(x.table(entries), 0, &[1.0 / 128.0], Int16, 0)
    }
    mended(U85, |case| {
        let product = looked_up(case.input(Int16, &[99]), 100) * case.input(Int16, &[99]);
        looked_up(rescale(product, 0, &[3e-5], Int16, 0), -70)
    });
}

#[test]
fn the_same_table_after_a_matrix_product_on_the_smallest_npus() {
    mended(Accelerator { macs: 32, ..U55 }, |case| {
        let signs = |x| crate::legalize::masks::test(x, |x| x > 0);
        let sums = signs(case.input(Int8, &[5, 2, 9])).matmul(case.input(Int8, &[5, 9, 1]), [0, 0]);
        signs(rescale(sums, 0, &[0.5], Int8, 0))
    });
}
