//! The way from an exported model to a TOSA program.

use std::path::Path;

use graph::{DType, Graph, Op, Tensor};
use import::{Format, ImportOptions, Imported};
use passes::{IoLayout, Optimized, Pipeline};
use quant::{Plan, Quantized};
use tosa::Feature;

use crate::error::{Diagnostic, Error, ErrorKind, Result};
use crate::spot::spot_check;
use crate::{Interface, Layout, Options, Precision, Program, quantization};

/// Compiles a `.pt2` of `torch.export.save`, an `.onnx` or a `.tflite`. A refusal names every layer at fault.
pub fn lower(model: impl AsRef<Path>, options: &Options) -> Result<Program> {
    let model = model.as_ref();
    let options = &suited(model, options);
    let Core { graph, example, is_integer, mut notes, bugs } = Core::build(model, options)?;
    // Calibration cannot run past a layer that was not imported, and the dry run also finds all the others.
    if is_integer && graph.nodes().any(|(_, node)| matches!(node.op, Op::Opaque(..))) {
        to_tosa(model, &graph, &quantization::dry_run(&graph, None, options)?.plan, options)?;
    }
    let quantized = match is_integer {
        true => quantization::quantize(graph, example, options, &mut notes)?,
        false => quantization::in_float(graph, example, options, &mut notes)?,
    };
    let mut lowered = to_tosa(model, &quantized.graph, &quantized.plan, options)?;
    lowered.warnings.splice(..0, quantized.warnings.iter().cloned().map(quantization::worded));
    lowered.warnings.extend(bugs);
    let mut interface = Interface::describe(&quantized, &lowered, options, notes);
    if is_channels_last(model) {
        interface.mark_channels_last();
    }
    let mut program = Program::lowered(lowered, interface, is_integer.then_some(quantized));
    let far_outputs = program.reference().map_or(Vec::new(), |reference| spot_check(&program, reference));
    // These matter most, and the command line shows only the first few warnings.
    program.warnings.splice(..0, far_outputs);
    Ok(program)
}

/// A dry run of [`lower`] that needs no calibration data, and gives the notes and warnings. On a target without
/// floats, a float model is checked as if it were quantized to int8.
pub fn check(model: impl AsRef<Path>, options: &Options) -> Result<Vec<Diagnostic>> {
    let model = model.as_ref();
    let assumed = (!options.target.0.has(Feature::Fp)).then_some(Precision::Int8);
    let options = &Options { quantize: options.quantize.or(assumed), ..suited(model, options) };
    let Core { graph, example, is_integer, mut notes, bugs } = Core::build(model, options)?;
    let Quantized { graph, plan, warnings, .. } = if is_integer {
        quantization::dry_run(&graph, example, options)?
    } else {
        quantization::in_float(graph, example, options, &mut notes)?
    };
    let warnings = warnings
        .into_iter()
        .map(quantization::worded)
        .chain(to_tosa(model, &graph, &plan, options)?.warnings)
        .chain(bugs)
        .map(Diagnostic::about_layer);
    Ok(notes.into_iter().map(Diagnostic::new).chain(warnings).collect())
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
    /// The inputs that the model was exported with, as the graph takes them.
    example: Option<Vec<Tensor>>,
    /// Whether it is to be quantized, and not lowered in float.
    is_integer: bool,
    notes: Vec<String>,
    bugs: Vec<graph::Diagnostic>,
}

impl Core {
    pub(crate) fn build(model: &Path, options: &Options) -> Result<Self> {
        let Imported { mut graph, mut notes, mut examples } = import(model, options)?;
        if let Some(pixels) = &options.pixels {
            let (folded, note) = pixels.fold_into(&graph)?;
            graph = folded;
            notes.push(note);
            examples = None;
        }
        let io_layout = match options.io_layout {
            Layout::Nchw => IoLayout::Torch,
            Layout::Nhwc => IoLayout::Nhwc,
        };
        let mut is_integer = Ok(false);
        let optimized = Pipeline { io_layout, trace: options.trace.clone() }.run(graph, |graph| {
            is_integer = quantization::is_wanted(graph, options);
            matches!(is_integer, Ok(true))
        });
        let (Optimized { graph, bugs }, is_integer) = (optimized.map_err(Error::bug)?, is_integer?);
        let laid_out = |input: Tensor| match options.layout_of(input.shape()) {
            Some(_) => Op::Permute(vec![0, 2, 3, 1]).evaluate(&[&input]).ok(),
            None => Some(input),
        };
        let example = examples.and_then(|inputs| inputs.into_iter().map(laid_out).collect());
        Ok(Self { graph, example, is_integer, notes, bugs })
    }
}

/// The part of the model that the user asked for.
fn import(model: &Path, options: &Options) -> Result<Imported> {
    let imported = options.trace.pass(
        "import",
        || import::import(model, &import_options(options)),
        |imported| Some(&imported.as_ref().ok()?.graph),
    );
    let mut imported = imported.map_err(|cause| {
        let kind = if cause.is_unsupported() { ErrorKind::Unsupported } else { ErrorKind::BadInput };
        Error::reading(model, cause).of_kind(kind)
    })?;
    if !(options.inputs.is_empty() && options.outputs.is_empty()) {
        imported.graph =
            passes::cut(&imported.graph, &options.inputs, &options.outputs).map_err(Error::new)?;
        imported.examples = None;
    }
    Ok(imported)
}

fn import_options(options: &Options) -> ImportOptions {
    let floats =
        [(Feature::Bf16, DType::BF16), (Feature::Fp8E4M3, DType::F8E4M3), (Feature::Fp8E5M2, DType::F8E5M2)];
    let floats = floats.into_iter().filter(|&(extension, _)| options.imports_for(extension));
    ImportOptions {
        shapes: options.shapes.clone(),
        fixed: options.fixed.clone(),
        revision: options.revision(),
        narrow_floats: floats.map(|(_, dtype)| dtype).collect(),
        ..ImportOptions::default()
    }
}

/// The result has passed the validator.
fn to_tosa(model: &Path, graph: &Graph, plan: &Plan, options: &Options) -> Result<lower::Lowered> {
    lower::lower(graph, plan, &options.target.0, &options.trace).map_err(|refusals| {
        // Cuts go by the user's layers, some of which the passes have merged.
        let cuts = import(model, options).map(|whole| passes::suggest_cuts(&whole.graph, &refusals));
        cuts.into_iter().flatten().fold(Error::about_layers(refusals), Error::help)
    })
}
