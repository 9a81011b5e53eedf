//! `tosaic compare`

use std::path::PathBuf;

use super::terminal;
use crate::error::Result;
use crate::{Data, Program, files};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The model that was lowered
    #[arg(value_name = "MODEL")]
    model: PathBuf,
    /// What `tosaic lower` made of it: a .tosa, or an Ethos-U .tflite or .pte, with its .io.json beside it
    #[arg(value_name = "OUT")]
    lowered: PathBuf,
    /// Inputs, in any form that --calibration takes; best if they are others than those
    data: PathBuf,
    /// How many layers to print
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    top: u16,
    /// Print every figure as JSON
    #[arg(long, conflicts_with = "top")]
    pub(super) json: bool,
    /// Also write a page with charts, histograms and tables' curves
    #[arg(long, value_name = "PAGE.html")]
    html: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        super::keep_freed_memory();
        let (program, data) = (Program::open(&self.lowered)?, Data::open(&self.data)?);
        let models = [self.model.clone(), self.lowered.with_extension("tosa")];
        files::check_outputs(&self.html, program.sources(&self.lowered).chain(models).chain(data.files()))?;
        let comparison = crate::compare(&self.model, &program, &terminal::with_progress(data, "comparing"))?;
        terminal::report("note", &comparison.notes);
        if let Some(page) = &self.html {
            let title = self.lowered.file_name().unwrap_or_default().to_string_lossy();
            files::write_all(&[(page, comparison.to_html(&title).as_bytes())])?;
        }
        match self.json {
            true => terminal::print_json(&comparison),
            false => terminal::print(format!("{comparison:.0$}", self.top.into())),
        }
    }
}
