//! Stand-ins for Vela that are too old, refuse a layer, write nothing, or are interrupted.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use expect_test::expect;

use super::{U55, line};
use crate::support::Project;

pub fn with_vela(script: &str) -> Project {
    let project = Project::digits();
    project.write("vela", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.path("vela"), Permissions::from_mode(0o755)).unwrap();
    project
}

fn refusal_by(script: &str) -> String {
    with_vela(script).fail(1, &line("model.tflite", U55[0], "--vela ./vela"))
}

/// `shell` prepares the signals, and Vela is `script`. Gives the exit status, once all that Vela started has ended.
fn interrupted(shell: &str, script: &str) -> Option<i32> {
    let project = with_vela(&format!("[ \"$1\" = --version ] && echo 5.2.0 && exit; {script}"));
    let (before, mut lower) = (project.files(), Command::new("sh"));
    // Every process inherits descriptor 3, so the output ends only when they all have.
    let line = format!("{shell}; exec \"$0\" {} 3>&1", line("model.tflite", U55[0], "--vela ./vela"));
    lower.args(["-c", &line, env!("CARGO_BIN_EXE_tosaic")]).current_dir(project.path(""));
    let output = lower.env("TMPDIR", project.path("")).output().unwrap();
    assert_eq!((project.files(), output.stdout), (before, Vec::new()));
    output.status.code()
}

#[test]
fn an_interrupt_ends_vela_and_leaves_no_file_even_under_nohup() {
    let outlives = "(sleep 20; echo alive >&3) & kill -TERM $PPID; wait";
    for shell in ["true", "trap '' HUP INT"] {
        assert_eq!(interrupted(shell, outlives), Some(130));
    }
    assert_eq!(interrupted("trap '' HUP", "kill -HUP $PPID; exit 1"), Some(1));
}

#[test]
fn a_vela_that_writes_nothing_is_blamed() {
    expect![[r#"
        error: vela reported success, but wrote no `model_vela.tflite`; its last words were: 5.2.0
          help: check that the temporary folder has room, and that the program is that of the package ethos-u-vela
    "#]]
    .assert_eq(&refusal_by("echo 5.2.0"));
}

#[test]
fn an_old_vela_is_refused_with_the_command_that_upgrades_it() {
    expect![[r#"
        error: `./vela` is version 4.10.0, and 5.2.0 or later is needed
          help: run `pip install --upgrade "ethos-u-vela>=5.2.0"`, or give its path with --vela
    "#]]
    .assert_eq(&refusal_by("echo 4.10.0"));
}

#[test]
fn a_refusal_that_names_no_tensor_is_traced_to_its_layer() {
    let refuses_pooling = r#"
        [ "$1" = --version ] && echo 5.2.0 && exit
        grep -q max_pool2d "$1" || exit 0
        printf 'Traceback (most recent call last):\nRuntimeError: MaxPool could not run on NPU\n' >&2
        exit 1"#;
    expect![[r#"
        error: layer `pool` (aten.max_pool2d) is refused by vela
          at examples/digits/train.py:49: features = self.pool(self.block(self.stem(image)))
          limit: MaxPool could not run on NPU
          help: write the layer in another way or choose another target, and please report this
    "#]]
    .assert_eq(&refusal_by(refuses_pooling));
}
