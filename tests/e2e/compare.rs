//! `tosaic compare`, on the example.

use itertools::Itertools;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::digits::INT8;
use crate::support::{Project, sqnr};

/// With `out.tosa`, and a few samples in `few.npz`.
fn lowered(settings: &str) -> Project {
    let project = Project::digits();
    let calibration = project.arrays("calibration.npz")[0].part(0, &[16, 1, 8, 8]);
    project.save_arrays("calibration.npz", &[("image", &calibration)]);
    project.save_arrays("few.npz", &[("image", &project.arrays("test.npz")[0].part(0, &[12, 1, 8, 8]))]);
    project.write("settings.toml", settings);
    project
        .run(&format!("lower model.pt2 -o out.tosa --target ethos-u55-128 {INT8} --settings settings.toml"));
    project
}

fn compare(project: &Project, data: &str) -> Value {
    serde_json::from_str(&project.run(&format!("compare model.pt2 out.tosa {data} --json"))).unwrap()
}

#[test]
fn the_outputs_figure_is_the_one_against_pytorch() {
    let project = lowered("");
    let output = &compare(&project, "few.npz")["outputs"][0];
    project.run("run out.tosa few.npz -o logits.npy");
    let measured = sqnr(&project.arrays("logits.npy")[0], &project.arrays("test.npz")[2].part(0, &[12, 10]));
    assert!((output["sqnr_db"].as_f64().unwrap() - measured).abs() < 0.01);
    assert_eq!(output["top1_agreement"], 1.0);
}

#[test]
fn labels_give_the_accuracy_of_both_models() {
    let project = lowered("");
    let test = project.arrays("test.npz");
    // Both models know these twelve digits. Three labels are made wrong, and two are left out.
    let label = |(at, digit): (usize, f64)| match at {
        0..3 => (digit as i64 + 1) % 10,
        3..5 => -100,
        _ => digit as i64,
    };
    let labels = graph::Tensor::ints(&[12], test[1].values().take(12).enumerate().map(label).collect());
    let images = test[0].part(0, &[12, 1, 8, 8]);
    project.save_arrays("labelled.npz", &[("image", &images), ("labels", &labels)]);
    let output = &compare(&project, "labelled.npz")["outputs"][0];
    assert_eq!([&output["accuracy"], &output["float_accuracy"]], [0.7, 0.7]);
    project.save_arrays("short.npz", &[("image", &images), ("labels", &labels.part(0, &[5]))]);
    assert!(compare(&project, "short.npz")["notes"].to_string().contains("5 of them for 12 rows"));
}

#[test]
fn a_spoiled_layer_comes_first_and_the_others_are_not_blamed() {
    for (layer, range, clips) in [
        ("stem.0", "[0, 0.5]", true),
        ("block.expand.0", "[0, 200]", false),
        ("block.depthwise.0", "[-0.5, 0.5]", true),
        ("block.depthwise.2", "[-100, 100]", false),
        ("block.project.0", "[-1, 1]", true),
        ("classifier", "[-4, 4]", true),
    ] {
        let project = lowered(&format!("[[rule]]\nlayer = '{layer}'\nrange = {range}\nactivations = 'int8'"));
        let layers = &compare(&project, "few.npz")["layers"];
        let figure = |place: usize, key: &str| layers[place][key].as_f64().unwrap();
        assert_eq!(layers[0]["layer"], layer);
        assert_eq!(figure(0, "clipped") > 0.05, clips, "{}", layers[0]);
        assert!(figure(0, "own_sqnr_db") < 20.0 && figure(1, "own_sqnr_db") > 20.0, "{layers:#}");
    }
}

#[cfg(unix)]
#[test]
fn the_page_stands_alone_and_keeps_names_as_text() {
    let project = lowered("");
    project.write("<b>.tosa", project.read("out.tosa"));
    project.write("<b>.io.json", project.read("out.io.json"));
    project.run("compare model.pt2 <b>.tosa few.npz --html page.html");
    let page = String::from_utf8(project.read("page.html")).unwrap();
    assert!(page.contains("<h1>&lt;b&gt;.tosa</h1>") && page.contains("256 int8 entries"));
    assert!(["<script", "src=", "url(", "http", "NaN"].iter().all(|word| !page.contains(word)));
}

#[test]
fn a_model_that_was_lowered_from_a_plan_compares_alike() {
    let project = lowered("");
    project.run(&format!("lower model.pt2 -o out.tosa --target ethos-u55-128 {INT8} --save-plan plan.toml"));
    let calibrated = compare(&project, "few.npz");
    project.run("lower model.pt2 -o out.tosa --target ethos-u55-128 --plan plan.toml");
    assert_eq!(compare(&project, "few.npz"), calibrated);
}

#[test]
fn the_steps_of_one_operator_are_told_apart() {
    let project = Project::empty();
    project.copy_in("fixtures/models/transformer.pt2", "model.pt2");
    let inputs = import::import(project.path("model.pt2"), &Default::default()).unwrap().examples.unwrap();
    let names = ["src", "tgt", "tgt_mask", "memory_key_padding_mask"];
    project.save_arrays("calibration.npz", &Vec::from_iter(names.into_iter().zip(&inputs)));
    project.run(&format!("lower model.pt2 -o out.tosa --target TOSA-1.0+INT {INT8}"));
    let table = project.run("compare model.pt2 out.tosa calibration.npz --top 99");
    assert!(table.contains(": softmax") && table.contains(": mat_mul"), "{table}");
}

#[test]
fn a_table_is_shown_under_its_layer_whatever_its_tensor_is_called() {
    let project = lowered("");
    let page = |project: &Project| {
        project.run("compare model.pt2 out.tosa few.npz --html page.html");
        String::from_utf8(project.read("page.html")).unwrap()
    };
    let before = page(&project);
    // The same number of bytes, so the flatbuffer stays whole.
    let mut tosa = project.read("out.tosa");
    let old_hash = format!("{:02x}", Sha256::digest(&tosa).iter().format(""));
    for at in tosa.windows(9).positions(|bytes| bytes == b"hardswish").collect_vec() {
        tosa[at] = b'y';
    }
    let hash = format!("{:02x}", Sha256::digest(&tosa).iter().format(""));
    assert_ne!(hash, old_hash);
    let interface = String::from_utf8(project.read("out.io.json")).unwrap().replace(&old_hash, &hash);
    project.write("out.io.json", interface.replace(r#""tensor":"hardswish"#, r#""tensor":"yardswish"#));
    project.write("out.tosa", tosa);
    assert_eq!(page(&project), before);
}
