//! The README's commands work as they are typed.

use std::fs;

use crate::support::{Project, arm, repository, succeed};

#[test]
fn every_tosaic_command_of_the_readme_succeeds() {
    let project = Project::empty();
    fs::create_dir_all(project.path("examples/digits")).unwrap();
    for name in ["model.pt2", "calibration.npz", "test.npz"].map(|name| format!("examples/digits/{name}")) {
        project.copy_in(&name, &name);
    }
    let readme =
        fs::read_to_string(repository("README.md")).unwrap().replace("\r\n", "\n").replace("\\\n", "");
    let commands = readme
        .lines()
        .filter_map(|line| line.strip_prefix("$ tosaic ").or(line.strip_prefix("cargo run --release -- ")));
    assert!(commands.clone().count() >= 3);
    for line in commands {
        succeed(project.command(line).env("PATH", arm::programs()));
    }
}
