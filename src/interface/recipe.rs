//! The options that shape the core graph. They are recorded in `OUT.io.json`, so that `compare` can build it again.

use serde::{Deserialize, Serialize};

use super::Interface;
use crate::{Layout, Options, Pixels, Precision};

/// Files of earlier releases lack the fields that came later.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Recipe {
    shapes: Vec<(String, Vec<usize>)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fixed: Vec<(String, f64)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    state: Vec<(String, String)>,
    io_layout: Layout,
    pixels: Option<Pixels>,
    inputs: Vec<String>,
    outputs: Vec<String>,
    quantize: Option<Precision>,
    revision: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<(Vec<String>, usize)>,
}

impl Recipe {
    pub(super) fn of(options: &Options) -> Self {
        // A plan asks for integers as `quantize` does, and their width does not shape the graph.
        let quantize = options.quantize.or(options.plan.as_ref().map(|_| Precision::Int8));
        Self {
            shapes: options.shapes.clone(),
            fixed: options.fixed.clone(),
            state: options.state.clone(),
            io_layout: options.io_layout,
            pixels: options.pixels.clone(),
            inputs: options.inputs.clone(),
            outputs: options.outputs.clone(),
            quantize,
            cpu: (!options.cpu.is_empty()).then(|| (options.cpu.clone(), options.max_rows)),
            revision: options.revision().number(),
        }
    }
}

impl Interface {
    /// Options that give the core graph which was lowered; `None` if this release cannot tell them.
    pub(crate) fn recorded_options(&self) -> Option<Options> {
        let Recipe { shapes, fixed, state, io_layout, pixels, inputs, outputs, quantize, revision, cpu } =
            Recipe::deserialize(self.options.as_ref()?).ok()?;
        let defaults = Options::new(self.target.parse().ok()?);
        let (cpu, max_rows) = cpu.unwrap_or((Vec::new(), defaults.max_rows));
        let revision = graph::Revision::numbered(revision);
        Some(Options {
            shapes,
            fixed,
            state,
            io_layout,
            pixels,
            inputs,
            outputs,
            quantize,
            revision,
            cpu,
            max_rows,
            ..defaults
        })
    }
}
