//! The Python package's own tests, against the command that Cargo built.

use std::process::Command;

use crate::support::{arm, repository, succeed};

#[test]
fn the_python_api_passes_its_tests() {
    // The environment of Arm's tools has NumPy.
    let mut python = Command::new(arm::programs().join("python"));
    python
        .arg("-B")
        .args(["-m", "unittest", "discover", "--start-directory", "tests"])
        .current_dir(repository("python"));
    succeed(python.env("TOSAIC_EXECUTABLE", env!("CARGO_BIN_EXE_tosaic")));
}
