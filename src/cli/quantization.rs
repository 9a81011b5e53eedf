//! The quantizer's flags, for `lower` and `check`.

use std::path::PathBuf;

use super::{one_of, terminal};
use crate::error::Result;
use crate::{Data, Effort, NarrowFloat, Options, Plan, Precision, Settings};

#[derive(clap::Args)]
#[group(id = "quantization")]
#[command(next_help_heading = "Quantization")]
pub(super) struct Args {
    /// Quantize a float model, to activations of this type
    #[arg(short, long, value_name = "TYPE", ignore_case = true)]
    #[arg(value_parser = one_of(&[("int8", Precision::Int8), ("int16", Precision::Int16)]))]
    quantize: Option<Precision>,
    /// Keep a float32 model in float, but store it in this type; --calibration then shows what would overflow
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    #[arg(value_parser = one_of(&[("float16", NarrowFloat::Float16), ("bfloat16", NarrowFloat::Bfloat16)]))]
    narrow: Option<NarrowFloat>,
    /// Typical inputs: a .npz or .npy, or a folder of those, of images or of .wav files
    #[arg(short, long, value_name = "DATA")]
    calibration: Option<PathBuf>,
    /// Narrower weights take less flash and fewer cycles: 4 to 8, or 16 [default: 8]
    #[arg(long, value_name = "BITS", hide_possible_values = true)]
    #[arg(value_parser = one_of(&[("4", 4u32), ("5", 5), ("6", 6), ("7", 7), ("8", 8), ("16", 16)]))]
    weight_bits: Option<u32>,
    /// How much time to spend on accuracy
    #[arg(long, value_name = "LEVEL", ignore_case = true, default_value = "normal")]
    #[arg(value_parser = one_of(&[("low", Effort::Low), ("normal", Effort::Normal), ("high", Effort::High)]))]
    effort: Effort,
    /// Rules for single layers: type of activation, weight bits, range
    #[arg(long, value_name = "FILE.toml")]
    settings: Option<PathBuf>,
    /// Raise the most harmful layers to int16 (then float, if the target has it) until the outputs reach this SQNR
    #[arg(long, value_name = "DB")]
    min_sqnr: Option<f64>,
    /// Quantize as a saved plan says, without calibration data
    #[arg(long, value_name = "PLAN.toml")]
    plan: Option<PathBuf>,
}

impl Args {
    /// The settings and the plan, if they are given.
    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.settings.iter().chain(&self.plan).cloned()
    }

    pub(super) fn apply(self, options: &mut Options) -> Result<()> {
        options.quantize = self.quantize;
        options.narrow = self.narrow;
        options.weight_bits = self.weight_bits;
        options.effort = self.effort;
        options.settings = self.settings.map(Settings::open).transpose()?;
        options.min_sqnr = self.min_sqnr;
        options.plan = self.plan.map(Plan::open).transpose()?;
        if self.calibration.is_some() {
            super::keep_freed_memory();
        }
        let data = self.calibration.map(Data::open).transpose()?;
        options.calibration = data.map(|data| terminal::with_progress(data, "calibrating"));
        Ok(())
    }
}
