//! The way from an exported model to a TOSA program.

use std::path::Path;

use graph::{DType, Graph, Interpreter, Op, Tensor};
use import::{Format, ImportOptions, Imported};
use itertools::Itertools;
use passes::{Cut, IoLayout, Optimized, Pipeline};
use quant::{Plan, Quantized, Quantizer, Restructuring};
use tosa::Feature;

use crate::deploy::Estimator;
use crate::error::{Diagnostic, Error, ErrorKind, Result};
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
        let on_cpu = |id| split.as_ref().is_some_and(|split| split.placement.reasons[id].is_some());
        let unimported = graph.nodes().filter_map(|(id, node)| match &node.op {
            Op::Opaque(_, refusal) if on_cpu(id) => Some((**refusal).clone()),
            _ => None,
        });
        let npu = split.as_ref().map_or(&graph, |split| &split.npu);
        let plan = if is_integer { quantization::made_up(npu, options)?.plan } else { Plan::float(npu) };
        let refused = lower::lower(npu, &plan, &options.target.0, &options.trace)
            .err()
            .filter(|_| npu.leaving().next().is_some());
        let refusals =
            unimported.chain(refused.into_iter().flatten()).unique_by(ToString::to_string).collect_vec();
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
    if let Some(data) = options.calibration.as_ref().filter(|_| run == Run::Real) {
        let whole = split.as_ref().map_or(&quantized.graph, |split| &split.whole);
        let checked = options.trace.stage("check", || {
            let samples = Calibration::new(data, whole, Lead { feeder: None, ..lead }, options)?;
            spot_check(&mut program, whole, &samples, options)
        });
        let unchecked = |error| Diagnostic::new(format!("the calibration samples cannot be run: {error}"));
        program.warnings.splice(..0, checked.err().map(unchecked));
    }
    let program = program.with_costs(options.target);
    let saved_fit = options.plan.as_ref().map(crate::Plan::sram_fit).transpose()?.flatten();
    let program = match (estimator, saved_fit) {
        (Some(estimator), _) => options.trace.stage("tile", || estimator.fitted(&program))?,
        (None, Some(fit)) => program.fitted(&fit, options.target)?,
        (None, None) => program,
    };
    Ok(Program { quantized: is_quantized.then(|| quantized.into()), objective: options.optimize, ..program })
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

/// The core graph after every pass that needs no data.
pub(crate) struct Core {
    pub(crate) graph: Graph,
    /// What `--inputs` cut off, giving the graph's inputs.
    head: Option<Graph>,
    /// The inputs that the model was exported with, as the graph takes them.
    example: Option<Vec<Tensor>>,
    /// Whether it is to be quantized, and not lowered in float.
    is_integer: bool,
    notes: Vec<String>,
    bugs: Vec<graph::Diagnostic>,
}

impl Core {
    pub(crate) fn build(model: &Path, options: &Options) -> Result<Self> {
        let (Imported { mut graph, mut notes, mut examples }, mut head) = import(model, options)?;
        if let Some(pixels) = &options.pixels {
            let (folded, note) = pixels.fold_into(&graph)?;
            graph = folded;
            notes.push(note);
            (examples, head) = (None, None);
        }
        let io_layout = match options.io_layout {
            Layout::Nchw => IoLayout::Torch,
            Layout::Nhwc => IoLayout::Nhwc,
        };
        let mut is_integer = Ok(false);
        // A CPU part has no transform of its own.
        let has_fft = options.imports_for(Feature::Fft) && options.cpu_choice().is_empty();
        let optimized = Pipeline { io_layout, has_fft, trace: options.trace.clone() }.run(graph, |graph| {
            is_integer = quantization::is_wanted(graph, options);
            matches!(is_integer, Ok(true))
        });
        let (Optimized { graph, bugs }, is_integer) = (optimized.map_err(Error::bug)?, is_integer?);
        let laid_out = |input: Tensor| match options.layout_of(input.shape()) {
            Some(_) => Op::Permute(vec![0, 2, 3, 1]).evaluate(&[&input]).ok(),
            None => Some(input),
        };
        let example = examples.and_then(|inputs| inputs.into_iter().map(laid_out).collect());
        if let Some(head) = &mut head {
            for place in 0..head.outputs.len() {
                let node = &head[head.outputs[place].value];
                let (order, origin) = (io_layout.order(node.ty.rank()), node.origin.clone());
                head.outputs[place].value =
                    head.add(Op::Permute(order), &[head.outputs[place].value], origin).map_err(Error::bug)?;
            }
        }
        Ok(Self { graph, head, example, is_integer, notes, bugs })
    }
}

/// The part of the model that the user asked for, and what `--inputs` cut off.
fn import(model: &Path, options: &Options) -> Result<(Imported, Option<Graph>)> {
    let imported = options.trace.pass(
        "import",
        || import::import(model, &import_options(options)),
        |imported| Some(&imported.as_ref().ok()?.graph),
    );
    let imported = imported.map_err(|cause| {
        let kind = if cause.is_unsupported() { ErrorKind::Unsupported } else { ErrorKind::BadInput };
        Error::reading(model, cause).of_kind(kind)
    })?;
    for name in options.cpu_choice().layers {
        passes::expect_layer(&imported.graph, &name).map_err(Error::new)?;
    }
    if options.inputs.is_empty() && options.outputs.is_empty() {
        return Ok((imported, None));
    }
    let [head, graph] =
        passes::cut_with_head(&imported.graph, &options.inputs, &options.outputs).map_err(Error::new)?;
    if !options.outputs.is_empty()
        && graph.nodes().any(|(_, node)| matches!(node.op, Op::Routine(it) if it.pads()))
    {
        let error = Error::unsupported("--outputs cannot cut after a layer whose length depends on the data");
        return Err(error.help("cut before that layer, or return these tensors from the model"));
    }
    Ok((Imported { graph, examples: None, ..imported }, (!options.inputs.is_empty()).then_some(head)))
}

fn import_options(options: &Options) -> ImportOptions {
    let floats =
        [(Feature::Bf16, DType::BF16), (Feature::Fp8E4M3, DType::F8E4M3), (Feature::Fp8E5M2, DType::F8E5M2)];
    let floats = floats.into_iter().filter(|&(extension, _)| options.imports_for(extension));
    ImportOptions {
        shapes: options.shapes.clone(),
        fixed: options.fixed.clone(),
        revision: options.revision(),
        control_flow: options.target.0.has(Feature::ControlFlow),
        narrow_floats: floats.map(|(_, dtype)| dtype).collect(),
        cpu: options.cpu_choice(),
    }
}

/// With the flags that get around the refused layers. Each has been tried in a dry run.
fn refusal(model: &Path, refusals: Vec<graph::Diagnostic>, options: &Options, run: Run) -> Error {
    if run == Run::Trial {
        return Error::about_layers(refusals);
    }
    let quiet = Options { trace: Default::default(), plan: None, ..options.clone() };
    let lowers = |options: &Options| compile(model, options, Run::Trial).is_ok();
    let auto = Options { cpu: [&options.cpu[..], &["auto".to_owned()]].concat(), ..quiet.clone() };
    let cpu_helps = options.target.0.accelerator().is_some() && !options.cpu_choice().auto && lowers(&auto);
    let cpu = cpu_helps.then(|| "or let the CPU run what the NPU cannot, with --cpu auto".to_owned());

    // Cuts go by the user's layers, some of which the passes have merged.
    let cut = import(model, &quiet).ok().and_then(|(whole, _)| passes::suggest_cut(&whole.graph, &refusals));
    let cut = cut.and_then(|Cut { first, last }| {
        let ends = [("before", "inputs", &first), ("after", "outputs", &last)];
        let ends = ends.iter().filter(|(.., names)| !names.is_empty());
        let flags: Vec<_> =
            ends.clone().map(|(_, flag, names)| list_flag(flag, names)).collect::<Option<_>>()?;
        let (parts, flags) = (ends.map(|(part, ..)| part).join(" and "), flags.join(" "));
        let or_given =
            |names: Vec<String>, given: &Vec<_>| if names.is_empty() { given.clone() } else { names };
        let (inputs, outputs) = (or_given(first, &options.inputs), or_given(last, &options.outputs));
        lowers(&Options { inputs, outputs, calibration: None, ..quiet })
            .then(|| format!("or run what comes {parts} the network on the CPU, and cut it off with {flags}"))
    });
    cpu.into_iter().chain(cut).fold(Error::about_layers(refusals), Error::help)
}

/// As it is typed in a shell. `None` if a name has the comma that parts the list.
fn list_flag(flag: &str, names: &[String]) -> Option<String> {
    let quoted = names.iter().map(|name| shlex::try_quote(name).ok().filter(|_| !name.contains(',')));
    Some(format!("--{flag} {}", quoted.collect::<Option<Vec<_>>>()?.join(",")))
}
