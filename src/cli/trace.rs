//! The flags for watching the compiler work.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use graph::{Stage, Trace};

use super::terminal;
use crate::error::{Error, Result};
use crate::files;

#[derive(clap::Args)]
#[group(id = "trace")]
#[command(next_help_heading = "Watching the compiler")]
pub(super) struct Args {
    /// Print the time of each pass
    #[arg(long)]
    timings: bool,
    /// Write the IR after each pass to this folder
    #[arg(long, value_name = "DIR")]
    dump_ir: Option<PathBuf>,
}

impl Args {
    pub(super) fn trace(self) -> Result<Trace> {
        if let Some(folder) = &self.dump_ir {
            std::fs::create_dir_all(folder).map_err(|cause| Error::writing(folder, cause))?;
        }
        let dumped = AtomicUsize::new(0);
        Ok(Trace::new(move |Stage { name, time, ir }| {
            if self.timings {
                terminal::report("time", [format!("{:9.1} ms  {name}", 1e3 * time.as_secs_f64())]);
            }
            if let Some((folder, ir)) = self.dump_ir.as_ref().zip(ir) {
                let path = folder.join(format!("{:02}-{name}.txt", dumped.fetch_add(1, Ordering::Relaxed)));
                terminal::report("warning", files::write_all(&[(&path, ir.to_string().as_bytes())]).err());
            }
        })
        .with_progress(|news| terminal::report("search", [news])))
    }
}
