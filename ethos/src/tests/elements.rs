//! Masks, integer arithmetic, indexing, reductions and products.

use super::*;

#[test]
fn comparisons_hold_where_a_difference_would_overflow() {
    for comparison in Comparison::iter() {
        check(0, |case| case.input(Int32, &[40, 1]).compare(comparison, case.input(Int32, &[1, 40])));
        check(0, |case| case.input(Int32, &[40, 1]).compare(comparison, case.constant(Int32, &[1, 40])));
    }
}

#[test]
fn a_comparison_of_codes_is_a_difference_and_a_table() {
    let fitted = check(0, |case| {
        let [a, b] = [0.7, 1.0].map(|scale| rescale(case.input(Int8, &[500]), 5, &[scale], Int32, 0));
        a.greater(b)
    });
    assert_eq!([OpKind::Sub, OpKind::Table, OpKind::Maximum].map(|kind| count(&fitted, kind)), [1, 1, 0]);
}

#[test]
fn masks_select_and_cast() {
    for dtype in [Bool, Int8, Int16, Int32] {
        check(0, |case| {
            case.input(Bool, &[9, 1]).select(case.input(dtype, &[9, 7]), case.input(dtype, &[1, 7]))
        });
        check(0, |case| case.constant(Bool, &[9, 7]).select(case.input(dtype, &[9, 7]), 0.0));
        check(0, |case| case.input(Bool, &[9, 7]).select(case.constant(dtype, &[1, 7]), 1.0));
        check(0, |case| (!case.input(dtype, &[99]).cast(Bool)).cast(dtype));
    }
}

#[test]
fn masks_combine_reduce_and_move() {
    for op in [Op::LogicalAnd, Op::LogicalOr, Op::LogicalXor] {
        check(0, |case| case.input(Bool, &[9, 7]).binary(op.clone(), case.input(Bool, &[1, 7])));
    }
    for op in [Op::ReduceAll { axis: 1 }, Op::ReduceAny { axis: 1 }] {
        check(0, |case| case.input(Bool, &[30, 3]).reduce(op.clone(), 1));
    }
    check(0, |case| {
        case.input(Bool, &[3, 5]).pad_axis(0, [1, 2], 1.0).transpose(&[1, 0]).reverse(1).tile(&[2, 1])
    });
}

#[test]
fn bitwise_operators() {
    for dtype in [Int8, Int16, Int32] {
        check(0, |case| !case.input(dtype, &[99]));
        for op in [Op::BitwiseAnd, Op::BitwiseOr, Op::BitwiseXor] {
            check(0, |case| case.input(dtype, &[99]).binary(op.clone(), case.input(dtype, &[99])));
            for mask in [0.0, -1.0, 15.0, -83.0] {
                check(0, |case| case.input(dtype, &[99]).binary(op.clone(), mask));
            }
        }
    }
}

#[test]
fn shifts() {
    let others = [
        Op::LogicalLeftShift,
        Op::ArithmeticRightShift { round: false },
        Op::ArithmeticRightShift { round: true },
    ];
    let narrow = others.into_iter().cartesian_product([(Int8, 8), (Int16, 16)]);
    let logical =
        [Op::LogicalRightShift].into_iter().cartesian_product([(Int8, 8), (Int16, 16), (Int32, 32)]);
    let flooring = (Op::ArithmeticRightShift { round: false }, (Int32, 32));
    for (op, (dtype, bits)) in narrow.chain(logical).chain([flooring]) {
        let amounts = Tensor::from_ints(dtype, &[1, bits], 0..bits as i64);
        check(0, |case| case.input(dtype, &[50, 1]).binary(op.clone(), case.given(amounts.clone())));
    }
}

#[test]
fn division_truncates() {
    fn dividends(case: &Case) -> Val<'_> {
        case.input(Int32, &[300, 1]).max(f64::from(-i32::MAX))
    }
    let divisors = [1, -1, 2, 3, -7, 10, 641, 1 << 20, (1 << 30) + 1, i32::MAX];
    check(0, |case| dividends(case).binary(Op::IntDiv, case.given(Tensor::new(&[1, 10], divisors.to_vec()))));
    for divisor in divisors {
        check(0, |case| dividends(case).binary(Op::IntDiv, f64::from(divisor)));
    }
}

#[test]
fn gather_and_scatter() {
    let indices = |batch: usize| Tensor::new(&[batch, 3], [7, 0, 199, 5, 6, 150][..3 * batch].to_vec());
    for (dtype, batch) in [Int8, Int16, Int32].into_iter().cartesian_product([1, 2]) {
        let shape = [batch, 200, 5];
        check(0, |case| {
            case.add(Op::Gather, &[case.constant(dtype, &shape), case.given(indices(batch))], dtype)
        });
        check(0, |case| {
            case.add(Op::Gather, &[case.input(dtype, &shape), case.given(indices(batch))], dtype)
        });
        check(0, |case| {
            case.add(Op::Gather, &[case.input(dtype, &shape), case.emitter.constant(indices(batch))], dtype)
        });
        check(0, |case| {
            let operands =
                [case.input(dtype, &shape), case.given(indices(batch)), case.input(dtype, &[batch, 3, 5])];
            case.add(Op::Scatter, &operands, dtype)
        });
    }
}

#[test]
fn maxima_and_their_places() {
    for op in [Op::ReduceMax { axis: 1, nan_mode: NAN_MODE }, Op::ReduceMin { axis: 1, nan_mode: NAN_MODE }] {
        check(0, |case| case.input(Int32, &[9, 13, 4]).reduce(op.clone(), 1));
    }
    for dtype in [Int8, Int16] {
        check(0, |case| case.input(dtype, &[40, 3]).reduce(Op::ReduceMin { axis: 1, nan_mode: NAN_MODE }, 1));
    }
    let cases: [(_, &[usize], _); 5] = [
        (Int8, &[3, 1000], 1),
        (Int8, &[2, 9, 4], 1),
        (Int16, &[5, 20], 1),
        (Int8, &[2, 2, 3, 5], 3),
        (Int8, &[40000], 0),
    ];
    for (dtype, shape, axis) in cases {
        check(0, |case| {
            case.add(Op::ArgMax { axis, nan_mode: NAN_MODE }, &[case.input(dtype, shape)], Int32)
        });
    }
}

#[test]
fn reversals_and_long_transposes() {
    check(0, |case| case.input(Int8, &[3, 4, 5]).reverse(2));
    check(0, |case| case.input(Int32, &[3, 4, 5]).reverse(1));
    check(0, |case| case.input(Int8, &[2, 70000]).transpose(&[1, 0]));
    check(0, |case| case.input(Int32, &[2, 2, 130, 130]).transpose(&[1, 0, 3, 2]));
    check(0, |case| case.input(Int8, &[2, 17000]).cast(Int32).reduce(Op::ReduceSum { axis: 0 }, 0));
    check(0, |case| case.input(Int8, &[1, 270, 270, 2]).transpose(&[3, 0, 2, 1]));
    check(0, |case| case.input(Int32, &[2, 2, 17000]).transpose(&[1, 0, 2]));
}

#[test]
fn an_int16_matmul_is_within_a_step() {
    for (depth, rows) in [(1, 3), (7, 3), (64, 40)] {
        check(1, |case| {
            let sums =
                case.input(Int16, &[2, rows, depth]).matmul(case.input(Int16, &[2, depth, 20]), [0, 0]);
            rescale(sums, 0, &[1.3e-5 / (depth as f64).sqrt()], Int16, 0)
        });
    }
}

#[test]
fn sums_of_the_largest_int16_products_do_not_overflow() {
    for depth in [2, 3, 7, 8] {
        check(1, |case| {
            let [a, b] = [[1, 1, depth], [1, depth, 1]]
                .map(|shape| case.given(Tensor::filled(Int16, &shape, -32768.0)));
            rescale(a.matmul(b, [0, 0]), 0, &[1e-6], Int16, 0)
        });
    }
}
