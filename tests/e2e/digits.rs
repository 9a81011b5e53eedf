//! The shipped example, all the way: PyTorch's answers and Arm's tools are the judges.

use expect_test::expect;
use graph::{DType, Tensor};

use crate::support::{Project, arm, sqnr};

pub const INT8: &str = "--quantize int8 --calibration calibration.npz";

/// The SQNR of `out.tosa` against PyTorch's logits, on the held-out digits.
pub fn accuracy(project: &Project) -> f64 {
    project.run("run out.tosa test.npz -o logits.npy");
    sqnr(&project.arrays("logits.npy")[0], &project.arrays("test.npz")[2])
}

#[test]
fn float_gives_pytorchs_logits_on_the_reference_model() {
    let project = Project::digits();
    project.run("lower model.pt2 -o out.tosa --target TOSA-1.0+FP");
    let test = project.arrays("test.npz");
    let logits = arm::reference_model(&project.path("out.tosa"), &[test[0].part(0, &[1, 1, 8, 8])]);
    assert!(sqnr(&logits[0], &test[2].part(0, &[1, 10])) > 100.0);
}

#[test]
fn int8_is_accurate_and_gives_the_reference_models_bits_and_vela_compiles_it() {
    let project = Project::digits();
    project.run(&format!("lower model.pt2 -o out.tosa --target ethos-u55-128 {INT8}"));
    assert!(accuracy(&project) > 30.0);

    let codes =
        Tensor::ints(&[1, 1, 8, 8], (0..64).map(|place| place * 37 % 256 - 128).collect()).cast(DType::I8);
    project.save_arrays("codes.npz", &[("image", &codes)]);
    project.run("run out.tosa codes.npz -o raw.npz --raw");
    assert_eq!(project.arrays("raw.npz"), arm::reference_model(&project.path("out.tosa"), &[codes]));
    assert!(arm::vela(&project.path("out.tosa"), "ethos-u55-128") > 0.0);
}

#[test]
fn the_vgf_converter_takes_float_and_int8() {
    let project = Project::digits();
    for flags in ["", INT8] {
        project.run(&format!("lower model.pt2 -o out.tosa --target vgf {flags}"));
        assert!(arm::vgf(&project.path("out.tosa")).starts_with(b"VGF1"));
    }
}

#[test]
fn a_channels_last_model_takes_data_in_pytorchs_order() {
    let project = Project::digits();
    project.run(&format!("lower model.pt2 -o out.tosa --target TOSA-1.0+INT --io-layout nhwc {INT8}"));
    let input = &project.json("out.io.json")["inputs"][0];
    assert_eq!((input["shape"].to_string(), input["layout"].as_str()), ("[1,8,8,1]".into(), Some("nhwc")));
    assert!(accuracy(&project) > 30.0);
}

#[test]
fn the_bytes_do_not_depend_on_the_number_of_threads() {
    let project = Project::digits();
    let [one, many] = ["1", "5"].map(|threads| {
        let mut lower =
            project.command(&format!("lower model.pt2 -o out.tosa --target ethos-u85-256 {INT8}"));
        crate::support::succeed(lower.env("RAYON_NUM_THREADS", threads));
        [project.read("out.tosa"), project.read("out.io.json")]
    });
    assert!(one == many);
}

#[test]
fn a_stale_interface_is_refused() {
    let project = Project::digits();
    project.run("lower model.pt2 -o float.tosa --target TOSA-1.0+FP");
    project.run(&format!("lower model.pt2 -o out.tosa --target TOSA-1.0+INT {INT8}"));
    project.write("out.tosa", project.read("float.tosa"));
    expect![[r#"
        error: cannot read out.io.json: it is stale: it describes another model than the one beside it
          help: lower the model again, or pass --raw to do without this file
    "#]]
    .assert_eq(&project.fail(1, "run out.tosa test.npz -o logits.npz"));
}

#[test]
fn check_needs_no_data() {
    let project = Project::digits();
    assert_eq!(
        project.run("check model.pt2 --target ethos-u55-128"),
        "model.pt2 can be lowered for ethos-u55-128\n"
    );
}

#[test]
fn options_that_cannot_agree_are_explained() {
    let project = Project::digits();
    let refusal = |flags: &str| project.fail(1, &format!("lower model.pt2 -o out.tosa {flags}"));
    expect![[r#"
        error: the model computes in float, and ethos-u55-128 has only integers
          help: add --quantize int8 --calibration DATA.npz, with some tens of typical inputs in DATA.npz
    "#]]
    .assert_eq(&refusal("--target ethos-u55-128"));
    expect![[r#"
        error: quantizing a float model needs calibration data
          help: pass --quantize int8 --calibration DATA.npz, with some tens of typical inputs in DATA.npz
    "#]]
    .assert_eq(&refusal("--target ethos-u55-128 --quantize int8"));
    expect![[r#"
        error: --calibration was given, but nothing is to be quantized
          help: add --quantize int8
    "#]]
    .assert_eq(&refusal("--target vgf --calibration calibration.npz"));
    expect![[r#"
        error: TOSA-1.0+FP cannot run a quantized model
          help: choose a target with the INT profile, such as TOSA-1.0+INT, or leave out --quantize
    "#]]
    .assert_eq(&refusal(&format!("--target TOSA-1.0+FP {INT8}")));
}

#[test]
fn a_missing_or_cut_model_is_named() {
    let project = Project::digits();
    project.write("cut.pt2", &project.read("model.pt2")[..30_000]);
    assert!(project.fail(1, "lower absent.pt2 -o out.tosa --target vgf").contains("cannot read absent.pt2"));
    expect![[r#"
        error: cannot read cut.pt2: the archive is damaged: it is cut short, or no whole zip (invalid Zip archive: Could not find EOCD)
          help: copy it again, or save it again with torch.export.save
    "#]].assert_eq(&project.fail(1, "lower cut.pt2 -o out.tosa --target vgf"));
}

/// A limit on the size of files makes a write fail part way, as a full disk does.
#[cfg(unix)]
#[test]
fn a_write_that_fails_keeps_the_old_files() {
    let project = Project::digits();
    project.run(&format!("lower model.pt2 -o out.tosa --target TOSA-1.0+INT {INT8}"));
    let old = (project.files(), project.read("out.tosa"), project.read("out.io.json"));
    let script = "trap '' XFSZ; ulimit -f 4; exec \"$0\" lower model.pt2 -o out.tosa --target TOSA-1.0+FP";
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .args(["-c", script, env!("CARGO_BIN_EXE_tosaic")])
        .current_dir(project.path(""))
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(output.stderr.starts_with(b"error: cannot write out.tosa"));
    assert!(old == (project.files(), project.read("out.tosa"), project.read("out.io.json")));
}

#[test]
fn each_pass_can_be_timed_and_its_graph_read() {
    let project = Project::digits();
    let output = project.command("check model.pt2 -t ethos-u55-128 --timings --dump-ir ir").output().unwrap();
    let timings = String::from_utf8(output.stderr).unwrap();
    assert!(
        ["import", "lay-out", "assign", "legalize"]
            .iter()
            .all(|pass| timings.contains(&format!("ms  {pass}\n")))
    );
    let mut dumps = std::fs::read_dir(project.path("ir")).unwrap().map(|entry| entry.unwrap().path());
    let laid_out = dumps.find(|path| path.to_string_lossy().ends_with("-lay-out.txt")).unwrap();
    let laid_out = std::fs::read_to_string(laid_out).unwrap();
    assert!(laid_out.parse::<graph::Graph>().is_ok_and(|graph| graph.outputs.len() == 1));
}
