//! `run`, `compare` and `inspect` on the `.tflite` and the `.pte` that go to a board.

use std::fs;

use expect_test::expect;
use graph::{DType, Tensor};
use serde_json::Value;
use tosaic::{Array, Data, Program};

use super::{U55, U65, U85, find, lower, raw, streaming, table};
use crate::support::{Project, sqnr};

fn outputs(project: &Project, model: &str, data: &str) -> Vec<Tensor> {
    project.run(&format!("run {model} {data} -o outputs.npz"));
    project.arrays("outputs.npz")
}

fn json(project: &Project, line: &str) -> Value {
    serde_json::from_str(&project.run(&format!("{line} --json"))).unwrap()
}

/// With the first release's `model.tosa`, `.tflite`, `.pte` and `.io.json` of the streaming model, for an Ethos-U65.
fn first_release() -> Project {
    let project = streaming();
    for extension in ["tosa", "tflite", "pte", "io.json"] {
        project
            .copy_in(&format!("tests/stored/streaming-u65-0.1.{extension}"), &format!("model.{extension}"));
    }
    project
}

#[test]
fn each_file_gives_the_tosa_graphs_outputs_with_its_interface_or_without() {
    let project = Project::digits();
    for model in ["model.tosa", "model.tflite", "model.pte"] {
        lower(&project, model, U65[0], "");
    }
    let codes = Tensor::ints(&[2, 1, 8, 8], (0..128).map(|at| at * 37 % 256 - 128).collect()).cast(DType::I8);
    project.save_arrays("codes.npz", &[("image", &codes)]);
    let (reals, raw) = ("calibration.npz", "codes.npz --raw");
    let expected = [reals, raw].map(|data| outputs(&project, "model.tosa", data));
    assert_eq!(expected[1][0].dtype(), DType::I8);
    let check = || {
        for model in ["model.tflite", "model.pte"] {
            assert_eq!(outputs(&project, model, raw), expected[1], "{model}");
            // These files hold their scales in float32.
            assert!(sqnr(&outputs(&project, model, reals)[0], &expected[0][0]) > 120.0, "{model}");
        }
    };
    check();
    fs::remove_file(project.path("model.io.json")).unwrap();
    check();
}

#[test]
fn state_is_carried_as_for_the_tosa_graph() {
    let project = streaming();
    lower(&project, "model.tosa", U85[0], "");
    let expected = outputs(&project, "model.tosa", "calibration.npz");
    for (model, flags) in [("model.tflite", ""), ("model.pte", "--integer-ports")] {
        lower(&project, model, U85[0], flags);
        assert_eq!(outputs(&project, model, "calibration.npz"), expected, "{model}");
    }
}

#[test]
fn the_first_releases_files_keep_running() {
    let project = first_release();
    let expected = outputs(&project, "model.tosa", "calibration.npz");
    for model in ["model.tflite", "model.pte"] {
        assert_eq!(outputs(&project, model, "calibration.npz"), expected, "{model}");
        assert_eq!(json(&project, &format!("inspect {model}"))["target"], U65[0]);
    }
}

#[test]
fn compare_measures_the_npus_outputs_and_finds_the_layers_in_the_tosa_file() {
    let project = Project::digits();
    let compare = |model| json(&project, &format!("compare model.pt2 {model} calibration.npz"));
    lower(&project, "model.tflite", U55[0], "");
    let alone = compare("model.tflite");
    lower(&project, "model.tosa", U55[0], "");
    let (beside, expected) = (compare("model.tflite"), compare("model.tosa"));
    assert_eq!((&alone["outputs"], &alone["layers"]), (&expected["outputs"], &Value::Array(vec![])));
    assert_eq!((&beside["outputs"], &beside["layers"]), (&expected["outputs"], &expected["layers"]));

    let mut file = project.read("model.tflite");
    let table = table(&project, "model.tosa");
    let start = find(&file, &table);
    file[start..][..table.len()].reverse();
    project.write("model.tflite", file);
    let spoilt = compare("model.tflite");
    assert!(spoilt["outputs"][0]["sqnr_db"].as_f64().unwrap() < 10.0, "{spoilt}");
    expect![[r#"
        "only the outputs are compared: for the layers, also lower the model to model.tosa"
        "the layers are those of model.tosa, which gives the NPU's outputs for this data"
        "only the outputs are compared: the NPU's differ from those of model.tosa, so build the model again"
    "#]]
    .assert_eq(&[alone, beside, spoilt].map(|it| format!("{}\n", it["notes"][0])).concat());
}

#[test]
fn inspect_shows_the_ports_and_what_the_driver_is_given() {
    let project = Project::digits();
    lower(&project, "model.tosa", U65[0], "");
    let vela = raw::compile(&project.path("model.tosa"), U65);
    for model in ["model.tflite", "model.pte"] {
        lower(&project, model, U65[0], "");
        let facts = json(&project, &format!("inspect {model}"));
        assert_eq!(facts["inputs"], project.json("model.io.json")["inputs"]);
        assert_eq!([&facts["target"], &facts["memory_mode"]], [U65[0], U65[2]]);
        assert_eq!(
            ["command", "weight", "arena", "cache"].map(|part| facts[format!("{part}_bytes")].clone()),
            [vela.cmd_data.len(), vela.weight_data.len(), vela.scratch_size, vela.scratch_fast_size]
        );
    }
    let text = project.run("inspect model.pte");
    assert!(text.starts_with("input image: int8[1, 1, 8, 8], scale "), "{text}");
    assert!(text.contains(&format!("\narena: {} bytes\n", vela.scratch_size)), "{text}");
}

#[test]
fn what_cannot_be_done_with_a_compiled_file_is_explained() {
    let project = first_release();
    let tflite = project.read("model.tflite");
    project.write("cut.tflite", &tflite[..tflite.len() / 2]);
    project.write("text.pte", "not a model");
    lower(&project, "vgf.pte", "vgf", "");
    lower(&project, "stale.tflite", U55[0], "");
    lower(&project, "stale.tosa", U55[0], "--weight-bits 6");
    let run = |model| project.fail(1, &format!("run {model} calibration.npz -o outputs.npz"));
    let mut messages = ["cut.tflite", "text.pte", "vgf.pte", "stale.tflite"].map(run).concat();
    messages += &project.fail(1, "inspect model.pte --graph");
    let saved = Program::open(project.path("model.pte")).unwrap().save(project.path("again.tosa"));
    assert!(saved.unwrap_err().to_string().contains("is compiled"));
    expect![[r#"
        error: cannot read cut.tflite: it is damaged or cut short: Range [8908, 8912) is out of bounds.
        error: cannot read text.pte: it is not a .pte
        error: cannot read vgf.pte: it is for `VgfBackend`, and tosaic simulates only an Ethos-U
          help: lower the model to a .tosa for the same target, and give that
        error: cannot read stale.io.json: it is stale: it describes another model than the one beside it
          help: lower the model again, or pass --raw to do without this file
        error: model.pte is compiled, and holds no TOSA graph
          help: lower the model to a .tosa, and inspect that
    "#]]
    .assert_eq(&messages);
}

#[test]
fn a_damaged_file_is_run_or_refused_and_never_panics() {
    let (project, mut random) = (first_release(), fastrand::Rng::with_seed(0));
    let step = Data::from_samples([vec![Array::from_floats(&[1, 3], vec![0.5, -0.25, 1.0]).unwrap()]]);
    for name in ["model.tflite", "model.pte"] {
        let (whole, path, mut refused) = (project.read(name), project.path(name), 0);
        for _ in 0..300 {
            let mut file = whole.clone();
            for _ in 0..3 {
                let at = random.usize(..file.len());
                file[at] = [0, 0x7f, 0xff, file[at].wrapping_add(1)][random.usize(..4)];
            }
            project.write(name, file);
            refused += usize::from(Program::open(&path).and_then(|program| program.run(&step)).is_err());
            if let Ok(program) = Program::open_raw(&path) {
                _ = program.run(&step);
            }
        }
        assert!((30..300).contains(&refused), "{name}: {refused}");
    }
}
