//! Arm's tools.
//!
//! They are installed from `tests/requirements.txt` into Cargo's target folder on first use. Set
//! `TOSAIC_ARM_TOOLS` to a Python virtual environment that already has them, to use that instead.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static ENVIRONMENT: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::var_os("TOSAIC_ARM_TOOLS").map_or_else(install, PathBuf::from));

/// The folder that holds `vela`, `model-converter` and their `python`.
pub fn programs() -> PathBuf {
    scripts_of(&ENVIRONMENT)
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}"));
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{stdout}{stderr}");
    stdout.into_owned()
}

fn install() -> PathBuf {
    // A test is `target/PROFILE/deps/NAME`, and Cargo names `target/tmp` only to integration tests.
    let home = std::env::current_exe().unwrap().ancestors().nth(3).unwrap().join("tmp/arm-tools");
    fs::create_dir_all(&home).unwrap();
    // Some test runners give each test a process of its own.
    let lock = File::create(home.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let wanted = Path::new(env!("CARGO_MANIFEST_DIR")).join("../requirements.txt");
    let installed = home.join("requirements.txt");
    if fs::read(&installed).ok() != Some(fs::read(&wanted).unwrap()) {
        let python = if cfg!(windows) { "python" } else { "python3" };
        succeed(Command::new(python).args(["-m", "venv", "--clear"]).arg(&home));
        succeed(Command::new(scripts_of(&home).join("pip")).args(["install", "--quiet", "-r"]).arg(&wanted));
        fs::copy(wanted, installed).unwrap();
    }
    home
}

fn scripts_of(environment: &Path) -> PathBuf {
    environment.join(if cfg!(windows) { "Scripts" } else { "bin" })
}
