//! Models with layers on the CPU, by each route.

use graph::{Op, Tensor, npz};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{U55, lower, refusal};
use crate::support::{Project, repository, sqnr};

fn recorded(fixture: &str, prefix: &str) -> Vec<Tensor> {
    let arrays = npz::read(repository(&format!("fixtures/models/{fixture}.npz"))).unwrap();
    arrays.into_iter().filter(|(key, _)| key.starts_with(prefix)).map(|(_, tensor)| tensor).collect()
}

fn batch(tensors: &[Tensor]) -> Tensor {
    Op::Concat { axis: 0 }.evaluate(&tensors.iter().collect_vec()).unwrap()
}

/// A sort between two convolutions, with state on both sides.
pub(super) fn sorted() -> Project {
    let project = Project::empty();
    project.copy_in("fixtures/models/sorted.pt2", "model.pt2");
    project.save_arrays("calibration.npz", &[("x", &batch(&recorded("sorted", "in")))]);
    project
}

/// With the inputs that the fixture was exported with as `calibration.npz`.
fn with_example(fixture: &str) -> Project {
    let project = Project::empty();
    project.copy_in(&format!("fixtures/models/{fixture}.pt2"), "model.pt2");
    let inputs = import::import(project.path("model.pt2"), &Default::default()).unwrap().examples.unwrap();
    let keys = (0..inputs.len()).map(|index| format!("arr_{index}")).collect_vec();
    project.save_arrays("calibration.npz", &keys.iter().map(String::as_str).zip(&inputs).collect_vec());
    project
}

fn run(project: &Project, file: &str) -> Vec<Tensor> {
    project.run(&format!("run {file} calibration.npz -o out.npz"));
    project.arrays("out.npz")
}

#[test]
fn a_sort_goes_to_the_cpu_and_the_whole_is_run_and_compared() {
    let project = sorted();
    let summary: Value = serde_json::from_str(&lower(
        &project,
        "model.tosa",
        U55[0],
        "--cpu auto --json --save-plan plan.toml",
    ))
    .unwrap();
    let operators = summary["cpu_layers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|layer| layer["operator"].as_str().unwrap())
        .collect_vec();
    assert!(operators.contains(&"aten.sort") && !operators.contains(&"aten.conv2d"), "{operators:?}");
    let outputs = run(&project, "model.tosa");
    let quality = sqnr(&outputs[0], &batch(&recorded("sorted", "out")));
    assert!(quality > 30.0, "{quality}");
    let compared: Value =
        serde_json::from_str(&project.run("compare model.pt2 model.tosa calibration.npz --json")).unwrap();
    assert!((compared["outputs"][0]["sqnr_db"].as_f64().unwrap() - quality).abs() < 0.01);
    assert!(
        ["stem", "tail"].iter().all(|&name| compared["layers"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["layer"] == name))
    );

    project.run("lower model.pt2 -o again.tosa --target ethos-u55-128 --cpu auto --plan plan.toml");
    assert_eq!(project.read("again.part2.tosa"), project.read("model.part2.tosa"));
    for flags in ["--cpu auto", "--cpu auto --keep-state"] {
        lower(&project, "shipped.pte", U55[0], flags);
        assert_eq!(run(&project, "shipped.pte"), outputs);
    }
    assert!(refusal(&project, "shipped.tflite", "--cpu auto").contains("write a .c file instead"));
    project.write("model.part2.tosa", project.read("model.tosa"));
    assert!(project.fail(1, "run model.tosa calibration.npz -o never.npz").contains("lower the model again"));
}

#[test]
fn any_layer_can_be_named_and_its_memory_counts() {
    let project = Project::digits();
    project.save_arrays(
        "calibration.npz",
        &[("image", &project.arrays("calibration.npz")[0].part(0, &[8, 1, 8, 8]))],
    );
    let flags = "--cpu block.depthwise.0";
    let summary = lower(&project, "model.tflite", U55[0], flags);
    assert!(summary.contains("on the CPU, as it was named: `block.depthwise.0` (aten.conv2d)"), "{summary}");
    lower(&project, "model.tosa", U55[0], flags);
    assert_eq!(run(&project, "model.tflite"), run(&project, "model.tosa"));
    let sram = super::estimate(&project, "model.c", "")["sram"].as_u64().unwrap();
    assert!(refusal(&project, "over.c", &format!("{flags} --max-sram {sram}")).contains("of SRAM"));
    assert!(refusal(&project, "never.c", "--cpu clasifier").contains("the nearest name is `classifier`"));
}

#[test]
fn outputs_of_varying_length_are_trimmed_for_one_sample() {
    let project = with_example("lengths");
    assert!(refusal(&project, "model.c", "").contains("--cpu auto"));
    project.run("lower model.pt2 -o model.tosa --target TOSA-1.0+INT+FP --cpu auto --max-rows 20");
    let ports = &project.json("model.io.json")["outputs"];
    assert_eq!((&ports[0]["shape"], &ports[0]["padded"]), (&json!([20, 3]), &json!({"axis": 0, "count": 8})));
    for (got, expected) in run(&project, "model.tosa").iter().zip(recorded("lengths", "out")) {
        assert!(sqnr(got, &expected) > 100.0, "{got:?} for {expected:?}");
    }
}

#[test]
fn a_model_may_leave_nothing_for_the_npu() {
    let project = with_example("routines");
    lower(&project, "model.c", U55[0], "--cpu auto");
    lower(&project, "model.tosa", U55[0], "--cpu auto");
    for (got, expected) in run(&project, "model.tosa").iter().zip_eq(recorded("routines", "out")) {
        assert!(sqnr(got, &expected) > 100.0, "{got:?} for {expected:?}");
    }
}

#[test]
fn a_pte_can_keep_its_state() {
    let project = super::streaming();
    lower(&project, "fed.pte", super::U85[0], "");
    lower(&project, "kept.pte", super::U85[0], "--keep-state");
    let expected = run(&project, "fed.pte");
    assert_eq!(run(&project, "kept.pte"), expected);
    // Its state and the first values are the file's own.
    std::fs::remove_file(project.path("kept.io.json")).unwrap();
    assert_eq!(run(&project, "kept.pte"), expected);
}
