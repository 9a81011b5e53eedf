//! Outputs that clash, builds that race, and a temporary folder that is unusable.

use std::process::Stdio;

use crate::digits::INT8;
use crate::support::Project;

#[test]
fn no_output_replaces_another_output_or_an_input() {
    let (project, lower) = (Project::digits(), "lower model.pt2 -t TOSA-1.0+INT -o out.tosa");
    project.run(&format!("{lower} {INT8} --save-plan plan.toml"));
    project.copy_in("fixtures/formats/tflite-files/rows/ADD.tflite", "add.tflite");
    std::fs::create_dir(project.path("data")).unwrap();
    project.copy_in("examples/digits/test.npz", "data/a.npz");
    let contents = || ["model.pt2", "out.tosa", "out.io.json", "test.npz"].map(|name| project.read(name));
    let before = contents();
    for (line, reason) in [
        (format!("{lower} {INT8} --save-plan out.tosa"), "two of the outputs"),
        (format!("{lower}.new.tosa {INT8} --save-plan data/../out.tosa.new.io.json"), "two of the outputs"),
        (format!("{lower} {INT8} --save-plan model.pt2"), "also an input"),
        (format!("{lower} {INT8} --save-plan calibration.npz"), "also an input"),
        (format!("{lower} --plan plan.toml --save-plan ./plan.toml"), "also an input"),
        ("run out.tosa test.npz -o test.npz".into(), "also an input"),
        ("run out.tosa data -o data/a.npz".into(), "also an input"),
        ("run out.tosa test.npz -o out.io.json".into(), "also an input"),
        ("compare model.pt2 out.tosa test.npz --html out.tosa".into(), "also an input"),
        ("lower add.tflite -t ethos-u55-128 -o add.tflite".into(), "also an input"),
    ] {
        let said = project.refusal(1, project.command(&line).env("PATH", rig::programs()));
        assert!(said.contains(reason), "{line}: {said}");
    }
    assert!(before == contents());
}

#[test]
fn builds_to_one_path_at_once_leave_files_that_match() {
    let project = Project::empty();
    project.copy_in("fixtures/rows/exp.pt2", "a.pt2");
    project.copy_in("fixtures/rows/neg.pt2", "b.pt2");
    for _ in 0..10 {
        let start = |model| {
            let mut lower = project.command(&format!("lower {model} -o out.tosa -t TOSA-1.0+INT+FP"));
            lower.stdout(Stdio::null()).spawn().unwrap()
        };
        let builds = ["a.pt2", "b.pt2", "a.pt2", "b.pt2"].map(start);
        assert!(builds.into_iter().all(|mut build| build.wait().unwrap().success()));
        project.run("inspect out.tosa");
    }
}

#[test]
fn a_failed_write_is_not_called_a_failed_read() {
    let project = Project::digits();
    project.run("lower model.pt2 -o out.tosa -t TOSA-1.0+FP");
    let said = project.refusal(1, project.command("run out.tosa test.npz -o y.npz").env("TMPDIR", "absent"));
    assert!(
        said.starts_with("error: cannot unpack test.npz: cannot write to the temporary folder absent"),
        "{said}"
    );
}
