//! The quantizer's flags, on the example.

use crate::digits::INT8;
use crate::support::{Project, sqnr};

const LOWER: &str = "lower model.pt2 --target ethos-u55-128";

/// The example, with few enough calibration samples for a debug build.
fn project() -> Project {
    let project = Project::digits();
    let calibration = project.arrays("calibration.npz")[0].part(0, &[16, 1, 8, 8]);
    project.save_arrays("calibration.npz", &[("image", &calibration)]);
    project.save_arrays("few.npz", &[("image", &project.arrays("test.npz")[0].part(0, &[24, 1, 8, 8]))]);
    project
}

/// Against PyTorch, on samples that calibration has not seen.
fn accuracy(project: &Project, flags: &str) -> f64 {
    project.run(&format!("{LOWER} -o out.tosa {flags}"));
    project.run("run out.tosa few.npz -o logits.npy");
    sqnr(&project.arrays("logits.npy")[0], &project.arrays("test.npz")[2].part(0, &[24, 10]))
}

#[test]
fn a_saved_plan_gives_the_same_file_without_the_data() {
    let project = project();
    project.run(&format!("{LOWER} -o first.tosa {INT8} --weight-bits 6 --save-plan plan.toml"));
    project.run(&format!("{LOWER} -o again.tosa --plan plan.toml"));
    assert!(project.read("first.tosa") == project.read("again.tosa"));
    let refusal = project.fail(1, &format!("{LOWER} -o never.tosa --plan plan.toml --weight-bits 4"));
    assert!(refusal.contains("leaves nothing to decide"), "{refusal}");
}

#[test]
fn each_port_has_the_type_that_was_asked_for() {
    let project = project();
    for (flags, types) in [
        ("", ["int8", "int8"]),
        ("--input-type int16", ["int16", "int8"]),
        ("--output-type INT16", ["int8", "int16"]),
        ("--input-type int8 --output-type int8 --min-sqnr 30", ["int8", "int8"]),
    ] {
        assert!(accuracy(&project, &format!("{INT8} {flags}")) > 30.0, "{flags}");
        let ports = project.json("out.io.json");
        assert_eq!([&ports["inputs"][0]["dtype"], &ports["outputs"][0]["dtype"]], types, "{flags}");
    }
    let fail = |flags: &str| project.fail(1, &format!("lower model.pt2 -o never.tosa {flags}"));
    assert!(fail(&format!("-t TOSA-1.0+INT {INT8} --output-type int16")).contains("+int16"));
    assert!(fail("-t TOSA-1.0+FP --output-type int16").contains("nothing is to be quantized"));
    assert!(fail("-t vgf --input-type int16 --mean 3").contains("--input-type uint8"));
}

#[test]
fn effort_pays_with_narrow_weights() {
    let project = project();
    project.write("narrow.toml", "[[rule]]\noperator = 'convolution'\nweight_bits = 4");
    let [low, normal] = ["low", "normal"]
        .map(|effort| accuracy(&project, &format!("{INT8} --settings narrow.toml --effort {effort}")));
    assert!(normal > low + 1.0, "{low} and {normal} dB");
}

#[test]
fn a_least_sqnr_raises_the_real_accuracy() {
    let project = project();
    let plain = accuracy(&project, INT8);
    let raised = accuracy(&project, &format!("{INT8} --min-sqnr 42"));
    assert!(raised > plain + 1.0, "{plain} and {raised} dB");
}

#[test]
fn a_result_that_is_mostly_error_gets_a_warning() {
    let project = project();
    let warnings = |flags: &str| {
        let summary = project.run(&format!("{LOWER} -o out.tosa {INT8} --json {flags}"));
        serde_json::from_str::<serde_json::Value>(&summary).unwrap()["warnings"].to_string()
    };
    assert_eq!(warnings(""), "[]");
    project.write("spoiled.toml", "[[rule]]\nlayer = 'stem'\nrange = [0, 0.01]");
    assert!(warnings("--settings spoiled.toml").contains("output `output` is far from the float model's"));
}

#[test]
fn the_summary_has_the_accuracy_that_compare_measures() {
    let project = project();
    let json = |line: &str| serde_json::from_str::<serde_json::Value>(&project.run(line)).unwrap();
    let accuracy = &json(&format!("{LOWER} -o out.tosa {INT8} --json"))["accuracy"];
    assert_eq!(accuracy["samples"], 16);
    let compared = json("compare model.pt2 out.tosa calibration.npz --json");
    let [own, other] = [accuracy, &compared].map(|it| it["outputs"][0]["sqnr_db"].as_f64().unwrap());
    assert!((own - other).abs() < 0.01, "{own} and {other} dB");
    assert!(project.run(&format!("{LOWER} -o out.tosa {INT8}")).contains(&format!("`output`: {own:.1} dB")));
}

#[test]
fn a_port_that_is_the_main_loss_is_named_and_the_advice_works() {
    for (layer, range, side) in [("image", "[0, 100]", "input"), ("classifier", "[-400, 400]", "output")] {
        let project = project();
        project.write("coarse.toml", format!("[[rule]]\nlayer = '{layer}'\nrange = {range}"));
        let (flags, advice) = (format!("{INT8} --settings coarse.toml"), format!("--{side}-type int16"));
        let summary = project.run(&format!("{LOWER} -o out.tosa {flags} --json"));
        assert!(summary.contains(&advice), "{summary}");
        let comparison = project.run("compare model.pt2 out.tosa few.npz --json");
        assert!(comparison.contains(&format!("rounding {side} `")), "{comparison}");
        assert!(accuracy(&project, &format!("{flags} {advice}")) > 30.0);
    }
}

#[test]
fn a_restructured_transformer_keeps_its_results_its_plan_and_its_layers() {
    let project = Project::empty();
    for name in ["outliers.pt2", "outliers.npz"] {
        project.copy_in(&format!("fixtures/models/{name}"), name);
    }
    // One batch of tokens, and what PyTorch makes of it.
    let [tokens, expected] = &project.arrays("outliers.npz")[..] else { panic!("an input and an output") };
    project.save_arrays("unseen.npz", &[("tokens", tokens)]);
    let mut random = fastrand::Rng::with_seed(1);
    let shape = [&[8], tokens.shape()].concat();
    let others =
        graph::Tensor::ints(&shape, (0..8 * tokens.ty().size()).map(|_| random.i64(0..16)).collect());
    project.save_arrays("calibration.npz", &[("tokens", &others)]);
    let accuracy = |name: &str, flags: &str| {
        project.run(&format!("lower outliers.pt2 -t ethos-u85-256 -o {name}.tosa {flags}"));
        project.run(&format!("run {name}.tosa unseen.npz -o got.npy"));
        sqnr(&project.arrays("got.npy")[0], expected)
    };
    // int16 would hide the outliers' harm.
    project.write("int8.toml", "[[rule]]\nlayer = '*'\nactivations = 'int8'");
    let plain = accuracy("plain", &format!("{INT8} --settings int8.toml --effort low"));
    for (name, cpu) in [("whole", ""), ("split", "--cpu head")] {
        let changed = accuracy(name, &format!("{INT8} --settings int8.toml {cpu} --save-plan plan.toml"));
        assert!(changed > plain + 6.0, "{name}: {changed} and {plain} dB");
        accuracy("again", &format!("--plan plan.toml {cpu}"));
        assert!(project.read("again.tosa") == project.read(&format!("{name}.tosa")));

        let report = project.run(&format!("compare outliers.pt2 {name}.tosa unseen.npz --json"));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert!((report["outputs"][0]["sqnr_db"].as_f64().unwrap() - changed).abs() < 0.1, "{report}");
        let layers = report["layers"].as_array().unwrap();
        assert!(layers.len() > 12 && layers[0]["own_sqnr_db"].as_f64().unwrap() > 15.0, "{report}");
    }
}
