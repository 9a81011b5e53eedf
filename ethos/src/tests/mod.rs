//! Each rule against the graph without it, on random inputs, and what Vela makes of it against the executor.

mod elements;
mod hazards;
mod views;
mod windows;

use std::cell::RefCell;

use emit::{Emitter, Val, rescale};
use expect_test::expect;
use fastrand::Rng;
use graph::Comparison;
use itertools::Itertools;
use strum::IntoEnumIterator;
use tosa::DType::{Bool, Int8, Int16, Int32, Int48};
use tosa::{DType, Executor, Graph, NanMode, Op, OpKind, ResizeMode, Tensor};

use crate::{Accelerator, Family, TOSA, legalize, misfits};

const U55: Accelerator = Accelerator { family: Family::U55, macs: 128 };
const U85: Accelerator = Accelerator { family: Family::U85, macs: 256 };
const NAN_MODE: NanMode = NanMode::Propagate;

fn fit(graph: Graph, npu: Accelerator) -> Graph {
    legalize(emit::Emitted { graph, ..Default::default() }, npu).unwrap().graph
}

/// A graph under construction, with a value for each of its inputs.
struct Case {
    emitter: Emitter,
    rng: RefCell<Rng>,
    inputs: RefCell<Vec<Tensor>>,
}

impl Case {
    /// The graph that `build` makes, whose last output is its result, and the inputs.
    fn graph(build: impl for<'e> Fn(&'e Self) -> Val<'e>) -> (Graph, Vec<Tensor>) {
        let case =
            Self { emitter: Emitter::default(), rng: Rng::with_seed(1).into(), inputs: RefCell::default() };
        case.emitter.output("y", build(&case));
        (case.emitter.finish().graph, case.inputs.into_inner())
    }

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

/// Checks that the graph needs fitting for an Ethos-U55, and that it is fitted rightly for that and for an Ethos-U85.
fn check(steps: i64, build: impl for<'e> Fn(&'e Case) -> Val<'e>) -> Graph {
    let (plain, inputs) = Case::graph(build);
    assert_ne!(misfits(&plain, U55), [], "nothing to fit in\n{plain}");
    fit_rightly(&plain, &inputs, U85, steps);
    fit_rightly(&plain, &inputs, U55, steps)
}

/// Checks that the NPU gets the graph wrong, that `misfits` says so, and that it is fitted rightly.
#[track_caller]
fn mended(npu: Accelerator, build: impl for<'e> Fn(&'e Case) -> Val<'e>) -> Graph {
    let (plain, inputs) = Case::graph(build);
    assert_ne!(misfits(&plain, npu), []);
    let fault = rig::agrees(&plain, npu, std::slice::from_ref(&inputs)).expect_err("Vela is right after all");
    assert!(!fault.starts_with("Vela fails"), "{fault}");
    fit_rightly(&plain, &inputs, npu, 0)
}

/// The fitted graph. Its results are within `steps` of what `plain` gives, and the NPU gives the very same.
fn fit_rightly(plain: &Graph, inputs: &[Tensor], npu: Accelerator, steps: i64) -> Graph {
    let fitted = fit(plain.clone(), npu);
    assert_eq!(misfits(&fitted, npu), []);
    fitted.validate(TOSA).unwrap_or_else(|error| panic!("{error}\n{fitted}"));
    let run = |graph: &Graph| {
        let outputs = Executor::new(graph).unwrap().run(&typed(inputs, graph));
        outputs.unwrap_or_else(|error| panic!("{error}\n{graph}"))
    };
    for (got, expected) in run(&fitted).into_iter().zip_eq(run(plain)) {
        assert_eq!(got.shape(), expected.shape());
        let worst = got.to_ints().iter().zip(expected.to_ints()).map(|(a, b)| (a - b).abs()).max();
        assert!(worst <= Some(steps), "{worst:?} steps apart: {got:?} for {expected:?} in\n{plain}");
    }
    let inputs = typed(inputs, &fitted);
    if let Err(fault) = rig::agrees(&fitted, npu, std::slice::from_ref(&inputs)) {
        let fails = |graph: &Graph, inputs: &[Tensor]| {
            misfits(graph, npu).is_empty() && rig::agrees(graph, npu, &[inputs.to_vec()]).is_err()
        };
        panic!("{npu}: {fault}\n{}", rig::shrink(&fitted, &inputs, fails));
    }
    fitted
}

/// The inputs in the types of the graph's ports, where a bool may have become an int8.
fn typed(inputs: &[Tensor], graph: &Graph) -> Vec<Tensor> {
    let typed =
        |(input, &id): (&Tensor, _)| Tensor::from_ints(graph[id].dtype, input.shape(), input.to_ints());
    inputs.iter().zip(graph.inputs()).map(typed).collect()
}

fn count(graph: &Graph, kind: OpKind) -> usize {
    graph.operators().iter().filter(|operator| operator.op.kind() == kind).count()
}

#[test]
fn a_stride_that_vela_would_unroll_is_rebuilt_but_no_misfit() {
    let emitter = Emitter::default();
    let op = Op::MaxPool2d { kernel: [4; 2], stride: [4; 2], pad: [0; 4], nan_mode: NAN_MODE };
    emitter.output("y", emitter.add(op, &[emitter.input("x", Int8, &[1, 32, 32, 8])], Int8, &[1, 8, 8, 8]));
    let graph = emitter.finish().graph;
    assert_eq!(misfits(&graph, U85), []);
    assert_eq!(fit(graph.clone(), U85), fit(graph, U55));
}

#[test]
fn the_largest_npus_reverse_no_channels() {
    let emitter = Emitter::default();
    emitter.output("y", emitter.input("x", Int8, &[3, 4]).reverse(1));
    let graph = emitter.finish().graph;
    let found = |macs| misfits(&graph, Accelerator { family: Family::U85, macs }).len();
    assert_eq!([512, 1024].map(found), [0, 1]);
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
        misfits(&emitter.finish().graph, U55).len()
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
    let lower = |target: &str| {
        lower::lower(&graph, &quant::Plan::float(&graph), &target.parse().unwrap(), &Default::default())
    };
    assert!(lower("ethos-u85-256").is_ok());
    expect![[r#"
        `embedding` needs a GATHER of int32[1, 50000, 2]
          limit: ethos-u65-256 lacks this operator for this type
          help: a smaller layer can be built from other operators; run this one on the CPU, outside the exported model, or choose an Ethos-U85
        `flip` needs a REVERSE of int32[50000, 2]
          limit: ethos-u65-256 lacks this operator for this type
          help: a smaller layer can be built from other operators; run this one on the CPU, outside the exported model, or choose an Ethos-U85"#]].assert_eq(&lower("ethos-u65-256").unwrap_err().iter().join("\n"));
}
