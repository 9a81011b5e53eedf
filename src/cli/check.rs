//! `tosaic check`

use std::path::PathBuf;

use serde_json::json;

use super::terminal;
use crate::error::{Error, Result};
use crate::{Program, Target};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .pt2 or a .tosa
    file: PathBuf,
    /// The target to check for [default: both profiles, with int16, int4 and doubleround]
    #[arg(short, long)]
    target: Option<Target>,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let verdict = self.check_tosa();
        if self.json {
            let errors = verdict.as_ref().err().map(Error::diagnostics).unwrap_or_default();
            terminal::print_json(
                &json!({"ok": verdict.is_ok(), "least_target": verdict.as_ref().ok(), "errors": errors}),
            )?;
        } else if let Ok(least) = &verdict {
            terminal::print(format!("{} is valid; it needs {least}\n", self.file.display()))?;
        }
        verdict.map(drop)
    }

    fn check_tosa(&self) -> Result<String> {
        let Program { graph, .. } = Program::open_raw(&self.file)?;
        let violations = graph.violations(self.target.map_or(tosa::Target::FULL, |target| target.0.tosa()));
        if !violations.is_empty() {
            return Err(Error::several(violations));
        }
        Ok(graph.least_target().map_err(Error::new)?.to_string())
    }
}
