//! The flags for the board and for Arm's tools.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

use super::terminal;
use crate::Deployment;
use crate::deploy::{Artifact, Estimate};
use crate::error::Result;

#[derive(clap::Args)]
#[command(next_help_heading = "Board and tools")]
#[group(id = "deployment")]
pub(super) struct Args {
    /// A System_Config of Vela's .ini file [default: by NPU]
    #[arg(long, value_name = "NAME")]
    system_config: Option<String>,
    /// A Memory_Mode of Vela's .ini file [default: by NPU]
    #[arg(long, value_name = "NAME")]
    memory_mode: Option<String>,
    /// The .ini file that describes your board [default: Vela's own]
    #[arg(long, value_name = "FILE")]
    vela_config: Option<PathBuf>,
    /// Fail unless the model fits this much SRAM: bytes, or as in 512KiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_sram: Option<u64>,
    /// Fail unless the model fits this much flash: bytes, or as in 2MiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_flash: Option<u64>,
    /// Fail unless Vela estimates at most this many cycles: a number, or as in 2.5M
    #[arg(long, value_name = "COUNT", value_parser = count)]
    max_cycles: Option<u64>,
    /// Print Vela's estimate of each layer's cycles and SRAM
    #[arg(long)]
    layer_cycles: bool,
    /// Give a .pte the quantized ports of the TOSA graph, instead of float ones
    #[arg(long)]
    integer_ports: bool,
    /// Let a .pte keep the model's state inside, instead of taking and giving it
    #[arg(long)]
    keep_state: bool,
    /// Do not run what Vela makes on the simulator, to compare it with the TOSA graph
    #[arg(long)]
    no_verify: bool,
    /// Vela's program [default: from PATH]
    #[arg(long, value_name = "PATH")]
    vela: Option<PathBuf>,
    /// The VGF converter's program [default: from PATH]
    #[arg(long, value_name = "PATH")]
    model_converter: Option<PathBuf>,
}

impl Args {
    pub(super) fn options(&self) -> Deployment {
        Deployment {
            vela: self.vela.clone(),
            model_converter: self.model_converter.clone(),
            vela_config: self.vela_config.clone(),
            system_config: self.system_config.clone(),
            memory_mode: self.memory_mode.clone(),
            max_sram: self.max_sram,
            max_flash: self.max_flash,
            max_cycles: self.max_cycles,
            estimate: self.layer_cycles,
            integer_ports: self.integer_ports,
            keep_state: self.keep_state,
            no_verify: self.no_verify,
        }
    }

    pub(super) fn print(&self, estimate: &Estimate) -> Result<()> {
        let layers = if self.layer_cycles { estimate.layer_table() } else { String::new() };
        terminal::print(format_args!("{layers}{estimate}"))
    }
}

/// Takes a name whose extension tells what to write.
pub(super) fn output_parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| Artifact::of(&path).map(|_| path))
}

/// Data sheets and linker scripts write `K` and `KB` for 1024 bytes, so no unit here is decimal.
fn size(text: &str) -> Result<u64, parse_size::Error> {
    parse_size::Config::new().with_binary().parse_size(text)
}

/// Takes the summary's own `1,250,000` too. Any other comma could be a decimal one.
fn count(text: &str) -> Result<u64, parse_size::Error> {
    let is_grouped = text.split(',').skip(1).all(|group| group.len() == 3 && group.parse::<u16>().is_ok());
    parse_size::Config::new().with_decimal().parse_size(if is_grouped {
        text.replace(',', "")
    } else {
        text.to_owned()
    })
}

#[test]
fn cycles_are_counted_in_thousands_and_millions() {
    for text in ["2500000", "2,500,000", "2_500_000", "2.5M", "2500k", "2.5e6"] {
        assert_eq!(count(text), Ok(2_500_000), "{text}");
    }
    assert!(count("2,5M").is_err() && count("2,5").is_err() && count("5ms").is_err());
}

#[test]
fn sizes_are_read_as_data_sheets_write_them() {
    for text in ["524288", "512KiB", "512 kB", "512K", "0.5MiB"] {
        assert_eq!(size(text), Ok(512 * 1024), "{text}");
    }
    assert!(size("lots").is_err() && size("-1").is_err());
}
