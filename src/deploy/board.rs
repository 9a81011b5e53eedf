//! The system that Vela compiles for, and the arguments that tell it so.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use ethos::{Accelerator, Family};
use itertools::Itertools;
use tempfile::TempDir;

use super::Deployment;
use crate::error::{Error, Result};
use crate::files;

pub(super) struct Board<'a> {
    pub(super) accelerator: Accelerator,
    pub(super) system: &'a str,
    pub(super) memory: &'a str,
    config: Config<'a>,
}

/// The `.ini` file that has the system and the memory mode.
enum Config<'a> {
    /// One that comes with Vela, such as `Arm/vela.ini`.
    Bundled(&'a Path),
    /// The folder that holds a plain copy of the user's.
    Copied(TempDir),
}

impl<'a> Board<'a> {
    /// The defaults are the systems of Arm's Corstone reference designs, with the weights outside SRAM.
    pub(super) fn new(accelerator: Accelerator, options: &'a Deployment) -> Result<Self> {
        let (system, memory) = match accelerator.family {
            Family::U55 => ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
            Family::U65 => ("Ethos_U65_High_End", "Dedicated_Sram_384KB"),
            Family::U85 => ("Ethos_U85_SYS_DRAM_Mid", "Shared_Sram"),
        };
        let config = match &options.vela_config {
            Some(path) if path.exists() => Config::copy(path)?,
            name => Config::Bundled(name.as_deref().unwrap_or("Arm/vela.ini".as_ref())),
        };
        Ok(Self {
            accelerator,
            system: options.system_config.as_deref().unwrap_or(system),
            memory: options.memory_mode.as_deref().unwrap_or(memory),
            config,
        })
    }

    pub(super) fn arguments(&self) -> [OsString; 5] {
        [
            "--config".into(),
            self.config.path().into(),
            format!("--accelerator-config={}", self.accelerator).into(),
            format!("--system-config={}", self.system).into(),
            format!("--memory-mode={}", self.memory).into(),
        ]
    }
}

impl Config<'_> {
    /// Vela cannot read a byte-order mark, or a comment that is not ASCII. The lines keep their numbers.
    fn copy(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).map_err(|cause| Error::reading(path, cause))?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{feff}').lines();
        let plain =
            lines.map(|line| if line.trim_start().starts_with(['#', ';']) { "" } else { line }).join("\n");
        let config = Self::Copied(files::scratch_folder()?);
        fs::write(config.path(), plain).map_err(|cause| Error::writing(&config.path(), cause))?;
        Ok(config)
    }

    fn path(&self) -> PathBuf {
        match self {
            Self::Bundled(name) => name.into(),
            Self::Copied(folder) => folder.path().join("board.ini"),
        }
    }
}
