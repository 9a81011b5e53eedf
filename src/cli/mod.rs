//! The command line. Each command has a file, with its `Args` and their `run`.

mod check;
mod compare;
mod deployment;
mod inspect;
mod interrupt;
mod lower;
mod lut;
mod model;
mod ops;
mod quantization;
mod run;
mod terminal;
mod trace;

use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{CommandFactory, Parser};

use crate::error::Result;

/// Compiles PyTorch, ONNX and TFLite models to Arm TOSA 1.0, for Ethos-U NPUs and VGF.
#[derive(Parser)]
#[command(
    name = "tosaic",
    version,
    after_help = "Exit status: 0 done, 1 the input was refused, 2 wrong usage."
)]
enum Command {
    /// Compile a .pt2, an .onnx or a .tflite model
    Lower(Box<lower::Args>),
    /// Tell whether a model can be lowered, or whether a .tosa is valid
    Check(Box<check::Args>),
    /// Run a .tosa, or an Ethos-U .tflite or .pte, on one sample or on a data set
    Run(run::Args),
    /// Measure a lowered model against float, layer by layer
    Compare(compare::Args),
    /// Show the ports and the size of a .tosa, or of an Ethos-U .tflite or .pte
    Inspect(inspect::Args),
    /// Print a function's lookup table and its error
    Lut(lut::Args),
    /// List the operators that each profile takes
    Ops(ops::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn prints_json(&self) -> bool {
        match self {
            Self::Lower(args) => args.json,
            Self::Check(args) => args.json,
            Self::Run(args) => args.json,
            Self::Compare(args) => args.json,
            Self::Inspect(args) => args.json,
            Self::Lut(_) | Self::Ops(_) | Self::Completions { .. } => false,
        }
    }

    fn run(self) -> Result<()> {
        match self {
            Self::Lower(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Compare(args) => args.run(),
            Self::Inspect(args) => args.run(),
            Self::Lut(args) => args.run(),
            Self::Ops(args) => args.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "tosaic", &mut script);
                terminal::print(String::from_utf8_lossy(&script))
            }
        }
    }
}

/// A flag's value from a few words. The library's enums derive nothing of clap's, which would become public.
fn one_of<T: Copy + Send + Sync>(choices: &'static [(&str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|&(word, _)| word)).map(|given| {
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&given));
        chosen.expect("clap lets only these words through").1
    })
}

/// For commands that run samples. glibc hands freed buffers back to the system, and every layer then faults its pages
/// in again, unless a larger buffer than those has been freed before. This one is never touched.
fn keep_freed_memory() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(30 << 20)));
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let command = Command::parse();
    interrupt::handle();
    // This thread then takes a share of parallel work, and need not sleep meanwhile. No pool exists before it.
    _ = rayon::ThreadPoolBuilder::new().use_current_thread().build_global();
    let prints_json = command.prints_json();
    match command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            if prints_json {
                // The error that follows is the one that matters.
                _ = terminal::print_json(&serde_json::json!({"ok": false, "errors": error.diagnostics()}));
            }
            terminal::report("error", error.diagnostics());
            ExitCode::FAILURE
        }
    }
}

#[test]
fn the_arguments_are_declared_consistently() {
    Command::command().debug_assert();
}
