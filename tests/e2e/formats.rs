//! ONNX and TFLite files through the command line, up to what the simulator makes of the file that ships.

use expect_test::expect;
use graph::{Tensor, npz};
use itertools::Itertools;

use crate::support::{Project, arm, repository, succeed};

/// A project with the fixture as `model.EXTENSION`, and the inputs of all its calls in `in.npz`. Also gives the answers.
fn project(format: &str, name: &str) -> (Project, Vec<f64>) {
    let (project, stem) = (Project::empty(), format!("fixtures/formats/{format}-files/{name}"));
    project.copy_in(&format!("{stem}.{format}"), &format!("model.{format}"));
    let arrays = npz::read(repository(&format!("{stem}.npz"))).unwrap();
    let side = |prefix: String| {
        arrays
            .iter()
            .filter(move |(key, _)| key.starts_with(&prefix[..2]) && key.ends_with(&prefix[2..]))
            .map(|(_, it)| it)
    };
    let stacked = |at: usize| {
        let calls = side(format!("in_{at}")).collect_vec();
        let (first, values) =
            (*calls.first()?, calls.iter().flat_map(|call| call.values().map(|x| x as f32)));
        let stacked = Tensor::floats(&[&[calls.len()], first.shape()].concat(), values.collect());
        Some((format!("arr_{at}"), stacked.cast(first.dtype())))
    };
    let inputs = (0..).map_while(stacked).collect_vec();
    project.save_arrays("in.npz", &inputs.iter().map(|(name, it)| (&**name, it)).collect_vec());
    let answers = side("ou_0".to_owned()).flat_map(Tensor::values).collect();
    (project, answers)
}

fn worst_difference(project: &Project, answers: &[f64]) -> f64 {
    project.arrays("out.npz")[0]
        .values()
        .zip_eq(answers)
        .map(|(got, answer)| (got - answer).abs())
        .fold(0.0, f64::max)
}

#[test]
fn a_quantized_tflite_gives_the_codes_of_tflite_micro_on_the_npu() {
    for (name, npu, steps) in [
        ("int8", "u55-128", 0.0),
        ("int8", "u85-256", 0.0),
        ("int16", "u85-256", 4.0),
        ("lstm_int8", "u55-128", 2.0),
    ] {
        let (project, answers) = project("tflite", &format!("models/{name}"));
        let lower = format!("lower model.tflite -o npu.tflite --target ethos-{npu}");
        succeed(project.command(&lower).env("PATH", arm::programs()));
        project.run("run npu.tflite in.npz -o out.npz");
        let port = &project.json("npu.io.json")["outputs"][0];
        let [scale, zero_point] = ["scale", "zero_point"].map(|key| port[key].as_f64().unwrap());
        let answers = answers.iter().map(|code| (code - zero_point) * scale).collect_vec();
        let difference = (worst_difference(&project, &answers) / scale).round();
        assert!(difference <= steps, "{name} on {npu}: {difference}");
        assert!(project.fail(1, "check npu.tflite").contains("`tosaic run` executes it"));
    }
}

#[test]
fn a_tflite_keeps_its_ports_whatever_the_layout() {
    for (name, zero_point) in [("int8", -20), ("uint8", 108 - 128)] {
        let (project, _) = project("tflite", &format!("models/{name}"));
        project.run("lower model.tflite -o model.tosa --target TOSA-1.0+INT --io-layout nhwc");
        let input = &project.json("model.io.json")["inputs"][0];
        let port = serde_json::json!([input["shape"], input["dtype"], input["layout"], input["zero_point"]]);
        assert_eq!(port, serde_json::json!([[1, 8, 9, 3], "int8", "nhwc", zero_point]));
    }
}

#[test]
fn the_advice_for_an_open_onnx_model_works_and_compare_remembers_it() {
    let (project, answers) = project("onnx", "models/branching");
    let lower = "lower model.onnx -o model.tosa --target TOSA-1.0+INT --quantize int8 --calibration in.npz";
    assert!(project.fail(1, lower).contains("--shape x="));
    expect![[r#"
        error: layer `choice` (If) has a condition that is computed from the model's inputs
          limit: it must be known when the model is compiled
          help: give the value of the input that decides it with --fix NAME=VALUE, as in --fix sr=16000
    "#]]
    .assert_eq(&project.fail(1, &format!("{lower} --shape x=3x4")));
    project.run(&format!("{lower} --shape x=3x4 --fix sr=16000"));
    project.run("run model.tosa in.npz -o out.npz");
    assert!(worst_difference(&project, &answers) < 0.1);
    assert!(project.run("compare model.onnx model.tosa in.npz").contains("dB"));
}

#[test]
fn a_detectors_last_step_needs_the_cpu_and_agrees_there() {
    for (format, name) in [("onnx", "models/chosen_rows"), ("tflite", "rows/TFLite_Detection_PostProcess")] {
        let (project, answers) = project(format, name);
        assert!(
            project.fail(1, &format!("check model.{format} --target ethos-u55-128")).contains("--cpu auto")
        );
        project.run(&format!("lower model.{format} -o model.tosa --target TOSA-1.0+INT+FP --cpu auto"));
        project.run("run model.tosa in.npz -o out.npz");
        let rows = project.arrays("out.npz")[0].values().collect_vec();
        assert!(rows.iter().zip(&answers).all(|(got, answer)| (got - answer).abs() < 1e-4), "{rows:?}");
        assert!(rows[answers.len()..].iter().all(|&padding| padding == 0.0));
    }
}

#[test]
fn ops_lists_each_format() {
    let project = Project::empty();
    expect![[r#"
        FP        INT       U55       FP16      BF16      FP8       Convolutions and pools
        yes       yes       yes       yes       yes       widened   GlobalMaxPool
        FP        INT       U55       FP16      BF16      FP8       Layers
        yes       yes       yes       yes       yes       widened   MAX_POOL_2D
    "#]]
    .assert_eq(&["ops GlobalMax", "ops --format tflite max_pool"].map(|line| project.run(line)).concat());
}
