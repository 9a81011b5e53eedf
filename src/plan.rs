//! The quantizer's two files: settings and plans.

use std::path::Path;
use std::str::FromStr;

use ethos::tiling::Tiles;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Rules for single layers: their type of activation, their weights' width, or their range. The text is TOML.
#[derive(Clone, Debug, Default)]
pub struct Settings(pub(crate) quant::Settings);

impl Settings {
    /// Reads a file of settings.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        read(path.as_ref()).map(Self)
    }
}

impl FromStr for Settings {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(Error::new)
    }
}

/// All that the quantizer decided for one model. With it, the model is lowered again without the data.
#[derive(Clone, Debug)]
pub struct Plan(pub(crate) quant::SavedPlan);

impl Plan {
    /// Reads what [`Plan::save`] wrote, edited or not.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        read(path.as_ref()).map(Self)
    }

    pub(crate) fn new(mut saved: quant::SavedPlan, fit: Option<&SramFit>) -> Self {
        saved.sram = fit.and_then(|fit| toml::Table::try_from(fit).ok());
        Self(saved)
    }

    pub(crate) fn sram_fit(&self) -> Result<Option<SramFit>> {
        let unreadable = |cause: toml::de::Error| {
            Error::new(format!("the plan's `sram` cannot be read: {}", cause.message()))
        };
        self.0.sram.clone().map(|table| table.try_into().map_err(unreadable)).transpose()
    }

    /// Writes the plan as TOML. On failure the file is not touched.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::files::write_all(&[(path.as_ref(), self.0.to_string().as_bytes())])
    }
}

/// How a model is made to take less SRAM than its fastest form does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SramFit {
    /// In bytes. Vela is told to keep within it.
    pub(crate) budget: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tiles: Vec<Tiles>,
}

fn read<T: FromStr<Err = String>>(path: &Path) -> Result<T> {
    let text = std::fs::read_to_string(path).map_err(|cause| Error::reading(path, cause))?;
    text.parse().map_err(|cause| Error::reading(path, cause))
}
