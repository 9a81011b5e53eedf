//! Writing a graph with the few operators that an inference runtime has.

use graph::compose::{length, replacing, take};
use graph::{
    BinaryOp, Chain, Comparison, DType, EmptyRow, Function, Graph, Grid, Interpolation, Op, PoolKind,
    Reduction, Routine, Sampling, Span, Step, Tensor, Val, Window, product,
};
use itertools::Itertools;

/// The same graph without convolutions, pools, resizes, softmaxes, norms, fake quantizations and searches for true
/// places. Each matrix product has one batch axis. A function stays only if the runtime `has` it, or nothing else gives it.
pub fn opened(graph: &Graph, has: fn(&Function) -> bool) -> Graph {
    graph.rewrite(|_, id, operands| {
        let x = *operands.first()?;
        Some(match &graph[id].op {
            Op::Map(function) => map(x, function, has),
            Op::FakeQuant(grid) => fake_quant(x, grid),
            Op::Convolution { windows, groups } => {
                convolution(x, operands[1], windows, *groups) + operands[2]
            }
            Op::MatMul => matmul(x, operands[1]),
            Op::Pool { kind, windows } => spatial(x, windows, |x, axis, window| pool(x, axis, *kind, window)),
            Op::Resize { interpolation, samplings } => {
                spatial(x, samplings, |x, axis, sampling| resize(x, axis, *interpolation, sampling))
            }
            Op::Softmax { axis, log, empty_row } => {
                softmax(x, operands.get(1).copied(), *axis, *log, *empty_row)
            }
            Op::Normalize { axes, centered, epsilon } => {
                let y = if *centered { x - x.reduce(Reduction::Mean, axes) } else { x };
                y * ((y * y).reduce(Reduction::Mean, axes) + *epsilon).map(Function::Rsqrt)
            }
            Op::Routine(Routine::TruePlaces) => true_places(x),
            _ => return None,
        })
    })
}

fn map<'b>(x: Val<'b>, function: &Function, has: fn(&Function) -> bool) -> Val<'b> {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10};

    use Function::*;
    let of = |x: Val<'b>, function: Function| map(x, &function, has);
    let softplus = |x: Val<'b>| x.max(0.0) + of(of(-of(x, Abs), Exp), Log1p);
    let is_positive = || x.compare(Comparison::Gt, 0.0);
    match *function {
        _ if has(function) => x.map(function.clone()),
        Chain(ref steps) => chain(x, steps, has),
        Sign => is_positive().cast(x.dtype()) - x.compare(Comparison::Lt, 0.0).cast(x.dtype()),
        Trunc => is_positive().select(of(x, Floor), of(x, Ceil)),
        Reciprocal => 1.0 / x,
        Exp2 => of(x * LN_2, Exp),
        Log2 => of(x, Log) / LN_2,
        Log10 => of(x, Log) / LN_10,
        // The quotient makes up for the rounding of the sum.
        Log1p => {
            let sum = x + 1.0;
            sum.compare(Comparison::Eq, 1.0).select(x, of(sum, Log) * (x / (sum - 1.0)))
        }
        Tan => of(x, Sin) / of(x, Cos),
        LogSigmoid => -softplus(-x),
        Silu => x * of(x, Sigmoid),
        Mish => x * of(softplus(x), Tanh),
        Gelu => x * 0.5 * (of(x * FRAC_1_SQRT_2, Erf) + 1.0),
        GeluTanh => x * of((x + x * x * x * 0.044715) * (2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2), Sigmoid),
        Hardswish => x * of(x, Hardsigmoid),
        Hardsigmoid => (x + 3.0).max(0.0).min(6.0) / 6.0,
        Hardshrink { lambda } => of(x, Abs).compare(Comparison::Gt, lambda).select(x, 0.0),
        LeakyRelu { slope } => is_positive().select(x, x * slope),
        Softplus { beta, threshold } => {
            (x * beta).compare(Comparison::Gt, threshold).select(x, softplus(x * beta) / beta)
        }
        Elu { alpha, scale, input_scale } => {
            is_positive().select(x, (of(x * input_scale, Exp) - 1.0) * alpha) * scale
        }
        Clamp { min, max: f64::INFINITY } => x.max(min),
        Clamp { min, max } => x.max(min).min(max),
        Power { exponent: 2.0 } => x * x,
        Power { exponent: 0.5 } => of(x, Sqrt),
        Power { exponent } => x.binary(BinaryOp::Pow, exponent),
        _ => x.map(function.clone()),
    }
}

fn chain<'b>(x: Val<'b>, chain: &Chain, has: fn(&Function) -> bool) -> Val<'b> {
    let mut values: Vec<Val<'b>> = Vec::new();
    for step in &chain.steps {
        let number = |at: usize| values[at].cast(x.dtype());
        let flag = |at: usize| values[at].cast(DType::Bool);
        let value = match *step {
            Step::Variable => x,
            Step::Constant(value) => x.builder().scalar(x.dtype(), value),
            Step::Apply(ref function, a) => map(number(a), function, has),
            Step::Binary(op, a, b) if op.accepts(x.dtype()) => number(a).binary(op, number(b)),
            Step::Binary(op, a, b) => flag(a).binary(op, flag(b)),
            Step::Compare(comparison, a, b) => number(a).compare(comparison, number(b)),
            Step::Select(condition, a, b) => flag(condition).select(number(a), number(b)),
            Step::FakeQuant(ref grid, a) => fake_quant(number(a), grid),
        };
        values.push(value);
    }
    values.last().map_or(x, |last| last.cast(x.dtype()).broadcast_to(&x.shape()))
}

/// A constant that lies along one axis of `x`, or along none.
fn beside<'b>(x: Val<'b>, axis: Option<usize>, values: Vec<f32>) -> Val<'b> {
    let shape = (0..x.rank()).map(|at| if Some(at) == axis { values.len() } else { 1 }).collect_vec();
    x.builder().constant(Tensor::floats(&shape, values).cast(x.dtype()))
}

fn fake_quant<'b>(x: Val<'b>, grid: &Grid) -> Val<'b> {
    let inverses = beside(x, grid.axis, grid.scales.iter().map(|scale| scale.recip()).collect());
    let [low, high] = [grid.min, grid.max].map(|end| {
        beside(x, grid.axis, grid.zero_points.iter().map(|zero| end.saturating_sub(*zero) as f32).collect())
    });
    (x * inverses).map(Function::Round).max(low).min(high) * beside(x, grid.axis, grid.scales.clone())
}

fn matmul<'b>(a: Val<'b>, b: Val<'b>) -> Val<'b> {
    let matrix = |x: Val<'b>| x.shape().split_off(x.rank() - 2);
    let batch = graph::compose::broadcast([a, b].map(|x| x.shape()[..x.rank() - 2].to_vec()));
    let [left, right] = [a, b].map(|x| {
        x.broadcast_to(&[batch.clone(), matrix(x)].concat())
            .reshape(&[vec![product(&batch)], matrix(x)].concat())
    });
    left.matmul(right).reshape(&[batch, vec![matrix(a)[0], matrix(b)[1]]].concat())
}

/// What one tap of each window reads along `axis`, from an `x` that is padded already.
fn tap(x: Val<'_>, axis: usize, window: Window, tap: usize) -> Val<'_> {
    let count = (length(x, axis) - window.extent()) / window.stride + 1;
    x.slice(axis, Span { start: tap * window.dilation, length: count, step: window.stride })
}

fn spatial<'b, T: Copy>(x: Val<'b>, rules: &[T], step: impl Fn(Val<'b>, usize, T) -> Val<'b>) -> Val<'b> {
    rules.iter().zip(x.rank() - 1 - rules.len()..).fold(x, |x, (&rule, axis)| step(x, axis, rule))
}

/// A matrix product for each tap, without the bias.
fn convolution<'b>(x: Val<'b>, weight: Val<'b>, windows: &[Window], groups: usize) -> Val<'b> {
    let padded = spatial(x, windows, |x, axis, window| x.pad(axis, [window.before, window.after], 0.0));
    let (outputs, depth) = (length(weight, 0), length(weight, weight.rank() - 1));
    let kernel = weight.size() / (outputs * depth);
    let moved = |x: Val<'b>, op: Op| match x.as_constant().and_then(|known| op.evaluate(&[&known]).ok()) {
        Some(known) => x.builder().constant(known),
        None => x.apply(op),
    };
    let by_tap = moved(
        moved(weight, Op::Reshape(vec![groups, outputs / groups, kernel, depth])),
        Op::Permute(vec![2, 0, 3, 1]),
    );
    let product = |number: usize| {
        let places = (0..windows.len()).map(|axis| {
            let later = windows[axis + 1..].iter().map(|window| window.kernel).product::<usize>();
            (windows[axis], number / later % windows[axis].kernel)
        });
        let read = spatial(padded, &places.collect_vec(), |x, axis, (window, at)| tap(x, axis, window, at));
        let spans =
            [Span::new(number, 1), Span::new(0, groups), Span::new(0, depth), Span::new(0, outputs / groups)];
        let own = |shape: Vec<usize>| moved(moved(by_tap, Op::Slice(spans.to_vec())), Op::Reshape(shape));
        if depth == 1 && outputs == groups {
            return read * own(vec![outputs]);
        }
        let pixels = read.size() / (groups * depth);
        let rows = match groups {
            1 => read.reshape(&[1, pixels, depth]).matmul(own(vec![1, depth, outputs])),
            _ => read
                .reshape(&[pixels, groups, depth])
                .permute(&[1, 0, 2])
                .matmul(own(vec![groups, depth, outputs / groups]))
                .permute(&[1, 0, 2]),
        };
        rows.reshape(&replacing(read, read.rank() - 1, &[outputs]))
    };
    (1..kernel).fold(product(0), |sum, number| sum + product(number))
}

fn pool(x: Val<'_>, axis: usize, kind: PoolKind, window: Window) -> Val<'_> {
    let (op, filler) = match kind {
        PoolKind::Max => (BinaryOp::Max, f64::NEG_INFINITY),
        PoolKind::Average => (BinaryOp::Add, 0.0),
    };
    let padded = x.pad(axis, [window.before, window.after], filler);
    let total = (1..window.kernel)
        .fold(tap(padded, axis, window, 0), |total, at| total.binary(op, tap(padded, axis, window, at)));
    let count = |index| {
        (0..window.kernel).filter_map(|at| window.position(index, at, length(x, axis))).count() as f32
    };
    match kind {
        PoolKind::Max => total,
        PoolKind::Average => total / beside(x, Some(axis), (0..length(total, axis)).map(count).collect()),
    }
}

fn resize(x: Val<'_>, axis: usize, interpolation: Interpolation, sampling: Sampling) -> Val<'_> {
    let taps = sampling.taps(interpolation, length(x, axis));
    let low = take(x, axis, &taps.iter().map(|tap| tap.low).collect_vec());
    if taps.iter().all(|tap| tap.weight == 0.0) {
        return low;
    }
    let high = take(x, axis, &taps.iter().map(|tap| tap.high).collect_vec());
    let weights =
        |weight: fn(f32) -> f32| beside(x, Some(axis), taps.iter().map(|tap| weight(tap.weight)).collect());
    low * weights(|weight| 1.0 - weight) + high * weights(|weight| weight)
}

fn softmax<'b>(x: Val<'b>, mask: Option<Val<'b>>, axis: usize, log: bool, empty_row: EmptyRow) -> Val<'b> {
    let x = mask.map_or(x, |mask| mask.select(x, f64::NEG_INFINITY));
    let top = x.reduce(Reduction::Max, &[axis]);
    let below = x - top;
    let powers = below.map(Function::Exp);
    let total = powers.reduce(Reduction::Sum, &[axis]);
    let result = if log { below - total.map(Function::Log) } else { powers / total };
    let share = match empty_row {
        EmptyRow::Nan => return result,
        EmptyRow::Zeros => 0.0,
        EmptyRow::Uniform => 1.0 / length(x, axis) as f64,
    };
    top.compare(Comparison::Ne, f64::NEG_INFINITY).select(result, if log { share.ln() } else { share })
}

/// Each true place is written to its rank among them, and each other to a spare element.
fn true_places(flags: Val<'_>) -> Val<'_> {
    let (builder, count) = (flags.builder(), flags.size());
    let ranks = flags.cast(DType::I64).apply(Op::Scan { reduction: Reduction::Sum, axis: 0 });
    let places = builder.constant(Tensor::ints(&[count], (0..count as i64).collect()));
    let blank = builder.scalar(DType::I64, -1.0).broadcast_to(&[count + 1]);
    graph::compose::scatter(blank, 0, flags.select(ranks, 0.0), places, false).slice(0, Span::new(1, count))
}
