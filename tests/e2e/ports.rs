//! Ports and state, as `OUT.io.json` describes them and `run` uses them. PyTorch's answers are the fixtures'.

use expect_test::expect;
use graph::{Op, Tensor, npz};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Project, repository, sqnr};

/// With a fixture as `model.pt2`.
fn project(fixture: &str) -> Project {
    let project = Project::empty();
    project.copy_in(&format!("fixtures/models/{fixture}.pt2"), "model.pt2");
    project
}

/// The fixture's arrays whose keys start with `prefix`.
fn recorded(fixture: &str, prefix: &str) -> Vec<Tensor> {
    let arrays = npz::read(repository(&format!("fixtures/models/{fixture}.npz"))).unwrap();
    arrays.into_iter().filter(|(key, _)| key.starts_with(prefix)).map(|(_, tensor)| tensor).collect()
}

fn stacked(tensors: &[Tensor]) -> Tensor {
    let rows = tensors.iter().map(|tensor| tensor.reshape(&[&[1], tensor.shape()].concat())).collect_vec();
    Op::Concat { axis: 0 }.evaluate(&rows.iter().collect_vec()).unwrap()
}

fn lines(ports: &Value) -> String {
    ports.as_array().unwrap().iter().map(|port| format!("{port}\n")).collect()
}

/// Runs `out.tosa` on the inputs that the fixture was exported with, and gives each output's SQNR.
fn run_example(project: &Project, fixture: &str) -> Vec<f64> {
    let inputs = import::import(project.path("model.pt2"), &Default::default()).unwrap().examples.unwrap();
    let keys = (0..inputs.len()).map(|index| format!("arr_{index}")).collect_vec();
    project.save_arrays("in.npz", &keys.iter().map(String::as_str).zip(&inputs).collect_vec());
    project.run("run out.tosa in.npz -o out.npz");
    let pairs = project.arrays("out.npz").into_iter().zip_eq(recorded(fixture, "out"));
    pairs
        .inspect(|(got, expected)| assert_eq!(got.ty(), expected.ty()))
        .map(|(got, expected)| sqnr(&got, &expected))
        .collect()
}

#[test]
fn an_unused_input_is_null_and_moves_those_after_it() {
    let project = project("ports");
    project.run("lower model.pt2 -o out.tosa --target TOSA-1.0+FP");
    expect![[r#"
        {"name":"pair_0","shape":[2],"dtype":"float32"}
        {"name":"pair_1","shape":[2],"dtype":"float32"}
        null
        {"name":"shift","shape":[1],"dtype":"float32","position":2}
    "#]]
    .assert_eq(&lines(&project.json("out.io.json")["inputs"]));
    assert!(run_example(&project, "ports").iter().all(|&sqnr| sqnr > 120.0));
}

#[test]
fn types_that_tosa_lacks_travel_in_others_and_come_back() {
    let project = project("promotions");
    project.run("lower model.pt2 -o out.tosa --target TOSA-1.0+INT+FP");
    expect![[r#"
        {"name":"x_0","shape":[4],"dtype":"float16"}
        {"name":"x_1","shape":[4],"dtype":"int8"}
        {"name":"x_2","shape":[4],"dtype":"int8","scale":1.0,"zero_point":-128,"torch_dtype":"uint8"}
        {"name":"x_3","shape":[4],"dtype":"bool"}
        {"name":"x_4","shape":[],"dtype":"float32"}
    "#]]
    .assert_eq(&lines(&project.json("out.io.json")["inputs"]));
    let sqnrs = run_example(&project, "promotions");
    assert!(sqnrs.iter().all(|&sqnr| sqnr > 55.0), "{sqnrs:?}");
}

#[test]
fn state_is_carried_through_twenty_steps() {
    let project = project("streaming");
    let [steps, expected] = ["in", "out"].map(|prefix| stacked(&recorded("streaming", prefix)));
    project.save_arrays("steps.npz", &[("x", &steps)]);
    for (flags, least) in [("", 100.0), ("--quantize int8 --calibration steps.npz", 25.0)] {
        project.run(&format!("lower model.pt2 -o out.tosa --target TOSA-1.0+INT+FP {flags}"));
        project.run("run out.tosa steps.npz -o out.npz");
        let measured = sqnr(&project.arrays("out.npz")[0], &expected);
        assert!(measured > least, "{measured} dB with `{flags}`");

        let compared: Value =
            serde_json::from_str(&project.run("compare model.pt2 out.tosa steps.npz --json")).unwrap();
        let compared = compared["outputs"][0]["sqnr_db"].as_f64().unwrap();
        assert!(
            (compared.min(100.0) - measured.min(100.0)).abs() < 0.01,
            "{compared} dB against {measured} dB"
        );
    }
}

#[test]
fn an_edited_interface_that_disagrees_with_the_graph_is_refused() {
    let project = project("streaming");
    project.save_arrays("steps.npz", &[("x", &recorded("streaming", "in")[0])]);
    project.run("lower model.pt2 -o out.tosa --target vgf");
    let whole = project.json("out.io.json");
    for (place, edit) in [
        ("/format", json!(3)),
        ("/inputs/0", json!(null)),
        ("/outputs/0/shape", json!([1000])),
        ("/state/0/output", json!(99)),
        ("/state/0/output", json!(0)),
        ("/state/0/initial", json!([])),
        ("/state/0/initial", json!(["none"])),
        ("/inputs/0", json!({"name": "x", "shape": [1, 3], "dtype": "float32", "zero_point": 1})),
    ] {
        let mut edited = whole.clone();
        *edited.pointer_mut(place).unwrap() = edit;
        project.write("out.io.json", edited.to_string());
        assert!(
            project.fail(1, "run out.tosa steps.npz -o out.npz").contains("cannot read out.io.json"),
            "{place}"
        );
    }
}

#[test]
fn a_dynamic_shape_is_fixed_and_noted() {
    let project = project("dynamic");
    project.run("lower model.pt2 -o out.tosa --target TOSA-1.0+FP --shape x=3x2x12");
    let interface = project.json("out.io.json");
    expect![[r#"
        {"name":"x","shape":[3,2,12],"dtype":"float32"}
        {"name":"offset","shape":[3,1],"dtype":"float32"}
        "the input `x` has dynamic sizes, and is fixed at 3x2x12"
        "the input `offset` has dynamic sizes, and is fixed at 3x1"
    "#]]
    .assert_eq(&(lines(&interface["inputs"]) + &lines(&interface["notes"])));
}

#[test]
fn every_refused_layer_is_reported_at_once_on_any_route() {
    let project = project("awkward");
    project.save_arrays("data.npz", &[("x", &Tensor::floats(&[3, 3], vec![1.0; 9]))]);
    let layers = |line: &str| {
        let message = project.fail(1, line);
        message
            .lines()
            .filter_map(|line| Some(line.strip_prefix("error: ")?.split_once(')')?.0.to_owned()))
            .collect_vec()
    };
    let checked = layers("check model.pt2 --target ethos-u85-256");
    assert!(checked.len() >= 4 && checked.iter().all_unique(), "{checked:?}");
    assert_eq!(
        layers("lower model.pt2 -o out.tosa --target TOSA-1.0+INT --quantize int8 --calibration data.npz"),
        checked
    );

    let verdict: Value =
        serde_json::from_slice(&project.command("check model.pt2 --json").output().unwrap().stdout).unwrap();
    let inverse =
        verdict["errors"].as_array().unwrap().iter().find(|error| error["layer"] == "head.2").unwrap();
    assert_eq!((&verdict["ok"], &inverse["file"]), (&false.into(), &"models.py".into()));
}

#[test]
fn compare_refuses_a_model_with_other_ports() {
    let project = project("weights");
    project.copy_in("examples/digits/model.pt2", "digits.pt2");
    project.save_arrays("data.npz", &[("x", &Tensor::floats(&[2, 3], vec![1.0; 6]))]);
    project.run("lower model.pt2 -o out.tosa --target vgf");
    assert!(project.fail(1, "compare digits.pt2 out.tosa data.npz").contains("other inputs or outputs"));
}

/// `tests/stored/` holds files as each release wrote them. They must keep opening, and are never made again.
mod stored {
    use super::*;
    use crate::digits::{INT8, accuracy};

    fn copy_in(project: &Project, stem: &str) {
        for extension in ["tosa", "io.json"] {
            project.copy_in(&format!("tests/stored/{stem}.{extension}"), &format!("out.{extension}"));
        }
    }

    #[test]
    fn a_model_keeps_running_and_comparing() {
        let project = Project::digits();
        copy_in(&project, "digits-0.1");
        assert!(accuracy(&project) > 30.0);
        assert!(project.run("compare model.pt2 out.tosa calibration.npz").starts_with("output `output`: 3"));
    }

    /// Made with `--input-type uint8 --mean 15 --std 240 --io-layout nhwc --outputs classifier`.
    #[test]
    fn the_options_of_a_model_keep_their_meaning() {
        let project = Project::digits();
        copy_in(&project, "digits-bytes-0.1");
        assert!(accuracy(&project) > 30.0);
        assert!(
            project.run("compare model.pt2 out.tosa calibration.npz").starts_with("output `classifier`: 3")
        );
    }

    #[test]
    fn a_model_keeps_its_state() {
        let project = Project::empty();
        copy_in(&project, "streaming-0.1");
        let [steps, expected] = ["in", "out"].map(|prefix| stacked(&recorded("streaming", prefix)));
        project.save_arrays("steps.npz", &[("x", &steps)]);
        project.run("run out.tosa steps.npz -o out.npz");
        assert!(sqnr(&project.arrays("out.npz")[0], &expected) > 25.0);
    }

    /// Each was lowered for an Ethos-U85 from the stored data. Its `layers.txt` is what `compare` listed then.
    #[test]
    fn the_plans_and_probes_of_an_lstm_and_of_attention_still_find_their_values() {
        for (stem, model) in [("lstm-0.1", "rows/lstm"), ("transformer-0.1", "models/transformer")] {
            let project = Project::empty();
            project.copy_in(&format!("fixtures/{model}.pt2"), "model.pt2");
            copy_in(&project, stem);
            for name in ["plan.toml", "data.npz", "layers.txt"] {
                project.copy_in(&format!("tests/stored/{stem}.{name}"), name);
            }
            let printed = |line| serde_json::from_str::<Value>(&project.run(line)).unwrap();
            let comparison = printed("compare model.pt2 out.tosa data.npz --json");
            let layers = comparison["layers"].as_array().unwrap().iter();
            let listed = layers.sorted_by_key(|layer| layer["position"].as_u64()).map(|layer| {
                format!("{} {}\n", layer["node"].as_str().unwrap(), layer["step"].as_str().unwrap_or("-"))
            });
            assert_eq!(listed.collect::<String>(), String::from_utf8(project.read("layers.txt")).unwrap());

            // A plan that is saved again has today's format, and the old one's graph.
            for line in [
                "lower model.pt2 -o new.tosa -t ethos-u85-256 --plan plan.toml --save-plan again.toml --json",
                "lower model.pt2 -o new.tosa -t ethos-u85-256 --plan again.toml --json",
            ] {
                assert_eq!(printed(line)["warnings"], json!([]), "{stem}");
            }
            let scales = |name| {
                let plan = String::from_utf8(project.read(name)).unwrap();
                let is_scale = |line: &&str| line.starts_with("scale") || line.starts_with("zero_point");
                plan.lines().filter(is_scale).join("\n")
            };
            assert_eq!(scales("again.toml"), scales("plan.toml"));
            let [old, new] = ["out.io.json", "new.io.json"].map(|name| project.json(name));
            assert_eq!([&old["inputs"], &old["outputs"]], [&new["inputs"], &new["outputs"]]);
        }
    }

    /// The plan was made with the settings, which have every key.
    #[test]
    fn settings_and_a_plan_keep_their_meaning() {
        let project = Project::digits();
        project.copy_in("tests/stored/digits-0.1.settings.toml", "settings.toml");
        project.copy_in("tests/stored/digits-0.1.plan.toml", "plan.toml");
        for flags in [&format!("{INT8} --settings settings.toml"), "--plan plan.toml"] {
            project.run(&format!("lower model.pt2 -o out.tosa --target ethos-u55-128 {flags}"));
            let interface = project.json("out.io.json");
            assert_eq!(interface["inputs"][0]["scale"].as_f64().unwrap() as f32, 2.0 / 255.0, "{flags}");
            assert_eq!(interface["outputs"][0]["dtype"], "int16", "{flags}");
            assert!(accuracy(&project) > 25.0, "{flags}");
        }
    }
}
