//! Each kernel that this CPU can run, against the plain one.

use proptest::prelude::*;
use tosaic_tosa::DType::{Fp16, Fp32, Int8, Int16, Int32};
use tosaic_tosa::{Executor, Graph, Kernel, Op, OpKind};

use crate::case::{Arg, Case, case, conv2d, filled, list, rescale, set, zero};
use crate::random::{dice, seeded};

const PRODUCTS: [OpKind; 5] =
    [OpKind::Conv2d, OpKind::Conv3d, OpKind::DepthwiseConv2d, OpKind::TransposeConv2d, OpKind::MatMul];

fn kernels_agree(case: &Case) {
    let plain = case.run(Kernel::PLAIN);
    for kernel in Kernel::available().into_iter().filter(|&kernel| kernel != Kernel::PLAIN) {
        assert_eq!(case.run(kernel), plain, "{kernel} on {case:?}");
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    /// The floats are small multiples of 1/32, so their sums are exact in any order.
    #[test]
    fn products(mut dice in dice()) {
        let (kind, dtype) = (dice.pick(&PRODUCTS), dice.pick(&[Int8, Int8, Int8, Int16, Fp16, Fp32]));
        kernels_agree(&dice.product(kind, dtype));
    }

    /// The two run as one. The first run lays the weights out, the second keeps them, and the third reuses them.
    #[test]
    fn convolutions_with_their_rescales(mut dice in dice()) {
        let kind = dice.pick(&PRODUCTS[..4]);
        let (convolution, mut graph) = (dice.product(kind, Int8), Graph::new());
        let sums = convolution.add_to(&mut graph);
        let shape = graph[sums].shape.clone();
        // Some sums are too wide for a shift of 18.
        let rescale = dice.rescale_of(Int32, &shape, 18).with(0, Arg::Made(sums));
        let result = rescale.add_to(&mut graph);
        graph.add_output(result);

        let plain = Executor::with_kernel(&graph, Kernel::PLAIN).unwrap().run(&[]);
        for kernel in Kernel::available().into_iter().skip(1) {
            let executor = Executor::with_kernel(&graph, kernel).unwrap();
            (0..3).for_each(|_| assert_eq!(executor.run(&[]), plain, "{kernel}"));
        }
    }

    #[test]
    fn rescales(mut dice in dice()) {
        kernels_agree(&dice.rescale());
    }
}

#[test]
fn sums_on_both_sides_of_overflow() {
    // 33025 products of 255 by 255 are the most that fit int32.
    for depth in [33025, 33026] {
        let (low, high) = (filled(Int8, &[1, 1, 1, depth], -128), list(Int8, &[127]));
        let operands = [low.clone(), low, zero(Int32), high.clone(), high];
        let case = case(conv2d([0; 4], [1, 1], [1, 1], Int32), operands, Int32);
        assert_eq!(case.run(Kernel::PLAIN).is_ok(), depth == 33025);
        kernels_agree(&case);
    }
}

proptest! {
    #![proptest_config(seeded(1))]

    #[test]
    fn work_that_is_split_into_tasks(mut dice in dice()) {
        let mut random = |dtype, shape: &[usize]| dice.constant(dtype, shape);
        let op = Op::DepthwiseConv2d { pad: [1, 0, 0, 0], stride: [1, 1], dilation: [1, 1], acc_type: Int32, local_bound: false };
        let operands = [random(Int8, &[1, 30, 30, 11]), random(Int8, &[2, 1, 11, 1]), zero(Int32), zero(Int8), zero(Int8)];
        kernels_agree(&case(op, operands, Int32));
        let operands = [random(Fp32, &[1, 300, 3]), random(Fp32, &[1, 3, 5]), zero(Fp32), zero(Fp32)];
        kernels_agree(&case(Op::MatMul, operands, Fp32));
        let scaled = rescale(random(Int16, &[12000, 3]), Int16, 0, 0, Int16);
        let scaled = scaled.with(1, list(Int32, &[1 << 30, 1 << 29, 1 << 28])).with(2, list(Int8, &[30, 31, 32]));
        kernels_agree(&set!(scaled, Rescale { per_channel: true }));
    }
}
