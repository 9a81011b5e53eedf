//! A `.tflite` that never went through tosaic.

use std::process::Command;

use expect_test::expect;
use graph::{DType, Tensor};
use tosa::flat::Field::{Absent, Byte, Int};
use tosa::flat::Writer;

use crate::support::{Project, arm, succeed};

/// `larger = maximum(a, b)` on four codes with scale 0.5 and zero point 2, and then perhaps its float value.
fn model(dequantizes: bool) -> Vec<u8> {
    let (float32, int8, dequantize, maximum) = (0, 9, 6, 55);
    let mut out = Writer::with_capacity(0);
    let (scale, zero_point, shape) = (out.vector(&[0.5f32]), out.vector(&[2i64]), out.vector(&[1, 4]));
    let quantization = out.table(&[Absent, Absent, scale.into(), zero_point.into()]);
    let tensors = [("a", int8), ("b", int8), ("larger", int8), ("real", float32)].map(|(name, dtype)| {
        let (name, quantization) =
            (out.string(name), if dtype == int8 { quantization.into() } else { Absent });
        out.table(&[shape.into(), Byte(dtype), Int(0), name.into(), quantization])
    });
    let codes = [maximum, dequantize].map(|code| out.table(&[Byte(code), Absent, Int(1), Int(code.into())]));
    let operators = [(0, &[0, 1][..], 2), (1, &[2], 3)].map(|(code, inputs, output)| {
        let (inputs, outputs) = (out.vector(inputs), out.vector(&[output]));
        out.table(&[Int(code), inputs.into(), outputs.into()])
    });
    let steps = 1 + usize::from(dequantizes);
    let subgraph = [
        out.vector(&tensors[..2 + steps]),
        out.vector(&[0, 1]),
        out.vector(&[1 + steps as i32]),
        out.vector(&operators[..steps]),
    ];
    let (subgraph, no_data) = (out.table(&subgraph.map(Into::into)), out.table(&[]));
    let [codes, subgraphs, buffers] = [&codes[..], &[subgraph], &[no_data]].map(|it| out.vector(it).into());
    let root = out.table(&[Int(3), codes, subgraphs, Absent, buffers]);
    out.finish(root, "TFL3")
}

/// With that model as `model.tflite`, and what Vela makes of it as `model_vela.tflite`.
fn compiled(dequantizes: bool) -> Project {
    let project = Project::empty();
    project.write("model.tflite", model(dequantizes));
    let mut vela = Command::new(arm::programs().join("vela"));
    vela.args(["model.tflite", "--accelerator-config=ethos-u55-64", "--output-dir=."]);
    succeed(vela.current_dir(project.path("")));
    let [a, b] = [[-128, 5, 127, 0], [3, 4, -1, 0]].map(codes);
    project.save_arrays("codes.npz", &[("a", &a), ("b", &b)]);
    project
}

fn codes(values: [i64; 4]) -> Tensor {
    Tensor::ints(&[1, 4], values.into()).cast(DType::I8)
}

#[test]
fn its_ports_are_the_files_own() {
    let project = compiled(false);
    project.run("run model_vela.tflite codes.npz --raw -o out.npz");
    assert_eq!(project.arrays("out.npz"), [codes([3, 5, 127, 0])]);

    let [a, b] = [[-9.0, 1.5, 99.0, 0.1], [-3.0, 1.0, 0.0, -0.1]].map(|x| Tensor::floats(&[1, 4], x.into()));
    project.save_arrays("reals.npz", &[("a", &a), ("b", &b)]);
    project.run("run model_vela.tflite reals.npz -o out.npz");
    assert_eq!(project.arrays("out.npz"), [Tensor::floats(&[1, 4], vec![-3.0, 1.5, 62.5, 0.0])]);
}

#[test]
fn one_that_is_not_wholly_on_the_npu_is_refused() {
    let project = compiled(true);
    let run = |model| project.fail(1, &format!("run {model} codes.npz -o out.npz"));
    expect![[r#"
        error: cannot read model.tflite: it has no operator for an Ethos-U
          help: compile it with Vela, as in `vela MODEL.tflite --accelerator-config ethos-u55-128`
        error: cannot read model_vela.tflite: Vela left 1 of its operators to the CPU, and tosaic simulates only the NPU
          help: `vela --show-cpu-operations` names them; give the model integer ports, and only NPU operators
    "#]].assert_eq(&["model.tflite", "model_vela.tflite"].map(run).concat());
}
