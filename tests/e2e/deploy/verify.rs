//! Every build is run on the simulator. The stand-in for Vela here spoils what the real one writes.

use std::process::Command;

use expect_test::expect;
use serde_json::Value;

use super::tools::with_vela;
use super::{U55, line, lower, table};
use crate::support::{Project, arm, repository};

/// With a `vela` that replaces the bytes which `spoil` gives first by those which it gives second.
fn spoiling(spoil: impl FnOnce(&Project) -> [Vec<u8>; 2]) -> Project {
    let project = with_vela(r#"exec "$PYTHON" "$SCRIPT" "$@""#);
    let [old, new] = spoil(&project);
    project.write("old", old);
    project.write("new", new);
    project
}

fn command(project: &Project, output: &str, flags: &str) -> Command {
    let mut command = project.command(&line(output, U55[0], &format!("--vela ./vela {flags}")));
    command.env("PYTHON", arm::programs().join("python"));
    command.env("SCRIPT", repository("tests/e2e/deploy/spoiling_vela.py"));
    command
}

fn summary(command: &mut Command) -> (Value, String) {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    (serde_json::from_slice(&output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_summary_says_whether_the_file_was_verified() {
    let project = Project::digits();
    let verified = |output, flags: &str| {
        let summary = lower(&project, output, U55[0], &format!("--json {flags}"));
        serde_json::from_str::<Value>(&summary).unwrap()["verified"].as_bool()
    };
    assert_eq!(verified("model.c", ""), Some(true));
    assert_eq!(verified("model.tosa", ""), None);
    assert!(lower(&project, "model.pte", U55[0], "").contains("outputs verified"));
    assert!(lower(&project, "model.pte", U55[0], "--no-verify").ends_with("outputs not checked\n"));
}

#[test]
fn other_numbers_fail_the_build_name_the_layer_and_leave_no_file() {
    let project = spoiling(|project| {
        lower(project, "good.tosa", U55[0], "");
        let table = table(project, "good.tosa");
        [table.clone(), table.into_iter().rev().collect()]
    });
    let message = project.refusal(1, &mut command(&project, "model.tflite", ""));
    let lines = message.lines().map(|line| line.split(" differs in ").next().unwrap().to_owned() + "\n");
    expect![[r#"
        error: layer `block.depthwise.2` (aten.hardswish) is the first that Vela compiles to other numbers than the TOSA graph's
          at examples/digits/train.py:36: branch: Tensor = self.project(self.depthwise(self.expand(x)))
          limit: on the simulator, output `output`
          help: write the layer in another way or choose another target, and please report this; --no-verify writes the file as it is
    "#]].assert_eq(&lines.collect::<String>());

    let (summary, warnings) = summary(&mut command(&project, "model.tflite", "--no-verify"));
    assert_eq!((&summary["verified"], warnings.as_str()), (&false.into(), ""));
    assert!(project.path("model.tflite").exists());
}

#[test]
fn a_stream_that_no_npu_could_run_fails_the_build() {
    let project = spoiling(|_| [b"COP1".into(), b"junk".into()]);
    let message = project.refusal(1, &mut command(&project, "model.c", ""));
    expect![[r#"
        error: layer `stem.0` (aten.conv2d) is the first that Vela compiles to other numbers than the TOSA graph's
          at examples/digits/train.py:49: features = self.pool(self.block(self.stem(image)))
          limit: the simulator stops: it is not an Ethos-U command stream
          help: write the layer in another way or choose another target, and please report this; --no-verify writes the file as it is
    "#]].assert_eq(&message);
}

#[test]
fn what_the_simulator_does_not_know_is_a_warning() {
    let project = spoiling(|_| [b"COP1".into(), b"COP9".into()]);
    let (summary, warnings) = summary(&mut command(&project, "model.pte", ""));
    assert_eq!(summary["verified"], false);
    assert_eq!(warnings, format!("warning: {}\n", summary["warnings"][0]["message"].as_str().unwrap()));
    expect![[r#"
        warning: what Vela made could not be checked: the simulator does not know this format of the driver's payload
          help: compare its outputs on a board with those that `tosaic run` gives for the .tosa
    "#]].assert_eq(&warnings);
    assert!(project.path("model.pte").exists());
}
