//! The way from an exported model to a TOSA program.

mod front;
mod refusal;

use std::path::Path;

use graph::{Graph, Interpreter, Op};
use import::Format;
use itertools::Itertools;
use quant::{Quantized, Quantizer, Restructuring};
use tosa::Feature;

pub(crate) use self::front::Core;
use self::refusal::{blocking_layers, refusal};
use crate::deploy::Estimator;
use crate::error::{Diagnostic, Result};
use crate::judge::Judge;
use crate::quantization::{Calibration, Lead};
use crate::split::Split;
use crate::spot::Spot;
use crate::{Layout, Options, Precision, Program, assembly, quantization, size};

/// Compiles a `.pt2` of `torch.export.save`, an `.onnx` or a `.tflite`. A refusal names every layer at fault.
pub fn lower(model: impl AsRef<Path>, options: &Options) -> Result<Program> {
    let model = model.as_ref();
    let options = &suited(model, options);
    let mut program = compile(model, options, Run::Real)?;
    if is_channels_last(model) {
        program.interface.mark_channels_last();
    }
    Ok(program)
}

/// A dry run of [`lower`] that needs no calibration data, and gives the notes and warnings. On a target without
/// floats, a float model is checked as if it were quantized to int8.
pub fn check(model: impl AsRef<Path>, options: &Options) -> Result<Vec<Diagnostic>> {
    let model = model.as_ref();
    let assumed = (!options.target.0.has(Feature::Fp)).then_some(Precision::Int8);
    let options = &Options { quantize: options.quantize.or(assumed), ..suited(model, options) };
    let Program { interface, warnings, .. } = compile(model, options, Run::Dry)?;
    let on_cpu = interface
        .cpu_layers
        .iter()
        .map(|it| format!("layer `{}` ({}) runs on the CPU, as {}", it.layer, it.operator, it.reason));
    Ok(interface.notes.iter().cloned().chain(on_cpu).map(Diagnostic::new).chain(warnings).collect())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Run {
    Real,
    /// With made-up ranges.
    Dry,
    /// A dry run that tries a piece of advice, and so needs none of its own.
    Trial,
}

fn compile(model: &Path, options: &Options, run: Run) -> Result<Program> {
    let estimator =
        options.optimize.filter(|_| run == Run::Real).map(|_| Estimator::new(options)).transpose()?;
    let Core { mut graph, head, mut example, is_integer, mut notes, bugs } = Core::build(model, options)?;
    if is_integer && options.plan.is_none() || options.narrow.is_some() || options.calibration.is_some() {
        size::check_runnable(&graph)?;
    }
    let has = |is_kind: fn(&Op) -> bool| graph.nodes().any(|(_, node)| is_kind(&node.op));
    let is_imported = !has(|op| matches!(op, Op::Opaque(..)));
    let mut split = options.trace.stage("place", || Split::choose(&graph, is_integer, options))?;
    // Calibration cannot run past a layer that was not imported, and the dry run also finds all the others.
    if !is_imported || split.is_none() && has(|op| matches!(op, Op::Routine(_))) {
        let refusals = blocking_layers(&graph, split.as_ref(), is_integer, options)?;
        if !refusals.is_empty() {
            return Err(refusal(model, refusals, options, run));
        }
    }

    let mut restructuring = Restructuring::default();
    if is_integer && is_imported && (run == Run::Real || options.plan.is_some()) {
        (graph, restructuring) =
            quantization::restructure(graph, Lead { head: head.as_ref(), feeder: None }, options)?;
    }
    if !restructuring.is_empty() {
        split = split.map_or(Ok(None), |_| Split::choose(&graph, is_integer, options))?;
        notes.push(format!(
            "the model was restructured against outliers, with the same float results: {}",
            restructuring.summary().join(", ")
        ));
    }

    let lead = Lead { head: head.as_ref(), feeder: split.as_ref().map(|split| &split.feeder) };
    if let Some(feeder) = lead.feeder {
        example = example.and_then(|inputs| Interpreter::new(feeder).run(&inputs).ok());
    }
    let npu = split.as_ref().map_or(graph, |split| split.npu.clone());
    let is_quantized = is_integer && npu.leaving().next().is_some();
    let judge = Judge { options, split: split.as_ref(), estimator: estimator.as_ref() };
    let quantizer = Quantizer { target: &judge, judge: Some(&judge), ..quantization::quantizer(options) };
    let mut quantized = match (is_quantized, run) {
        (true, Run::Real) => quantization::quantize(&quantizer, npu, example, lead, options, &mut notes)?,
        (true, Run::Dry | Run::Trial) => quantization::dry_run(&npu, example, options)?,
        (false, _) => quantization::in_float(npu, example, lead, options, &mut notes)?,
    };
    quantized.transforms.restructuring = restructuring;
    let to_tosa = |Quantized { graph, plan, .. }: &Quantized| {
        lower::lower(graph, plan, &options.target.0, &options.trace)
            .map_err(|refusals| refusal(model, refusals, options, run))
    };
    let mut program = assembly::program(split.as_ref(), &quantized, to_tosa, options, notes)?;
    let findings = quantized.warnings.iter().cloned().map(quantization::worded);
    program.warnings.splice(..0, findings.map(Diagnostic::about_layer));
    program.warnings.extend(bugs.into_iter().map(Diagnostic::about_layer));
    // The check then speaks of the graph that ships.
    let mut program = fitted(program.with_costs(options.target), estimator.as_ref(), options)?;
    if let Some(data) = options.calibration.as_ref().filter(|_| run == Run::Real) {
        let whole = split.as_ref().map_or(&quantized.graph, |split| &split.whole);
        let checked = options.trace.stage("check", || {
            let samples = Calibration::new(data, whole, Lead { feeder: None, ..lead }, options)?;
            spot_check(&mut program, whole, &samples, options)
        });
        let unchecked = |error| Diagnostic::new(format!("the calibration samples cannot be run: {error}"));
        program.warnings.splice(..0, checked.err().map(unchecked));
    }
    Ok(Program { quantized: is_quantized.then(|| quantized.into()), objective: options.optimize, ..program })
}

/// In tiles, where the search or a saved plan calls for them.
fn fitted(program: Program, estimator: Option<&Estimator<'_>>, options: &Options) -> Result<Program> {
    let saved = options.plan.as_ref().map(crate::Plan::sram_fit).transpose()?.flatten();
    match (estimator, saved) {
        (Some(estimator), _) => options.trace.stage("tile", || estimator.fitted(&program)),
        (None, Some(fit)) => program.fitted(&fit, options.target),
        (None, None) => Ok(program),
    }
}

/// Gives the program its accuracy against the float `graph`, and the warnings and notes that follow from that.
fn spot_check(
    program: &mut Program,
    graph: &Graph,
    samples: &Calibration<'_>,
    options: &Options,
) -> Result<()> {
    let spot = Spot::run(program, graph, quant::Samples::count(samples), |index| samples.sample(index))?;
    let blames = spot.blames()?;
    let notes = blames.iter().map(|blame| blame.note(program)).collect_vec();
    let (warnings, accuracy) = (spot.warnings(&blames, options), (spot.inputs.len(), spot.reports()));
    program.first_sample = spot.inputs.into_iter().next();
    program.accuracy = Some(accuracy);
    program.interface.notes.extend(notes);
    // These matter most, and the command line shows only the first few warnings.
    program.warnings.splice(..0, warnings);
    Ok(())
}

fn is_channels_last(model: &Path) -> bool {
    matches!(Format::of(model), Ok(Format::Tflite))
}

/// Ports that are channels-last already have no channels to move.
fn suited(model: &Path, options: &Options) -> Options {
    let io_layout = if is_channels_last(model) { Layout::default() } else { options.io_layout };
    Options { io_layout, ..options.clone() }
}
