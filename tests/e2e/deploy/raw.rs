//! Vela's raw output, read by NumPy. tosaic never asks for this form, so it is an independent witness.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;

use crate::support::{arm, succeed};

#[derive(Deserialize)]
pub struct Raw {
    pub cmd_data: Vec<u8>,
    pub weight_data: Vec<u8>,
    pub scratch_size: usize,
    pub scratch_fast_size: usize,
    pub input_shape: Vec<Vec<usize>>,
    pub output_shape: Vec<Vec<usize>>,
    pub input_offset: Vec<usize>,
    pub output_offset: Vec<usize>,
    /// The fields of Vela's summary that the tests compare.
    #[serde(skip)]
    pub cycles: f64,
    #[serde(skip)]
    pub sram_kib: f64,
}

const TO_JSON: &str = "
import json, sys, numpy
arrays = numpy.load(sys.argv[1])
listed = lambda array: list(array.tobytes()) if array.dtype.kind == 'S' else array.tolist()
print(json.dumps({name: listed(arrays[name]) for name in arrays if 'quantization' not in name}))
";

pub fn compile(model: &Path, [accelerator, system, memory]: [&str; 3]) -> Raw {
    let work = tempfile::tempdir().unwrap();
    let mut vela = Command::new(arm::programs().join("vela"));
    vela.arg(model).args(["--output-format=raw", "--config=Arm/vela.ini", "--output-dir"]).arg(work.path());
    succeed(vela.args([
        "--accelerator-config",
        accelerator,
        "--system-config",
        system,
        "--memory-mode",
        memory,
    ]));
    let mut python = Command::new(arm::programs().join("python"));
    let arrays = succeed(python.args(["-c", TO_JSON]).arg(work.path().join("model_vela.npz")));
    let summary = fs::read(work.path().join(format!("model_summary_{system}.csv"))).unwrap();
    let summary: Summary = csv::Reader::from_reader(&summary[..]).deserialize().next().unwrap().unwrap();
    Raw {
        cycles: summary.cycles_total,
        sram_kib: summary.sram_memory_used,
        ..serde_json::from_str(&arrays).unwrap()
    }
}

#[derive(Deserialize)]
struct Summary {
    cycles_total: f64,
    sram_memory_used: f64,
}
