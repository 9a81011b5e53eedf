//! The narrow floats, Fourier transforms, control flow and variables.

use std::f64::consts::TAU;
use std::sync::Arc;

use expect_test::expect;
use tosaic_tosa::DType::{Bf16, Bool, Fp8E4M3, Fp8E5M2, Fp16, Fp32, Int32};
use tosaic_tosa::{DType, Executor, Graph, Op, RunError, Target, Tensor, Variables};

use crate::case::{case, input};

/// What an 8-bit float stands for, by the definition of the format.
fn value_of(byte: u8, fraction_bits: u32) -> f64 {
    let (exponent, fraction) = (i32::from((byte & 0x7f) >> fraction_bits), byte & ((1 << fraction_bits) - 1));
    let bias = (1 << (6 - fraction_bits)) - 1;
    let digits = f64::from(fraction) / f64::from(1 << fraction_bits) + f64::from(exponent > 0);
    digits * 2f64.powi(exponent.max(1) - bias) * if byte > 0x7f { -1.0 } else { 1.0 }
}

#[test]
fn every_8_bit_float_is_read_written_and_rounded_to() {
    for (dtype, fraction_bits, last) in [(Fp8E4M3, 3, 0x7e), (Fp8E5M2, 2, 0x7b)] {
        let byte_of = |value| Tensor::filled(dtype, &[], value).to_bytes()[0];
        for byte in (0..=last).flat_map(|byte| [byte, byte | 0x80]) {
            let [value, next] = [byte, byte + 1].map(|byte| value_of(byte, fraction_bits));
            assert_eq!(Tensor::from_bytes(dtype, &[], &[byte]).unwrap().to_floats(), [value]);
            let middle = (value + next) / 2.0;
            assert_eq!([value, middle * 0.999_999].map(byte_of), [byte; 2], "{dtype} {value}");
            if byte & 0x7f < last {
                assert_eq!(
                    [middle, middle * 1.000_001].map(byte_of),
                    [byte + byte % 2, byte + 1],
                    "{dtype} {middle}"
                );
            }
        }
    }
}

#[test]
fn narrow_floats_overflow_without_saturating() {
    let rounded = |dtype, values: &[f64]| {
        format!("{:?}", Tensor::from_floats(dtype, &[values.len()], values.to_vec()).to_floats())
    };
    assert_eq!(rounded(Fp8E4M3, &[464.0, 465.0, f64::INFINITY]), "[448.0, NaN, NaN]");
    assert_eq!(rounded(Fp8E5M2, &[61439.0, -61440.0, f64::NAN]), "[57344.0, -inf, NaN]");
    assert_eq!(rounded(Bf16, &[257.0, 257.000_000_1, 259.0, f32::MAX.into()]), "[256.0, 258.0, 260.0, inf]");
}

#[test]
fn a_cast_between_narrow_floats_needs_both_extensions() {
    let cast = |from, to| {
        case(Op::Cast, [input(from, &[2])], to).graph().least_target().map(|target| target.to_string())
    };
    assert_eq!(cast(Bf16, Fp8E5M2).unwrap(), "TOSA-1.0+FP+bf16+fp8e5m2");
    assert_eq!(
        cast(Bf16, Fp16).unwrap_err().to_string(),
        "CAST `y`: bf16 to fp16 is in no profile or extension"
    );
}

fn transform(op: Op, shape: &[usize], result: &[usize]) -> Graph {
    let mut graph = Graph::new();
    let count = if matches!(op, Op::Fft2d { .. }) { 2 } else { 1 };
    let parts = Vec::from_iter((0..count).map(|_| graph.add_input("x", Fp32, shape)));
    let outputs =
        graph.add_several(op, &parts, vec![], &[("real", Fp32, result), ("imaginary", Fp32, result)]);
    outputs.into_iter().for_each(|id| graph.add_output(id));
    graph
}

#[test]
fn a_transform_is_the_sum_that_defines_it() {
    let part =
        |seed: usize| Tensor::from_ints(Fp32, &[2, 4, 8], (0..64).map(|at| (at * at * seed % 17) as i64 - 8));
    let parts = [part(3), part(5)];
    let [forward, inverse] = [false, true].map(|inverse| Op::Fft2d { inverse, local_bound: false });
    for (op, sign, width) in
        [(forward, -1.0, 8), (inverse, 1.0, 8), (Op::Rfft2d { local_bound: true }, -1.0, 5)]
    {
        let graph =
            Graph::from_bytes(&transform(op, &[2, 4, 8], &[2, 4, width]).to_bytes().unwrap()).unwrap();
        let given = &parts[..graph.inputs().len()];
        let results = Executor::new(&graph).unwrap().run(given).unwrap();
        let (real, imaginary) = (given[0].to_floats(), given.get(1).map_or(vec![0.0; 64], Tensor::to_floats));
        for (at, got) in results[0].to_floats().into_iter().zip(results[1].to_floats()).enumerate() {
            let (image, y, x) = (at / width / 4, at / width % 4, at % width);
            let term = |from: usize| {
                let (sin, cos) =
                    (sign * TAU * ((from / 8 * y) as f64 / 4.0 + (from % 8 * x) as f64 / 8.0)).sin_cos();
                let (a, b) = (real[image * 32 + from], imaginary[image * 32 + from]);
                (a * cos - b * sin, a * sin + b * cos)
            };
            let sum = (0..32).map(term).fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
            assert!((got.0 - sum.0).hypot(got.1 - sum.1) < 1e-5, "{got:?} for {sum:?}");
        }
    }
}

/// A graph of one scalar input, whose output is `op` of that and `number`.
fn with_number(op: Op, dtype: DType, number: f64, result: DType) -> Arc<Graph> {
    let mut graph = Graph::new();
    let operands =
        [graph.add_input("x", dtype, &[]), graph.add_constant("c", Tensor::filled(dtype, &[], number))];
    let y = graph.add("y", op, &operands, result, &[]);
    graph.add_output(y);
    Arc::new(graph)
}

fn looping(condition: Arc<Graph>, body: Arc<Graph>) -> Graph {
    let mut graph = Graph::new();
    let x = graph.add_input("x", Int32, &[]);
    let y = graph.add_several(Op::WhileLoop, &[x], vec![condition, body], &[("y", Int32, &[])]);
    graph.add_output(y[0]);
    graph
}

/// Takes `step` from its input for as long as that is above 10.
fn countdown(step: f64) -> Graph {
    looping(with_number(Op::Greater, Int32, 10.0, Bool), with_number(Op::Sub, Int32, step, Int32))
}

#[test]
fn a_loop_runs_while_its_condition_holds() {
    let executor = Executor::new(&Graph::from_bytes(&countdown(7.0).to_bytes().unwrap()).unwrap()).unwrap();
    let run = |x: i32| executor.run(&[Tensor::new(&[], vec![x])]).unwrap()[0].to_ints()[0];
    assert_eq!([3, 10, 11, 100].map(run), [3, 10, 4, 9]);
}

#[test]
fn a_loop_without_end_is_stopped() {
    let mut pass = Graph::new();
    let x = pass.add_input("x", Bool, &[]);
    pass.add_output(x);
    let mut graph = Graph::new();
    let x = graph.add_input("x", Bool, &[]);
    let pass = Arc::new(pass);
    graph.add_several(Op::WhileLoop, &[x], vec![pass.clone(), pass], &[("y", Bool, &[])]);
    let error = Executor::new(&graph).unwrap().run(&[Tensor::new(&[], vec![true])]).unwrap_err();
    assert_eq!(error.to_string(), "WHILE_LOOP `y` has not ended, and a run stops after 1000000 iterations");
}

/// Adds `x` to a total that starts at 1, if `add` is true, and gives the total before and after.
pub(crate) fn gated_total() -> Graph {
    let declare =
        |graph: &mut Graph| graph.add_variable("total", Fp32, &[], Some(Tensor::filled(Fp32, &[], 1.0)));
    let branch = |adds: bool| {
        let mut graph = Graph::new();
        let x = graph.add_input("x", Fp32, &[]);
        if adds {
            let total = declare(&mut graph);
            let old = graph.add_read("old", total);
            let sum = graph.add("sum", Op::Add, &[old, x], Fp32, &[]);
            graph.add_write(total, sum);
        }
        graph.add_output(x);
        Arc::new(graph)
    };
    let mut graph = Graph::new();
    let inputs = [graph.add_input("add", Bool, &[1]), graph.add_input("x", Fp32, &[])];
    let total = declare(&mut graph);
    let before = graph.add_read("before", total);
    graph.add_several(Op::CondIf, &inputs, vec![branch(true), branch(false)], &[("unused", Fp32, &[])]);
    let after = graph.add_read("after", total);
    [before, after].into_iter().for_each(|id| graph.add_output(id));
    graph
}

#[test]
fn only_the_branch_that_is_taken_writes_and_variables_last() {
    let graph = gated_total();
    assert_eq!(graph.least_target().unwrap().to_string(), "TOSA-1.0+FP+variable+controlflow");
    assert_eq!(Graph::from_bytes(&graph.pruned().to_bytes().unwrap()).unwrap(), graph);
    let (executor, mut variables) = (Executor::new(&graph).unwrap(), Variables::default());
    let inputs = |add: bool| [Tensor::new(&[1], vec![add]), Tensor::filled(Fp32, &[], 2.0)];
    let numbers = |outputs: Result<Vec<Tensor>, RunError>| {
        Vec::from_iter(outputs.unwrap().iter().flat_map(Tensor::to_ints))
    };
    let calls = [true, false, true].map(|add| numbers(executor.resume(&mut variables, &inputs(add))));
    assert_eq!(calls, [[1, 3], [3, 3], [3, 5]]);
    assert_eq!(variables.get("total").unwrap().to_ints(), [5]);
    assert_eq!(numbers(executor.run(&inputs(true))), [1, 3]);
}

#[test]
fn a_variable_without_a_value_cannot_be_read() {
    let mut graph = Graph::new();
    let variable = graph.add_variable("v", Fp16, &[2], None);
    graph.add_read("y", variable);
    let error = Executor::new(&graph).unwrap().run(&[]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "VARIABLE_READ `y` has no defined result: the variable `v` has never been written"
    );
}

/// Loops, each in the body of the one before.
fn nested(depth: usize) -> Graph {
    (1..depth)
        .fold(countdown(1.0), |body, _| looping(with_number(Op::Greater, Int32, 10.0, Bool), Arc::new(body)))
}

#[test]
fn each_broken_rule_is_named() {
    let with_variable = |dtype, initial, build: fn(&mut Graph, tosaic_tosa::TensorId)| {
        let mut graph = Graph::new();
        let variable = graph.add_variable("v", dtype, &[2], initial);
        build(&mut graph, variable);
        graph
    };
    let (above, less) = (with_number(Op::Greater, Int32, 0.0, Bool), with_number(Op::Sub, Int32, 1.0, Int32));
    let real = Op::Rfft2d { local_bound: false };
    let graphs = [
        transform(real.clone(), &[1, 4, 6], &[1, 4, 4]),
        transform(real.clone(), &[1, 1, 16384], &[1, 1, 8193]),
        case(real, [input(Fp32, &[1, 4, 4])], Fp32).graph(),
        looping(less.clone(), less.clone()),
        looping(above.clone(), above.clone()),
        looping(above, with_number(Op::Pow, Int32, 1.0, Int32)),
        case(Op::CondIf, [input(Bool, &[])], Bool).graph(),
        nested(7),
        with_variable(Int32, None, |_, _| {}),
        with_variable(Fp32, Some(Tensor::filled(Fp32, &[3], 0.0)), |_, _| {}),
        with_variable(Fp32, None, |graph, variable| graph.add_output(variable)),
        with_variable(Fp32, None, |graph, variable| _ = graph.add("y", Op::Abs, &[variable], Fp32, &[2])),
        with_variable(Fp32, None, |graph, variable| {
            let x = graph.add_input("x", Fp32, &[3]);
            graph.add_write(variable, x);
        }),
    ];
    let mut faults =
        Vec::from_iter(graphs.iter().map(|graph| graph.validate(Target::EXTENDED).unwrap_err().to_string()));
    faults.push(countdown(1.0).validate(Target::INT).unwrap_err().to_string());
    faults.push(Graph::from_bytes(&nested(7).to_bytes().unwrap()).unwrap_err().to_string());
    expect![[r#"
        RFFT2D `real`: the lengths [4, 6] must be powers of two
        RFFT2D `real`: the length of a transform is 16384, and TOSA level 8K allows at most 8192
        RFFT2D `y`: it has 1 results, and must have 2
        WHILE_LOOP `y`: its condition is (int32[]), and must be a single bool
        WHILE_LOOP `y`: body_graph gives (bool[]), and it is given (int32[])
        POW `y`: int32 is in no profile or extension
        COND_IF `y`: it takes 2 regions, not 0
        WHILE_LOOP `y`: the nesting of regions is 7, and TOSA level 8K allows at most 6
        VARIABLE_READ `v`: int32 is in no profile or extension
        VARIABLE_READ `v`: the variable is fp32[2], and starts as fp32[3]
        VARIABLE_READ `v`: the variable is an output, and must be read first
        ABS `y`: variables are for VARIABLE_READ to take and VARIABLE_WRITE to give
        VARIABLE_WRITE `v`: its result is [3], and is declared as [2]
        WHILE_LOOP `y`: it needs +controlflow, which TOSA-1.0+INT lacks
        region `main_0_1_0_1_0_1_0_1_0_1_0_1_0_0` lies 7 deep, and TOSA level 8K allows at most 6"#]]
    .assert_eq(&faults.join("\n"));
    assert_eq!(Graph::from_bytes(&nested(6).to_bytes().unwrap()).unwrap().validate(Target::EXTENDED), Ok(()));
}

#[test]
fn regions_print_below_their_operator() {
    expect![[r#"
        input add: bool[1]
        input x: fp32[]
        variable total: fp32[]
        before: fp32[] = VARIABLE_READ(total)
        unused: fp32[] = COND_IF(add, x)
          region
            input x: fp32[]
            variable total: fp32[]
            old: fp32[] = VARIABLE_READ(total)
            sum: fp32[] = ADD(old, x)
            total: fp32[] = VARIABLE_WRITE(sum)
            output x
          region
            input x: fp32[]
            output x
        after: fp32[] = VARIABLE_READ(total)
        output before
        output after
    "#]]
    .assert_eq(&gated_total().to_string());
}
