//! The interpreter against values worked out from each operator's definition.

use approx::assert_relative_eq;

use crate::{
    Alignment, BinaryOp, DType, EmptyRow, EvalError, Interpolation, Interpreter, Op, PoolKind, Reduction,
    Sampling, Span, Tensor, Window,
};

const INF: f32 = f32::INFINITY;

/// 0, 1, 2 and so on.
fn counting(shape: &[usize]) -> Tensor {
    Tensor::floats(shape, (0..shape.iter().product()).map(|at: usize| at as f32).collect())
}

#[track_caller]
fn check(op: Op, operands: &[&Tensor], expected: &[f64]) {
    let result: Vec<_> = op.evaluate(operands).unwrap().values().collect();
    assert_relative_eq!(&result[..], expected, max_relative = 1e-6);
}

#[test]
fn movement() {
    let x = &counting(&[2, 3]);
    check(Op::Permute(vec![1, 0]), &[x], &[0., 3., 1., 4., 2., 5.]);
    check(Op::Slice(vec![Span::new(1, 1), Span { start: 0, length: 2, step: 2 }]), &[x], &[3., 5.]);
    check(Op::Reverse { axis: 1 }, &[x], &[2., 1., 0., 5., 4., 3.]);
    check(Op::Tile(vec![1, 2]), &[x], &[0., 1., 2., 0., 1., 2., 3., 4., 5., 3., 4., 5.]);
    check(Op::Pad { amounts: vec![[0, 0], [1, 0]], value: 9. }, &[x], &[9., 0., 1., 2., 9., 3., 4., 5.]);
    let parts = [x, &counting(&[2, 0]), &counting(&[2, 1])];
    check(Op::Concat { axis: 1 }, &parts, &[0., 1., 2., 0., 3., 4., 5., 1.]);
}

#[test]
fn indices_broadcast_and_are_checked() {
    let (x, indices) = (&counting(&[2, 3]), &Tensor::ints(&[1, 2], vec![2, 2]));
    check(Op::Gather { axis: 1 }, &[x, indices], &[2., 2., 5., 5.]);
    let operands = [x, indices, &counting(&[2, 2])];
    check(Op::Scatter { axis: 1, accumulate: false }, &operands, &[0., 1., 1., 3., 4., 3.]);
    check(Op::Scatter { axis: 1, accumulate: true }, &operands, &[0., 1., 3., 3., 4., 10.]);
    let error = Op::Gather { axis: 0 }.evaluate(&[x, &Tensor::ints(&[1, 1], vec![2])]);
    assert_eq!(error, Err(EvalError::IndexOutOfRange { index: 2, length: 2 }));
}

#[test]
fn arithmetic_broadcasts_and_refuses_an_integer_zero() {
    check(Op::Binary(BinaryOp::Sub), &[&counting(&[2, 1]), &counting(&[1, 3])], &[0., -1., -2., 1., 0., -1.]);
    let numbers = &Tensor::ints(&[2], vec![1, 0]);
    assert_eq!(Op::Binary(BinaryOp::FloorDiv).evaluate(&[numbers, numbers]), Err(EvalError::DivisionByZero));
}

#[test]
fn rows_along_an_outer_axis() {
    let x = &counting(&[2, 3]);
    check(Op::Reduce { reduction: Reduction::Mean, axes: vec![0] }, &[x], &[1.5, 2.5, 3.5]);
    check(Op::Reduce { reduction: Reduction::Product, axes: vec![0] }, &[&counting(&[0, 2])], &[1., 1.]);
    check(Op::Scan { reduction: Reduction::Sum, axis: 0 }, &[x], &[0., 1., 2., 3., 5., 7.]);
    check(Op::ArgMax { axis: 0 }, &[&Tensor::floats(&[3], vec![1., 7., 7.])], &[1.]);
    let normalize = Op::Normalize { axes: vec![0], centered: true, epsilon: 6.75 };
    check(normalize, &[x], &[-0.5, -0.5, -0.5, 0.5, 0.5, 0.5]);
}

#[test]
fn softmax_of_masked_rows() {
    let x = &Tensor::floats(&[2, 3], vec![1., 1., 9., -INF, -INF, 9.]);
    let mask = &Tensor::ints(&[1, 3], vec![1, 1, 0]).cast(DType::Bool);
    let softmax = |empty_row| Op::Softmax { axis: 1, log: false, empty_row };
    check(softmax(EmptyRow::Zeros), &[x, mask], &[0.5, 0.5, 0., 0., 0., 0.]);
    check(softmax(EmptyRow::Uniform), &[x, mask], &[0.5, 0.5, 0., 1. / 3., 1. / 3., 1. / 3.]);
}

#[test]
fn padding_takes_no_part_in_a_pool() {
    let x = &Tensor::floats(&[3, 1], vec![-1., -2., -6.]);
    let pool = |kind| Op::Pool { kind, windows: vec![Window { kernel: 2, before: 1, ..Window::POINT }] };
    check(pool(PoolKind::Max), &[x], &[-1., -1., -2.]);
    check(pool(PoolKind::Average), &[x], &[-1., -1.5, -4.]);
}

#[test]
fn linear_resize() {
    let samplings = vec![Sampling { length: 4, step: 0.5, alignment: Alignment::Edge }];
    let resize = Op::Resize { interpolation: Interpolation::Linear, samplings };
    check(resize, &[&counting(&[2, 1])], &[0., 0.25, 0.75, 1.]);
}

#[test]
fn products() {
    check(Op::MatMul, &[&counting(&[2, 1, 2]), &counting(&[1, 2, 2])], &[2., 3., 6., 11.]);
    let windows = vec![Window { kernel: 2, after: 1, ..Window::POINT }];
    let operands = [&counting(&[2, 2]), &counting(&[2, 2, 1]), &counting(&[2])];
    check(Op::Convolution { windows, groups: 2 }, &operands, &[2., 12., 0., 7.]);
}

#[test]
fn convolutions_follow_their_definition() {
    let plain = Window { kernel: 3, before: 1, ..Window::POINT };
    let sparse = Window { kernel: 2, stride: 2, dilation: 2, before: 0, after: 3 };
    let layers = [(1, 3, 5), (2, 2, 3), (3, 1, 1), (3, 1, 2), (1, 1, 1)];
    for ((groups, width, outputs), windows) in
        itertools::iproduct!(layers, [[plain, sparse], [sparse, plain]])
    {
        let [down, across] = windows;
        let (x, bias) = (counting(&[2, 5, 4, groups * width]), counting(&[groups * outputs]));
        let weight = counting(&[groups * outputs, down.kernel, across.kernel, width]);
        let places = itertools::iproduct!(0..2, 0..down.count(5).unwrap(), 0..across.count(4).unwrap());
        let expected =
            itertools::iproduct!(places, 0..groups * outputs).map(|((image, row, column), output)| {
                let taps = itertools::iproduct!(0..down.kernel, 0..across.kernel, 0..width).enumerate();
                let terms = taps.filter_map(|(at, (y, x, channel))| {
                    let pixel =
                        (image * 5 + down.position(row, y, 5)?) * 4 + across.position(column, x, 4)?;
                    Some(((pixel * groups + output / outputs) * width + channel) * (output * 6 * width + at))
                });
                (output + terms.sum::<usize>()) as f64
            });
        let op = Op::Convolution { windows: windows.to_vec(), groups };
        check(op, &[&x, &weight, &bias], &expected.collect::<Vec<_>>());
    }
}

#[test]
fn the_quick_form_of_a_convolution_agrees_with_the_plain_one() {
    let text = "x = input f32[2,13,14,32]\nw = constant f32[32,3,3,32] ...\nb = constant f32[32] ...
                y = convolution x w b pad=[[1,0],[1,1]]\noutput y";
    let graph: crate::Graph = text.parse().unwrap();
    let x = counting(&[2, 13, 14, 32]).map_floats(|values| values.iter_mut().for_each(|x| *x = x.sin()));
    let node = &graph[graph.outputs[0].value];
    let [weight, bias] = [1, 2].map(|place| graph.constant(node.operands[place]).unwrap());
    let plain = node.op.evaluate(&[&x, weight, bias]).unwrap();
    let quick = &Interpreter::new(&graph).run(&[x]).unwrap()[0];
    assert_ne!(quick, &plain, "the roundings show that the quick form ran");
    assert_relative_eq!(quick.as_floats().unwrap(), plain.as_floats().unwrap(), epsilon = 1e-3);
}

#[test]
fn state_is_carried() {
    let text =
        "x = input f32[]\ntotal = input f32[]\nsum = add total x\noutput total\nstate total sum f32[] 10";
    let graph: crate::Graph = text.parse().unwrap();
    let scalar = |value| Tensor::full(DType::F32, &[], value);
    let interpreter = Interpreter::new(&graph);
    let mut state = interpreter.initial_state();
    for before in [10.0, 12.0, 14.0] {
        assert_eq!(interpreter.call(&[scalar(2.0)], &mut state, |_, _| {}), Ok(vec![scalar(before)]));
    }
}
