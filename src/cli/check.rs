//! `tosaic check`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{model, quantization, terminal, trace};
use crate::error::{Diagnostic, Error, ErrorKind, Result};
use crate::open::read_graph;
use crate::{Options, Target, files};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .pt2, an .onnx, a .tflite or a .tosa
    file: PathBuf,
    /// The target to check for [default: both profiles, with int16, int4 and doubleround; for a .tosa also bf16,
    /// fp8e4m3, fp8e5m2, fft, variable and controlflow]
    #[arg(short, long)]
    target: Option<Target>,
    /// Print the verdict as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    ports: model::Args,
    #[command(flatten)]
    quantization: quantization::Args,
    #[command(flatten)]
    trace: trace::Args,
}

/// What is known of a file that passes.
enum Verdict {
    Lowers { warnings: Vec<Diagnostic> },
    Valid { least: tosa::Target },
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let is_tosa = is_tosa(&self.file);
        let default = if is_tosa { tosa::Target::EXTENDED } else { tosa::Target::FULL };
        let target = self.target.unwrap_or(Target(lower::Target::Tosa(default)));
        let verdict = if is_tosa {
            validate(&self.file, target)?
        } else {
            let mut options = Options { trace: self.trace.trace()?, ..Options::new(target) };
            self.ports.apply(&mut options)?;
            self.quantization.apply(&mut options)?;
            Verdict::Lowers { warnings: crate::check(&self.file, &options)? }
        };
        let file = self.file.display();
        match (&verdict, self.json) {
            (Verdict::Lowers { warnings }, false) => {
                terminal::warn(warnings);
                terminal::print(format!("{file} can be lowered for {target}\n"))
            }
            (Verdict::Lowers { warnings }, true) => {
                terminal::print_json(&json!({"ok": true, "warnings": warnings}))
            }
            (Verdict::Valid { least }, false) => {
                terminal::print(format!("{file} is valid; it needs {least}\n"))
            }
            (Verdict::Valid { least }, true) => {
                terminal::print_json(&json!({"ok": true, "least_target": least.to_string()}))
            }
        }
    }
}

/// By the flatbuffer's identifier, or by the name of a file that is too damaged to have one.
fn is_tosa(path: &Path) -> bool {
    let mut start = [0; 8];
    let has_identifier =
        File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start.ends_with(b"TOSA");
    has_identifier || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tosa"))
}

fn validate(path: &Path, target: Target) -> Result<Verdict> {
    let graph = read_graph(path, &files::contents(path).map_err(|cause| Error::reading(path, cause))?)?;
    let violations = graph.violations(target.0.tosa());
    if !violations.is_empty() {
        return Err(Error::several(ErrorKind::BadInput, violations));
    }
    let misfits = target.0.accelerator().map(|npu| ethos::misfits(&graph, npu)).unwrap_or_default();
    if !misfits.is_empty() {
        return Err(Error::several(ErrorKind::Unsupported, misfits));
    }
    Ok(Verdict::Valid { least: graph.least_target().map_err(Error::new)? })
}
