//! Bytes for images, and cuts, on the shipped example.

use expect_test::expect;
use graph::{DType, Tensor};
use itertools::Itertools;
use serde_json::json;

use crate::digits::INT8;
use crate::support::{Project, repository, sqnr};

/// The example's pixels are sixteenths, so 15 times that is a byte. The mean takes the 15 off again.
fn save_bytes(project: &Project) {
    let images = &project.arrays("test.npz")[0];
    let bytes =
        Tensor::ints(images.shape(), images.values().map(|pixel| (pixel * 240.0) as i64 + 15).collect());
    project.save_arrays("bytes.npz", &[("image", &bytes.cast(DType::U8))]);
}

#[test]
fn bytes_give_pytorchs_logits_for_the_normalised_image() {
    let project = Project::digits();
    save_bytes(&project);
    let in_bytes = "--input-type uint8 --mean 15 --std 240";
    let in_fractions = format!("--input-type UINT8 --mean [{}] --std {}", 15.0 / 255.0, 240.0 / 255.0);
    for (flags, least) in [
        (format!("--target TOSA-1.0+INT+FP {in_bytes}"), 100.0),
        (format!("--target ethos-u55-128 {in_fractions} {INT8}"), 30.0),
        (format!("--target TOSA-1.0+INT {in_bytes} --quantize int8 --calibration bytes.npz"), 30.0),
    ] {
        project.run(&format!("lower model.pt2 -o out.tosa {flags}"));
        project.run("run out.tosa bytes.npz -o logits.npy");
        let quality = sqnr(&project.arrays("logits.npy")[0], &project.arrays("test.npz")[2]);
        assert!(quality > least, "{quality} dB with {flags}");
    }
}

#[test]
fn normalised_floats_stand_for_their_bytes() {
    let project = Project::digits();
    save_bytes(&project);
    project
        .run("lower model.pt2 -o out.tosa --target TOSA-1.0+INT+FP --input-type uint8 --mean 15 --std 240");
    let [bytes, floats] = ["bytes.npz", "test.npz"].map(|data| {
        project.run(&format!("run out.tosa {data} -o logits.npy"));
        (project.read("logits.npy"), project.run(&format!("compare model.pt2 out.tosa {data}")))
    });
    assert!(bytes == floats);
}

#[test]
fn bytes_reach_the_first_convolution_without_arithmetic() {
    let project = Project::digits();
    project.run(&format!(
        "lower model.pt2 -o out.tosa --target TOSA-1.0+INT --input-type uint8 --mean 15 --std 240 {INT8}"
    ));
    let graph = tosa::Graph::from_bytes(&project.read("out.tosa")).unwrap();
    let names = graph.operators().iter().filter(|it| !it.op.is_constant()).map(|it| it.op.name());
    let first: Vec<_> = names.filter(|&name| name != "RESHAPE").take(2).collect();
    assert_eq!(first, ["PAD", "CONV2D"]);
}

#[test]
fn the_two_parts_of_a_cut_model_give_the_whole() {
    let project = Project::digits();
    project.run("lower model.pt2 -o head.tosa --target TOSA-1.0+FP --outputs stem");
    project.run("lower model.pt2 -o tail.tosa --target TOSA-1.0+FP --inputs block");
    assert_eq!(project.json("head.io.json")["outputs"][0]["shape"], json!([1, 16, 8, 8]));
    project.run("run head.tosa test.npz -o features.npz");
    project.run("run tail.tosa features.npz -o logits.npy");
    assert!(sqnr(&project.arrays("logits.npy")[0], &project.arrays("test.npz")[2]) > 100.0);
}

#[test]
fn a_part_is_calibrated_alike_from_its_own_inputs_and_from_the_whole_models() {
    let project = Project::digits();
    project.save_arrays("few.npz", &[("image", &project.arrays("test.npz")[0].part(0, &[8, 1, 8, 8]))]);
    project.run("lower model.pt2 -o head.tosa --target TOSA-1.0+FP --outputs stem");
    project.run("run head.tosa few.npz -o features.npz");
    let [own, whole] = ["features", "few"].map(|data| {
        project.run(&format!(
            "lower model.pt2 -o tail.tosa -t TOSA-1.0+INT --inputs block -q int8 -c {data}.npz"
        ));
        project.json("tail.io.json")["inputs"][0]["scale"].as_f64().unwrap()
    });
    assert!((own / whole - 1.0).abs() < 1e-4, "{own} and {whole}");
}

#[test]
fn every_cut_that_a_refusal_suggests_works() {
    let folders =
        ["fixtures/models", "fixtures/formats/onnx-files/models", "fixtures/formats/tflite-files/models"];
    let files = folders.iter().flat_map(|folder| std::fs::read_dir(repository(folder)).unwrap());
    let models = files.map(|file| file.unwrap().path()).filter(|path| path.extension().unwrap() != "npz");
    let (project, mut suggested) = (Project::empty(), Vec::new());
    for model in models.sorted() {
        let check =
            |flags: &[String]| project.command("check -t ethos-u85-256").arg(&model).args(flags).output();
        let said = String::from_utf8(check(&[]).unwrap().stderr).unwrap();
        if let Some((_, flags)) = said.split_once("cut it off with ") {
            let tried = check(&shlex::split(flags).unwrap()).unwrap();
            assert!(tried.status.success(), "{model:?} with {flags}: {tried:?}");
            suggested.push(format!("{}: {flags}", model.file_name().unwrap().display()));
        }
    }
    expect![[r#"
        ends.pt2: --inputs abs_1 --outputs relu,select
    "#]]
    .assert_eq(&suggested.concat());
}

#[test]
fn wrong_flags_are_explained() {
    let project = Project::digits();
    let fail = |status, flags: &str| {
        project.fail(status, &format!("lower model.pt2 -o out.tosa --target vgf {flags}"))
    };
    assert!(fail(1, "--outputs block.expnd").contains("the nearest name is `block.expand`"));
    assert!(fail(1, "--input-type uint8 --std 0").contains("above zero"));
    assert!(fail(1, "--input-type uint8 --mean 0.4,0.5,0.6").contains("one for each channel"));
    assert!(fail(1, &format!("--input-type uint8 --std 2550 {INT8}")).contains("check --mean and --std"));
    assert!(fail(2, "--mean 0.5").contains("--input-type"));
}
