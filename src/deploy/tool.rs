//! Finding and running Arm's programs.

use std::collections::BTreeMap;
use std::env::consts::EXE_EXTENSION;
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, PoisonError};

use itertools::Itertools;
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::{children, files};

type Version = [u32; 3];

/// The programs that have told their version. Starting Vela takes as long as compiling a small model does.
static ACCEPTED: Mutex<BTreeMap<PathBuf, Version>> = Mutex::new(BTreeMap::new());

/// A program that tosaic calls.
#[derive(Clone, Copy)]
pub(super) struct Tool {
    /// What it is called on `PATH`, and by the flag that gives its path.
    program: &'static str,
    package: &'static str,
    /// The oldest release that tosaic is tested with.
    oldest: Version,
}

/// A tool that is there, and recent enough.
pub(super) struct Installed {
    tool: Tool,
    path: PathBuf,
    version: Version,
}

/// What a tool made of a graph, or the line in which it refused.
pub(super) type Verdict<T> = Result<T, String>;

impl Tool {
    pub(super) const VELA: Self = Self { program: "vela", package: "ethos-u-vela", oldest: [5, 2, 0] };
    pub(super) const CONVERTER: Self =
        Self { program: "model-converter", package: "ai-ml-sdk-model-converter", oldest: [0, 11, 0] };

    pub(super) fn find(self, given: Option<&Path>) -> Result<Installed> {
        // pip puts the tools beside tosaic, in a folder that need not be on `PATH`.
        let beside = std::env::current_exe()
            .ok()
            .map(|tosaic| tosaic.with_file_name(self.program).with_extension(EXE_EXTENSION));
        let beside = beside.filter(|path| path.is_file());
        let path = given.or(beside.as_deref()).unwrap_or(self.program.as_ref());
        let oldest = self.oldest.iter().join(".");
        let refuse = |problem: String| {
            Error::tool(format!("`{}` {problem}", path.display())).help(format!(
                "run `pip install --upgrade \"{}>={oldest}\"`, or give its path with --{}",
                self.package, self.program
            ))
        };
        let ask = || {
            let output = children::output(Command::new(path).arg("--version"));
            let output = output.map_err(|cause| match cause.kind() {
                ErrorKind::NotFound => refuse("is needed for this file, and was not found".into()),
                _ => refuse(format!("does not start: {cause}")),
            })?;
            first_version(&String::from_utf8_lossy(&output.stdout))
                .ok_or_else(|| refuse(format!("does not tell its version: {}", last_words(&output))))
        };
        let mut accepted = ACCEPTED.lock().unwrap_or_else(PoisonError::into_inner);
        let version = accepted.get(path).copied().map_or_else(ask, Ok)?;
        if version < self.oldest {
            return Err(refuse(format!(
                "is version {}, and {oldest} or later is needed",
                version.iter().format(".")
            )));
        }
        accepted.insert(path.to_owned(), version);
        Ok(Installed { tool: self, path: path.to_owned(), version })
    }
}

impl Installed {
    pub(super) fn name(&self) -> &'static str {
        self.tool.program
    }

    pub(super) fn version(&self) -> String {
        self.version.iter().join(".")
    }

    /// Runs the tool on `graph`, and gives the folder that it wrote to. `arguments` gets the graph's
    /// file, `model.tosa`, and that folder.
    pub(super) fn run(
        &self,
        graph: &tosa::Graph,
        arguments: impl FnOnce(&Path, &Path) -> Vec<OsString>,
    ) -> Result<Verdict<Work>> {
        let folder = files::scratch_folder()?;
        let input = folder.path().join("model.tosa");
        fs::write(&input, super::flatbuffer(graph)?).map_err(|cause| Error::writing(&input, cause))?;
        let output = children::output(Command::new(&self.path).args(arguments(&input, folder.path())));
        let output = output
            .map_err(|cause| Error::tool(format!("`{}` does not start: {cause}", self.path.display())))?;
        let said = last_words(&output);
        Ok(if output.status.success() { Ok(Work { folder, tool: self.tool, said }) } else { Err(said) })
    }

    pub(super) fn convert_to_vgf(&self, graph: &tosa::Graph) -> Result<Verdict<Vec<u8>>> {
        const OUTPUT: &str = "model.vgf";
        let arguments = |input: &Path, folder: &Path| {
            vec!["-i".into(), input.into(), "-o".into(), folder.join(OUTPUT).into()]
        };
        match self.run(graph, arguments)? {
            Ok(work) => work.read(OUTPUT).map(Ok),
            Err(said) => Ok(Err(said)),
        }
    }
}

/// The files that a tool wrote. They go when this is dropped.
pub(super) struct Work {
    folder: TempDir,
    tool: Tool,
    said: String,
}

impl Work {
    pub(super) fn read(&self, name: &str) -> Result<Vec<u8>> {
        let (path, Tool { program, package, .. }) = (self.folder.path().join(name), self.tool);
        match fs::read(&path) {
            Ok(bytes) if !bytes.is_empty() => Ok(bytes),
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::reading(&path, cause)),
            _ => Err(Error::tool(format!("{program} reported success, but wrote no `{name}`; its last words were: {}", self.said))
                .help(format!(
                    "check that the temporary folder has room, and that the program is that of the package {package}"
                ))),
        }
    }
}

fn first_version(text: &str) -> Option<Version> {
    let mut words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    words.find_map(|word| word.split('.').map_while(|number| number.parse().ok()).next_array())
}

/// The reason in a failure's output: Python ends its traceback with it, and MLIR marks it `error:`.
fn last_words(output: &Output) -> String {
    let text = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).join("\n");
    let marked = text.lines().find_map(|line| Some(line.split_once("error: ")?.1));
    let last = || text.lines().map(str::trim).rfind(|line| !line.is_empty());
    let Some(line) = marked.or_else(last) else { return output.status.to_string() };
    // An exception's name is noise before a sentence, but a lone word needs it, as in `KeyError: 'SRAM'`.
    let sentence = line.rsplit("Error: ").next().filter(|reason| reason.contains(' '));
    sentence.map_or(line, |sentence| sentence.trim_end_matches(['\'', '"'])).to_owned()
}

#[test]
fn a_version_is_found_among_other_text() {
    assert_eq!(first_version("5.2.0\n"), Some([5, 2, 0]));
    assert_eq!(first_version("5.10.1.dev3+g1"), Some([5, 10, 1]));
    assert_eq!(first_version(r#"{"v2": 1.0, "version": "0.11.0", "LLVM": "24.0.0"}"#), Some([0, 11, 0]));
    assert_eq!(first_version("usage: x"), None);
}
