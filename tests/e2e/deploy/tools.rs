//! Stand-ins for Vela that are too old, refuse a layer, or are interrupted.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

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

#[test]
fn an_interrupt_leaves_no_file_and_no_temporary_folder() {
    let project = with_vela(r#"[ "$1" = --version ] && echo 5.2.0 && exit; kill -TERM $PPID; sleep 5"#);
    let mut lower = project.command(&line("model.tflite", U55[0], "--vela ./vela"));
    project.refusal(130, lower.env("TMPDIR", project.path("")));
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
