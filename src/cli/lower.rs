//! `tosaic lower`

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::{deployment, model, one_of, quantization, terminal, trace};
use crate::deploy::Artifact;
use crate::error::{Error, Result};
use crate::{Data, Interface, Objective, Options, Target, files};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A .pt2 of torch.export.save, an .onnx or a .tflite
    #[arg(value_name = "MODEL")]
    model: PathBuf,
    /// The file to write: .tosa, .tflite, .pte, .vgf or .c. OUT.io.json, which describes its ports, goes beside it
    #[arg(short, long, value_name = "OUT", value_parser = deployment::output_parser())]
    output: PathBuf,
    /// TOSA-1.0+FP, TOSA-1.0+INT, TOSA-1.0+INT+FP (each with extensions, as in +int16), an NPU such as
    /// ethos-u55-128, or vgf (also as in vgf+bf16)
    #[arg(short, long)]
    target: Target,
    /// Print the summary as JSON
    #[arg(long)]
    pub(super) json: bool,
    #[command(flatten)]
    ports: model::Args,
    #[command(flatten)]
    quantization: quantization::Args,
    /// Write all that the quantizer decided, to read, edit and give to --plan
    #[arg(long, value_name = "PLAN.toml", help_heading = "Quantization")]
    save_plan: Option<PathBuf>,
    /// Search for the most accurate model within the budgets, or for the one that keeps --min-sqnr with the fewest
    /// cycles or the least flash
    #[arg(long, value_name = "GOAL", ignore_case = true, help_heading = "Quantization")]
    #[arg(value_parser = one_of(&[("accuracy", Objective::Accuracy), ("cycles", Objective::Cycles), ("flash", Objective::Flash)]))]
    optimize: Option<Objective>,
    #[command(flatten)]
    deployment: deployment::Args,
    #[command(flatten)]
    trace: trace::Args,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let mut deployment = self.deployment.options();
        deployment.check(&self.output, self.target)?;
        // The summary of a search says what its model costs, whatever file is written.
        deployment.estimate |= self.optimize.is_some();
        let trace = self.trace.trace()?;
        let mut options = Options { trace: trace.clone(), ..Options::new(self.target) };
        (options.optimize, options.board) = (self.optimize, deployment.clone());
        self.ports.apply(&mut options)?;
        let mut inputs = self.quantization.files().chain([self.model.clone()]).collect_vec();
        self.quantization.apply(&mut options)?;
        inputs.extend(options.calibration.iter().flat_map(Data::files).chain(deployment.vela_config.clone()));
        let header =
            matches!(Artifact::of(&self.output)?, Artifact::C).then(|| self.output.with_extension("h"));
        let others = [header, Interface::path_beside(&self.output), self.save_plan.clone()];
        let check =
            |parts: &[PathBuf]| files::check_outputs(parts.iter().chain(others.iter().flatten()), &inputs);
        check(std::slice::from_ref(&self.output))?;
        let program = crate::lower(&self.model, &options)?;
        // Only now is it known how many parts there are.
        check(&program.files(&self.output))?;
        // The data holds the progress bar, which must go before anything is printed.
        drop(options);
        terminal::report("note", &program.interface.notes);
        terminal::warn(program.warnings());
        let unquantized = || Error::new("--save-plan was given, but nothing was quantized");
        let plan = self.save_plan.as_ref().map(|_| program.plan().ok_or_else(unquantized)).transpose()?;
        let estimate = program.deploy_traced(&self.output, &deployment, &trace)?;
        let late_warnings = estimate.as_ref().map_or(&[][..], |estimate| &estimate.warnings);
        terminal::warn(late_warnings);
        if let Some((plan, path)) = plan.zip(self.save_plan.as_ref()) {
            plan.save(path)?;
        }

        let (summary, interface) = (program.code.summary(), Interface::path_beside(&self.output));
        let operators: usize = summary.operators.values().sum();
        if self.json {
            return terminal::print_json(&json!({
                "output": self.output.to_string_lossy(),
                "interface": interface.as_deref().map(Path::to_string_lossy),
                "target": self.target.to_string(),
                "operators": operators,
                "weight_bytes": summary.weight_bytes,
                "macs": summary.macs,
                "cpu_layers": program.interface.cpu_layers,
                "accuracy": program.accuracy.as_ref().map(|(samples, outputs)| json!({"samples": samples, "outputs": outputs})),
                "estimate": estimate,
                "verified": estimate.as_ref().map(|estimate| estimate.verified),
                "notes": program.interface.notes,
                "warnings": ([program.warnings(), late_warnings].concat()),
            }));
        }
        terminal::print(format!(
            "wrote {} for {}\n{}  {operators} operators, {} bytes of weights, {} multiply-accumulates\n",
            program.files(&self.output).iter().chain(&interface).map(|path| path.display()).format(" and "),
            self.target,
            program.interface.to_string().lines().format_with("", |line, f| f(&format_args!("  {line}\n"))),
            summary.weight_bytes,
            summary.macs,
        ))?;
        match &program.accuracy {
            Some((samples, outputs)) => terminal::print(format!(
                "accuracy against float, on {samples} of the calibration samples:\n  {}\n",
                outputs.iter().format("\n  ")
            ))?,
            None if program.quantized.is_some() => {
                terminal::print(
                    "accuracy was not measured, for lack of data; `tosaic compare` measures it\n".to_owned(),
                )?;
            }
            None => {}
        }
        estimate.map_or(Ok(()), |estimate| self.deployment.print(&estimate))
    }
}
