//! From the model's file to the core graph that the quantizer and the lowering take.

use std::path::Path;

use graph::{DType, Graph, Op, Tensor};
use import::{ImportOptions, Imported};
use passes::{IoLayout, Optimized, Pipeline};
use tosa::Feature;

use crate::error::{Error, ErrorKind, Result};
use crate::{Layout, Options, quantization};

/// The core graph after every pass that needs no data.
pub(crate) struct Core {
    pub(crate) graph: Graph,
    /// What `--inputs` cut off, giving the graph's inputs.
    pub(super) head: Option<Graph>,
    /// The inputs that the model was exported with, as the graph takes them.
    pub(super) example: Option<Vec<Tensor>>,
    /// Whether it is to be quantized, and not lowered in float.
    pub(super) is_integer: bool,
    pub(super) notes: Vec<String>,
    pub(super) bugs: Vec<graph::Diagnostic>,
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
pub(super) fn import(model: &Path, options: &Options) -> Result<(Imported, Option<Graph>)> {
    let imported = options.trace.pass(
        "import",
        || import::import(model, &import_options(options)),
        |imported| Some(&imported.as_ref().ok()?.graph),
    );
    let mut imported = imported.map_err(|cause| {
        let kind = if cause.is_unsupported() { ErrorKind::Unsupported } else { ErrorKind::BadInput };
        Error::reading(model, cause).of_kind(kind)
    })?;
    for (input, output) in &options.state {
        let place = passes::make_state(&mut imported.graph, input, output).map_err(Error::new)?;
        imported.examples.iter_mut().for_each(|examples| _ = examples.remove(place));
    }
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
