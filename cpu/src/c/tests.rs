//! The C and the opened graph against the interpreter. The C is built with the sanitizers.

use std::fs;
use std::process::Command;

use graph::{BinaryOp, DType, Function, Graph, Interpreter, Tensor};
use itertools::{Itertools, izip};
use strum::{IntoEnumIterator, VariantNames};

use super::scalar::element;
use super::{compile, prelude};
use crate::{Timeline, opened};

/// Every operator, function and binary operator.
fn graph() -> Graph {
    let mut text = include_str!("every_operator.txt").to_owned();
    for name in Function::VARIANTS.iter().filter(|&&name| name != "chain") {
        let parameters = match *name {
            "hardshrink" => "lambda=0.5",
            "leaky_relu" => "slope=0.1",
            "softplus" => "beta=2 threshold=3",
            "elu" => "alpha=1.5 scale=1.1 input_scale=0.9",
            "clamp" => "min=-1 max=0.5",
            "power" => "exponent=3",
            _ => "",
        };
        text += &format!("f = {name} x {parameters} \n output f \n");
    }
    text += "j = constant i32[1,1,1,4] [-3,1,2,5] \n";
    for op in BinaryOp::iter() {
        for (dtype, operands) in [(DType::F32, "x norm"), (DType::I32, "i j")] {
            if op.accepts(dtype) {
                text += &format!("f = {op} {operands} \n output f \n");
            }
        }
    }
    text += "boxes = reshape x [60,4] \n scores = reshape norm [4,60] \n ranks = sort scores count=60 \n rank = slice ranks [0:1,:]
             visit = reshape rank [60] \n kept = suppress boxes visit overlap=0.05 count=50
             square = reshape x [15,4,4] \n sides = reshape norm [15,4,4] \n solved = solve square sides
             regions = constant f32[2,5] [1,-3,0.5,6,9,0,1,1,2,2] \n cells = roi_align x regions size=[2,3] scale=0.7 samples=0
             output kept solved cells";
    text.parse().unwrap()
}

fn inputs(graph: &Graph) -> Vec<Tensor> {
    let mut random = fastrand::Rng::with_seed(0);
    let input = |port: &graph::Port| {
        let ty = &graph[port.value].ty;
        let span = if ty.dtype.is_float() { 5.0 } else { 600.0 };
        Tensor::floats(&ty.shape, (0..ty.size()).map(|_| (random.f32() - 0.5) * span).collect())
            .cast(ty.dtype)
    };
    graph.inputs.iter().map(input).collect()
}

#[track_caller]
fn assert_agrees(graph: &Graph, got: impl Iterator<Item = Vec<f64>>) {
    let expected = Interpreter::new(graph).run(&inputs(graph)).unwrap();
    for (port, (got, expected)) in izip!(&graph.outputs, got.zip_eq(expected)) {
        let is_close = |(a, b): (&f64, f64)| {
            *a == b || a.is_nan() && b.is_nan() || (a - b).abs() < 1e-5 * (b.abs() + 1.0)
        };
        let wrong = got.iter().zip_eq(expected.values()).find(|&pair| !is_close(pair));
        assert_eq!(wrong, None, "{:?}", graph[port.value].op);
    }
}

#[test]
fn the_c_computes_what_the_interpreter_does() {
    let (graph, mut timeline) = (graph(), Timeline::default());
    let ty = |port: &graph::Port| (element(graph[port.value].ty.dtype), graph[port.value].ty.size());
    let given =
        graph.inputs.iter().map(ty).map(|((_, bytes), count)| timeline.buffer(bytes * count)).collect_vec();
    given.iter().for_each(|&buffer| timeline.given(buffer));
    let function = compile("all", &graph, &given, &mut timeline);
    let arena = timeline.finish(&function.outputs);
    let source = function.source(&arena);
    let mut main = format!("int main(void)\n{{\n    uint8_t *arena = (uint8_t *)malloc({});\n", arena.size);
    for (port, buffer, tensor) in izip!(&graph.inputs, given, inputs(&graph)) {
        let ((ty, _), values) = (ty(port).0, tensor.values().map(|x| format!("{x:e}")).join(","));
        main += &format!(
            "{{ const double x[] = {{{values}}}; for (size_t i = 0; i < sizeof x / 8; i++) (({ty} *)(arena + {}))[i] = ({ty})x[i]; }}\n",
            arena[buffer]
        );
    }
    main += "all(arena);\n";
    for (((ty, _), count), &buffer) in izip!(graph.outputs.iter().map(ty), &function.outputs) {
        main += &format!(
            "for (int i = 0; i < {count}; i++) {{ printf(\"%.17g \", (double)(({ty} *)(arena + {}))[i]); }} puts(\"\");\n",
            arena[buffer]
        );
    }
    let folder = tempfile::tempdir().unwrap();
    let includes =
        ["stdint", "stdio", "stdlib", "string"].map(|name| format!("#include <{name}.h>\n")).concat();
    let text = [&includes, &prelude(&source, "SINGLE"), &source, &main, "free(arena);\n}\n"].concat();
    fs::write(folder.path().join("all.c"), text).unwrap();
    let run = |program: &str, arguments: &str| {
        let output =
            Command::new(program).args(arguments.split_whitespace()).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    const STRICT: &str = "-Wall -Wextra -Wconversion -pedantic -Werror all.c";
    run("c++", &format!("-xc++ -std=c++11 -fsyntax-only -DSINGLE {STRICT}"));
    run(
        "cc",
        &format!(
            "-std=c99 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all {STRICT} -lm -o all"
        ),
    );
    let printed = run(folder.path().join("all").to_str().unwrap(), "");
    assert_agrees(
        &graph,
        printed.lines().map(|line| line.split_whitespace().map(|x| x.parse().unwrap()).collect()),
    );
}

#[test]
fn opening_and_printing_change_no_result() {
    let graph = graph();
    let opened: Graph = format!("{:#}", opened(&graph, |_| false)).parse().unwrap();
    let got = Interpreter::new(&opened).run(&inputs(&graph)).unwrap();
    assert_agrees(&graph, got.iter().map(|tensor| tensor.values().collect()));
}
