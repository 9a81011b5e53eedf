//! The quantizer's flags, for `lower` and `check`.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::terminal;
use crate::error::Result;
use crate::{Data, Options, Precision};

#[derive(clap::Args)]
#[group(id = "quantization")]
#[command(next_help_heading = "Quantization")]
pub(super) struct Args {
    /// Quantize a float model, to activations of this type
    #[arg(short, long, value_name = "TYPE", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(["int8", "int16"]).try_map(|name| name.parse::<Precision>()))]
    quantize: Option<Precision>,
    /// Typical inputs: a .npz or .npy, or a folder of those or of PNG and JPEG images
    #[arg(short, long, value_name = "DATA")]
    calibration: Option<PathBuf>,
}

impl Args {
    pub(super) fn apply(self, options: &mut Options) -> Result<()> {
        options.quantize = self.quantize;
        let data = self.calibration.map(Data::open).transpose()?;
        options.calibration = data.map(|data| terminal::with_progress(data, "calibrating"));
        Ok(())
    }
}
