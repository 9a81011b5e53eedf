//! Each rule against the graph without it, on random inputs.

use std::cell::RefCell;

use expect_test::expect;
use fastrand::Rng;
use graph::Comparison;
use itertools::Itertools;
use strum::IntoEnumIterator;
use tosa::DType::{Bool, Int8, Int16, Int32, Int48};
use tosa::{DType, Executor, Graph, NanMode, Op, OpKind, ResizeMode, Tensor};

use super::{fit, matmul, misfits};
use crate::emit::{Emitter, Val};
use crate::lower::rescale;
use crate::{Accelerator, Family, Target};

const U55: Accelerator = Accelerator { family: Family::U55, macs: 128 };
const NAN_MODE: NanMode = NanMode::Propagate;

/// A graph under construction, with a value for each of its inputs.
struct Case {
    emitter: Emitter,
    rng: RefCell<Rng>,
    inputs: RefCell<Vec<Tensor>>,
}

impl Case {
    /// Numbers of every size, the type's extremes among them.
    fn noise(&self, dtype: DType, shape: &[usize]) -> Tensor {
        let (range, mut rng) = (dtype.range().unwrap(), self.rng.borrow_mut());
        let values = (0..shape.iter().product()).map(|_: usize| match rng.u8(..8) {
            0 => *rng.choice([range.start(), range.end()]).unwrap(),
            1..4 => rng.i64(range.clone()) >> rng.u32(..32),
            _ => rng.i64(range.clone()),
        });
        Tensor::from_ints(dtype, shape, values.collect_vec())
    }

    fn given(&self, tensor: Tensor) -> Val<'_> {
        self.inputs.borrow_mut().push(tensor.clone());
        self.emitter.input("x", tensor.dtype(), tensor.shape())
    }

    fn input(&self, dtype: DType, shape: &[usize]) -> Val<'_> {
        self.given(self.noise(dtype, shape))
    }

    fn constant(&self, dtype: DType, shape: &[usize]) -> Val<'_> {
        self.emitter.constant(self.noise(dtype, shape))
    }

    /// An operator whose result's shape follows from its operands.
    fn add<'e>(&'e self, op: Op, operands: &[Val<'e>], dtype: DType) -> Val<'e> {
        let shape = self.emitter.infer_shape(&op, operands);
        self.emitter.add(op, operands, dtype, &shape)
    }

    /// A convolution with a scale for each channel, and an activation.
    fn convolve<'e>(&'e self, op: Op, x: Val<'e>, weights: Val<'e>, outputs: usize) -> Val<'e> {
        let (sums, zero_point) = if x.dtype() == Int8 { (Int32, -7) } else { (Int48, 0) };
        let bias = self.emitter.constant(Tensor::from_ints(
            sums,
            &[outputs],
            (0..outputs as i64).map(|at| 999 * at),
        ));
        let sums = self.add(op, &[x, weights, bias, x.zero_point(zero_point), weights.zero_point(3)], sums);
        let scales = (0..outputs).map(|channel| 1e-3 / (channel + 1) as f64).collect_vec();
        rescale(sums, 0, &scales, x.dtype(), zero_point)
            .clamp(-100.0, *x.dtype().range().unwrap().end() as f64)
    }
}

/// Checks that the graph needs fitting, fits, and then gives results within `steps` of what it gave.
fn check(steps: i64, build: impl for<'e> Fn(&'e Case) -> Val<'e>) -> Graph {
    let case =
        Case { emitter: Emitter::default(), rng: Rng::with_seed(1).into(), inputs: RefCell::default() };
    case.emitter.output("y", build(&case));
    let (plain, inputs) = (case.emitter.finish().pruned(), case.inputs.into_inner());
    assert_ne!(misfits(&plain, U55), [], "nothing to fit in\n{plain}");
    let fitted = fit(plain.clone(), U55);
    assert_eq!(misfits(&fitted, U55), []);
    fitted.validate(Target::Ethos(U55).tosa()).unwrap_or_else(|error| panic!("{error}\n{fitted}"));
    let run = |graph: &Graph| {
        let typed =
            |(input, &id): (&Tensor, _)| Tensor::from_ints(graph[id].dtype, input.shape(), input.to_ints());
        let inputs = inputs.iter().zip(graph.inputs()).map(typed).collect_vec();
        Executor::new(graph)
            .unwrap()
            .run(&inputs)
            .unwrap_or_else(|error| panic!("{error}\n{graph}"))
            .remove(0)
    };
    let (got, expected) = (run(&fitted), run(&plain));
    assert_eq!(got.shape(), expected.shape());
    let worst = got.to_ints().iter().zip(expected.to_ints()).map(|(a, b)| (a - b).abs()).max();
    assert!(worst <= Some(steps), "{worst:?} steps apart: {got:?} for {expected:?} in\n{plain}");
    fitted
}

fn count(graph: &Graph, kind: OpKind) -> usize {
    graph.operators().iter().filter(|operator| operator.op.kind() == kind).count()
}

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
    for (op, (dtype, bits)) in narrow.chain(logical) {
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
            let sums = matmul::native(
                case.input(Int16, &[2, rows, depth]),
                case.input(Int16, &[2, depth, 20]),
                [0, 0],
            );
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
            rescale(matmul::native(a, b, [0, 0]), 0, &[1e-6], Int16, 0)
        });
    }
}

type Pair = [usize; 2];

/// Kernel, stride, dilation and padding, with the input that gives three by two outputs.
fn windows() -> impl Iterator<Item = (Pair, Pair, Pair, [usize; 4], [usize; 4])> + Clone {
    let windows: [(Pair, Pair, Pair, [usize; 4]); 5] = [
        ([4, 4], [4, 4], [1, 1], [0; 4]),
        ([1, 5], [1, 5], [1, 1], [0; 4]),
        ([7, 3], [6, 2], [1, 1], [3, 2, 1, 0]),
        ([2, 3], [5, 9], [1, 1], [0, 1, 1, 1]),
        ([3, 2], [4, 7], [2, 3], [1, 0, 0, 1]),
    ];
    windows.into_iter().map(|(kernel, stride, dilation, pad)| {
        let length = |side: usize| {
            (2 - side) * stride[side] + (kernel[side] - 1) * dilation[side] + 1
                - pad[2 * side]
                - pad[2 * side + 1]
        };
        (kernel, stride, dilation, pad, [2, length(0), length(1), 3])
    })
}

#[test]
fn convolutions_with_long_strides_or_variable_weights() {
    let kinds = [(Int8, Int32, false), (Int16, Int48, false), (Int8, Int32, true)];
    for (([height, width], stride, dilation, pad, shape), (dtype, acc_type, variable)) in
        windows().cartesian_product(kinds)
    {
        let weights = if variable { Case::input } else { Case::constant };
        check(0, |case| {
            let op = Op::Conv2d { pad, stride, dilation, acc_type, local_bound: false };
            case.convolve(op, case.input(dtype, &shape), weights(case, Int8, &[4, height, width, 3]), 4)
        });
        check(0, |case| {
            let op = Op::DepthwiseConv2d { pad, stride, dilation, acc_type, local_bound: false };
            case.convolve(op, case.input(dtype, &shape), weights(case, Int8, &[height, width, 3, 2]), 6)
        });
    }
}

#[test]
fn convolutions_in_three_dimensions() {
    for (dtype, acc_type) in [(Int8, Int32), (Int16, Int48)] {
        let op = Op::Conv3d {
            pad: [1, 2, 0, 1, 1, 1],
            stride: [2, 4, 1],
            dilation: [2, 1, 1],
            acc_type,
            local_bound: false,
        };
        check(0, |case| {
            case.convolve(
                op.clone(),
                case.input(dtype, &[2, 6, 5, 4, 3]),
                case.constant(Int8, &[4, 3, 2, 3, 3]),
                4,
            )
        });
    }
}

fn average<'e>(
    case: &'e Case,
    x: Val<'e>,
    kernel: [usize; 2],
    stride: [usize; 2],
    pad: [usize; 4],
) -> Val<'e> {
    let [from, to] = [-9, 4].map(|zero_point| x.zero_point(if x.dtype() == Int8 { zero_point } else { 0 }));
    case.add(Op::AvgPool2d { kernel, stride, pad, acc_type: Int32 }, &[x, from, to], x.dtype())
}

#[test]
fn pools_with_long_strides_or_large_padded_kernels() {
    for dtype in [Int8, Int16] {
        for (kernel, stride, _, pad, shape) in windows().filter(|window| window.2 == [1, 1]) {
            let op = Op::MaxPool2d { kernel, stride, pad, nan_mode: NAN_MODE };
            check(0, |case| case.add(op.clone(), &[case.input(dtype, &shape)], dtype));
            check(0, |case| average(case, case.input(dtype, &shape), kernel, stride, pad));
        }
        check(i64::from(dtype == Int16), |case| {
            average(case, case.input(dtype, &[1, 12, 14, 3]), [9, 10], [1, 4], [4, 4, 5, 3])
        });
    }
}

#[test]
fn a_stride_that_is_never_taken_costs_nothing() {
    let fitted = check(0, |case| average(case, case.input(Int8, &[1, 24, 5, 8]), [24, 5], [24, 5], [0; 4]));
    assert_eq!(fitted.operators().iter().filter(|operator| !operator.op.is_constant()).count(), 1);
}

/// The unit, step, offset and border of both axes are the same.
fn resize(
    case: &Case,
    mode: ResizeMode,
    dtype: DType,
    size: usize,
    [unit, step, offset, border]: [i64; 4],
) -> Val<'_> {
    let [scale, offset, border] =
        [&[unit, step][..], &[offset], &[border]].map(|it| case.emitter.shape(it.repeat(2)));
    let operands = [case.input(dtype, &[2, size, size, 3]), scale, offset, border];
    if mode == ResizeMode::Nearest {
        return case.add(Op::Resize { mode }, &operands, dtype);
    }
    let sums = case.add(Op::Resize { mode }, &operands, if dtype == Int8 { Int32 } else { Int48 });
    rescale(sums, 0, &[1.0 / (unit * unit) as f64], dtype, 0)
}

#[test]
fn resizes() {
    let rasters =
        [(5, [6, 2, -2, 2]), (6, [3, 2, 0, 1]), (9, [1, 4, 0, 0]), (1, [8, 2, -3, 3]), (3, [200, 50, 0, 0])];
    for ((size, raster), dtype) in rasters.into_iter().cartesian_product([Int8, Int16]) {
        check(0, |case| resize(case, ResizeMode::Nearest, dtype, size, raster));
        check(if dtype == Int8 { 1 } else { 2 }, |case| {
            resize(case, ResizeMode::Bilinear, dtype, size, raster)
        });
    }
    check(0, |case| resize(case, ResizeMode::Bilinear, Int8, 5, [8, 2, -3, 3]));
    check(1, |case| resize(case, ResizeMode::Bilinear, Int8, 4, [1001, 77, 0, 0]));
}

#[test]
fn a_doubling_in_any_spelling_stays_a_resize() {
    assert_eq!(
        count(&check(0, |case| resize(case, ResizeMode::Nearest, Int8, 5, [4, 2, -2, 0])), OpKind::Resize),
        1
    );
}

#[test]
fn a_widening_rescale_is_kept_apart_from_a_pool() {
    let op = Op::MaxPool2d { kernel: [2; 2], stride: [2; 2], pad: [0; 4], nan_mode: NAN_MODE };
    let fitted = check(0, |case| {
        rescale(case.add(op.clone(), &[case.input(Int8, &[1, 4, 4, 3])], Int8), 0, &[256.0], Int16, 0)
    });
    assert_eq!(count(&fitted, OpKind::Clamp), 1);
}

#[test]
fn a_stride_that_vela_would_unroll_is_rebuilt_but_no_misfit() {
    let (emitter, u85) = (Emitter::default(), Accelerator { family: Family::U85, macs: 256 });
    let op = Op::MaxPool2d { kernel: [4; 2], stride: [4; 2], pad: [0; 4], nan_mode: NAN_MODE };
    emitter.output("y", emitter.add(op, &[emitter.input("x", Int8, &[1, 32, 32, 8])], Int8, &[1, 8, 8, 8]));
    let graph = emitter.finish();
    assert_eq!(misfits(&graph, u85), []);
    assert_eq!(fit(graph.clone(), u85), fit(graph, U55));
}

#[test]
fn a_table_is_kept_apart_from_a_transpose_on_the_smallest_npus() {
    let emitter = Emitter::default();
    emitter.output("y", super::masks::test(emitter.input("x", Int8, &[3, 4]).transpose(&[1, 0]), |x| x > 0));
    let graph = emitter.finish();
    let clamps = |macs| count(&fit(graph.clone(), Accelerator { macs, ..U55 }), OpKind::Clamp);
    assert_eq!([64, 128].map(clamps), [1, 0]);
}

#[test]
fn sums_of_more_than_65536_terms() {
    check(0, |case| case.input(Int8, &[2, 70001]).cast(Int32).reduce(Op::ReduceSum { axis: 1 }, 1));
    let op =
        Op::Conv2d { pad: [0; 4], stride: [1; 2], dilation: [1; 2], acc_type: Int32, local_bound: false };
    check(0, |case| {
        let (x, weights) = (case.input(Int8, &[1, 1, 2, 70001]), case.constant(Int8, &[2, 1, 1, 70001]));
        case.add(
            op.clone(),
            &[x, weights, case.constant(Int16, &[2]).cast(Int32), x.zero_point(5), x.zero_point(-3)],
            Int32,
        )
    });
}

#[test]
fn a_sum_beyond_40_bits_is_a_misfit() {
    let misfit = |bias: i64| {
        let emitter = Emitter::default();
        let (x, weight) = (emitter.input("x", Int16, &[1; 4]), emitter.number(Int8, 4, 1.0));
        let op =
            Op::Conv2d { pad: [0; 4], stride: [1; 2], dilation: [1; 2], acc_type: Int48, local_bound: false };
        let operands =
            [x, weight, emitter.number(Int48, 1, bias as f64), x.zero_point(0), weight.zero_point(0)];
        emitter.output("y", rescale(emitter.add(op, &operands, Int48, &[1; 4]), 0, &[1e-9], Int16, 0));
        misfits(&emitter.finish(), U55).len()
    };
    assert_eq!([1 << 38, -(1 << 39)].map(misfit), [0, 1]);
}

#[test]
fn every_layer_that_cannot_be_rebuilt_is_refused() {
    let graph: graph::Graph = "
        table = input i32[50000,2]
        ids = input i64[128,1]
        words = gather table ids axis=0 layer=embedding
        back = reverse table axis=0 layer=flip
        output words back
    "
    .parse()
    .unwrap();
    let lower = |target: &str| crate::lower(&graph, &quant::Plan::float(&graph), &target.parse().unwrap());
    assert!(lower("ethos-u85-256").is_ok());
    expect![[r#"
        `embedding` needs a GATHER of int32[1, 50000, 2]
          limit: ethos-u65-256 lacks this operator for this type
          help: a smaller layer can be built from other operators; run this one on the CPU, outside the exported model, or choose an Ethos-U85
        `flip` needs a REVERSE of int32[50000, 2]
          limit: ethos-u65-256 lacks this operator for this type
          help: a smaller layer can be built from other operators; run this one on the CPU, outside the exported model, or choose an Ethos-U85"#]].assert_eq(&lower("ethos-u65-256").unwrap_err().iter().join("\n"));
}
