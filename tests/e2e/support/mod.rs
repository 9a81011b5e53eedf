//! Running the built `tosaic` as a user would, in a folder of its own.

pub mod arm;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use graph::{Tensor, npz};
use itertools::Itertools;
pub use rig::succeed;
use serde_json::Value;
use tempfile::TempDir;

/// A file of this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The signal-to-noise ratio of `got`, in dB.
pub fn sqnr(got: &Tensor, expected: &Tensor) -> f64 {
    assert_eq!(got.shape(), expected.shape());
    let noise: f64 = got.values().zip(expected.values()).map(|(a, b)| (a - b).powi(2)).sum();
    10.0 * (expected.values().map(|x| x * x).sum::<f64>() / noise).log10()
}

/// A temporary working folder. Commands are given as one line, which is split at spaces.
pub struct Project(TempDir);

impl Project {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the example's `model.pt2`, `calibration.npz` and `test.npz`.
    pub fn digits() -> Self {
        let project = Self::empty();
        for name in ["model.pt2", "calibration.npz", "test.npz"] {
            project.copy_in(&format!("examples/digits/{name}"), name);
        }
        project
    }

    /// Copies a file of the repository.
    pub fn copy_in(&self, from: &str, name: &str) {
        fs::copy(repository(from), self.path(name)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The names of the folder's files, sorted.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).sorted().collect()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.read(name)).unwrap()
    }

    pub fn save_arrays(&self, name: &str, arrays: &[(&str, &Tensor)]) {
        npz::write(File::create(self.path(name)).unwrap(), arrays.iter().copied()).unwrap();
    }

    pub fn arrays(&self, name: &str) -> Vec<Tensor> {
        npz::read(self.path(name)).unwrap().into_iter().map(|(_, tensor)| tensor).collect()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tosaic"));
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        succeed(&mut self.command(line))
    }

    /// The message of a command that must end with `status` and leave no new file.
    #[track_caller]
    pub fn fail(&self, status: i32, line: &str) -> String {
        self.refusal(status, &mut self.command(line))
    }

    /// Like [`Project::fail`], for a command that needs more than its line.
    #[track_caller]
    pub fn refusal(&self, status: i32, command: &mut Command) -> String {
        let before = self.files();
        let output = command.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{command:?} said: {message}");
        assert_eq!(self.files(), before);
        message
    }
}
