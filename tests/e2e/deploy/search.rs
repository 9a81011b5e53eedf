//! `--optimize` on the example, with Vela as the judge of its costs and PyTorch of its accuracy.

use graph::Tensor;
use itertools::Itertools;
use serde_json::Value;

use super::{U55, estimate, lower, refusal};
use crate::support::{Project, arm, sqnr, succeed};

fn project() -> Project {
    let project = Project::digits();
    project.save_arrays(
        "calibration.npz",
        &[("image", &project.arrays("calibration.npz")[0].part(0, &[32, 1, 8, 8]))],
    );
    project.save_arrays("few.npz", &[("image", &project.arrays("test.npz")[0].part(0, &[24, 1, 8, 8]))]);
    project
}

/// On samples that the search has not seen.
fn accuracy(project: &Project, file: &str) -> f64 {
    project.run(&format!("run {file} few.npz -o logits.npy"));
    sqnr(&project.arrays("logits.npy")[0], &project.arrays("test.npz")[2].part(0, &[24, 10]))
}

fn flash(estimate: &Value) -> u64 {
    estimate["flash"].as_u64().unwrap()
}

#[test]
fn the_most_accurate_model_beats_one_width_for_all_layers_and_its_plan_brings_it_back() {
    let project = project();
    let budget = flash(&estimate(&project, "uniform.pte", "--weight-bits 5"));
    let flags = format!("--optimize accuracy --max-flash {budget} --save-plan plan.toml");
    let found = estimate(&project, "found.pte", &flags);
    assert!(flash(&found) <= budget, "{found}");
    let [uniform, found] = ["uniform.pte", "found.pte"].map(|file| accuracy(&project, file));
    assert!(found > uniform, "{found} and {uniform} dB");
    assert!(project.json("found.io.json")["notes"].to_string().contains("bits a weight  classifier"));

    project.run(&format!("lower model.pt2 -o again.tosa -t {} --plan plan.toml", U55[0]));
    assert_eq!(accuracy(&project, "again.tosa"), found);
}

#[test]
fn the_smallest_model_keeps_its_least_sqnr_and_the_advice_of_a_refusal_works() {
    let project = project();
    let plain = flash(&estimate(&project, "plain.tflite", ""));
    assert!(flash(&estimate(&project, "small.tflite", "--optimize flash --min-sqnr 25")) < plain * 9 / 10);
    assert!(accuracy(&project, "small.tflite") > 24.0);

    let message = refusal(&project, "never.tflite", "--optimize accuracy --max-flash 1KiB");
    assert!(message.contains("no model was found that meets --max-flash"), "{message}");
    let advice =
        message.split_once("help: ").unwrap().1.trim_end().strip_suffix(" gives that model").unwrap();
    lower(&project, "nearest.tflite", U55[0], &format!("--optimize accuracy {advice}"));
}

/// A fixture as `model.pt2`, with seeded noise for its input.
fn costly(fixture: &str, shape: &[usize]) -> Project {
    let (project, mut random) = (Project::empty(), fastrand::Rng::with_seed(1));
    project.copy_in(&format!("fixtures/models/{fixture}.pt2"), "model.pt2");
    let noise = Tensor::floats(shape, (0..shape.iter().product()).map(|_| random.f32()).collect());
    project.save_arrays("calibration.npz", &[("x", &noise)]);
    project
}

#[test]
fn tiles_fit_an_sram_that_vela_cannot_and_change_no_output() {
    let project = costly("broad", &[4, 1, 48, 48]);
    let message = refusal(&project, "tiled.tflite", "--max-sram 32KiB");
    assert!(message.contains("--optimize accuracy"), "{message}");

    let found =
        estimate(&project, "tiled.tflite", "--max-sram 32KiB --optimize accuracy --save-plan plan.toml");
    assert!(found["sram"].as_u64().unwrap() <= 32 << 10, "{found}");
    assert!(project.json("tiled.io.json")["notes"].to_string().contains("run in tiles"));
    let plan = String::from_utf8(project.read("plan.toml")).unwrap();
    project.write("whole.toml", plan.split("\n\n").filter(|table| !table.contains("[sram")).join("\n\n"));
    project.run(&format!("lower model.pt2 -o whole.tosa -t {} --plan whole.toml", U55[0]));
    assert!(!project.json("whole.io.json")["notes"].to_string().contains("tiles"));
    let outputs = |file| {
        project.run(&format!("run {file} calibration.npz -o outputs.npy"));
        project.arrays("outputs.npy")
    };
    assert!(outputs("tiled.tflite") == outputs("whole.tosa"));

    let again = format!("lower model.pt2 -o again.tflite -t {} --plan plan.toml --max-sram 32KiB", U55[0]);
    succeed(project.command(&again).env("PATH", arm::programs()));
    assert!(project.read("again.tflite") == project.read("tiled.tflite"));
}

#[test]
fn a_dear_layer_gets_a_note_whose_advice_saves_its_cycles() {
    let project = costly("ranking", &[8, 2]);
    let cycles = |estimate: &Value| estimate["cycles"].as_u64().unwrap();
    let rebuilt = cycles(&estimate(&project, "model.c", ""));
    let notes = project.json("model.io.json")["notes"].to_string();
    assert!(notes.contains("aten.sort") && notes.contains("cycles (100% of all)"), "{notes}");
    let advice = notes.split('`').find(|part| part.starts_with("--cpu")).unwrap();
    assert!(cycles(&estimate(&project, "split.c", advice)) < rebuilt / 10);
    assert!(!project.json("split.io.json")["notes"].to_string().contains("of all"));
}

#[test]
fn the_page_has_velas_cycles_for_each_layer() {
    let project = project();
    let estimate = estimate(&project, "model.tosa", "--layer-cycles");
    project.run("compare model.pt2 model.tosa few.npz --html page.html");
    let page = String::from_utf8(project.read("page.html")).unwrap().replace(',', "");
    let stem = estimate["layers"].as_array().unwrap().iter().find(|layer| layer["name"] == "stem.0").unwrap();
    assert!(page.contains("Vela's estimate") && page.contains(&format!(">{} (", stem["cycles"])), "{stem}");
}

#[test]
fn an_audio_front_end_gives_up_its_wide_weights_for_sram() {
    let project = Project::empty();
    for name in ["model.pt2", "calibration.npz"] {
        project.copy_in(&format!("examples/keywords/{name}"), name);
    }
    project.write("lean.toml", "[[rule]]\nlayer = 'stft'\nweight_bits = 8");
    let sram = |flags: &str| estimate(&project, "model.tflite", flags)["sram"].as_u64().unwrap();
    let budget = sram("--settings lean.toml") + 1024;
    assert!(sram("") > budget && sram(&format!("--optimize accuracy --max-sram {budget}")) <= budget);
}
