//! Vela, in processes that stay for the next graph.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde::Deserialize;
use serde_json::json;
use simulator::{Accelerator, Family};

use crate::tools::programs;

/// Each ends when the test's process does, and closes its input.
static IDLE: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// What Vela makes of a graph.
pub struct Compiled {
    pub commands: Vec<u8>,
    pub constants: Vec<u8>,
    pub report: Report,
}

/// In Vela's own words. Its sizes and offsets are in bytes, and the memory used is in KiB.
#[derive(Deserialize)]
pub struct Report {
    pub scratch_size: usize,
    pub scratch_fast_size: usize,
    pub input_offset: Vec<usize>,
    pub output_offset: Vec<usize>,
    pub cycles_total: f64,
    pub sram_memory_used: f64,
    pub off_chip_flash_memory_used: f64,
    pub dram_memory_used: f64,
}

/// Compiles for the Corstone reference design that has this NPU. The error is what Vela says.
pub fn compile(graph: &tosa::Graph, accelerator: Accelerator) -> Result<Compiled, String> {
    let work = tempfile::tempdir().unwrap();
    let read = |name: &str| fs::read(work.path().join(name)).unwrap();
    fs::write(work.path().join("model.tosa"), graph.to_bytes().unwrap()).unwrap();

    let idle = IDLE.lock().unwrap().pop();
    let mut vela = idle.unwrap_or_else(start);
    writeln!(vela.stdin.as_mut().unwrap(), "{}", json!([work.path(), board(accelerator)])).unwrap();
    let Some(answer) = BufReader::new(vela.stdout.as_mut().unwrap()).lines().next() else {
        return Err(format!("{}: {}", vela.wait().unwrap(), String::from_utf8_lossy(&read("log"))));
    };
    IDLE.lock().unwrap().push(vela);

    let report = serde_json::from_str::<Result<Report, String>>(&answer.unwrap()).unwrap()?;
    Ok(Compiled { commands: read("commands"), constants: read("constants"), report })
}

fn board(accelerator: Accelerator) -> [String; 4] {
    let (system, memory) = match accelerator.family {
        Family::U55 => ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
        Family::U65 => ("Ethos_U65_High_End", "Dedicated_Sram_384KB"),
        Family::U85 => ("Ethos_U85_SYS_DRAM_Mid", "Shared_Sram"),
    };
    [
        "--config=Arm/vela.ini".to_owned(),
        format!("--accelerator-config={accelerator}"),
        format!("--system-config={system}"),
        format!("--memory-mode={memory}"),
    ]
}

fn start() -> Child {
    let mut python = Command::new(programs().join("python"));
    python.args(["-c", include_str!("compile_each.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    python.spawn().unwrap()
}
