//! `--optimize` on the example, with Vela as the judge of its costs and PyTorch of its accuracy.

use serde_json::Value;

use super::{U55, estimate, lower, refusal};
use crate::support::{Project, sqnr};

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
    assert!(message.contains("no model was found that keeps --max-flash"), "{message}");
    let advice =
        message.split_once("help: ").unwrap().1.trim_end().strip_suffix(" gives that model").unwrap();
    lower(&project, "nearest.tflite", U55[0], &format!("--optimize accuracy {advice}"));
}
