//! What to compile a model for, and how.

use serde::{Deserialize, Serialize};

use crate::{Data, Deployment, Pixels, Plan, Settings, Target};

/// How to lower a model. Start from [`Options::new`], and set the fields that differ.
// A field that shapes the core graph also belongs in `interface::recipe`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// What the model is compiled for.
    pub target: Target,
    /// Shapes, by input name, for a model that leaves sizes open. Other sizes are the example's, or a batch of one.
    pub shapes: Vec<(String, Vec<usize>)>,
    /// The inputs that never change, such as a sample rate, each with the value of all its elements. They become
    /// constants, and are no ports of the result.
    pub fixed: Vec<(String, f64)>,
    /// Pairs of an input and the output that the caller would feed back to it. Each pair becomes state, which begins
    /// as zeros.
    pub state: Vec<(String, String)>,
    /// The order of the axes of image inputs and outputs. Those of a TFLite model stay as they are.
    pub io_layout: Layout,
    /// Take the images as bytes, and fold this normalisation into the first layer.
    pub pixels: Option<Pixels>,
    /// The type of a quantized model's float inputs, where it is not that of `quantize`.
    pub input_type: Option<Precision>,
    /// The type of a quantized model's float outputs, where it is not that of `quantize`.
    pub output_type: Option<Precision>,
    /// Begin with these layers: what they read becomes the inputs. A name is a module's path or a node's name.
    pub inputs: Vec<String>,
    /// End with these layers: their results become the outputs.
    pub outputs: Vec<String>,
    /// Store a float32 model's weights and values in this type. Values that would overflow it stay float32, as far as
    /// `calibration`, or else the model's example, shows them.
    pub narrow: Option<NarrowFloat>,
    /// Quantize a float model to this type of activation. A model that arrives quantized needs none.
    pub quantize: Option<Precision>,
    /// Typical inputs, from which the quantizer learns each value's range.
    pub calibration: Option<Data>,
    /// The width of the weights, from 4 to 8, which is the default, or 16. Narrower ones take less flash and fewer cycles.
    pub weight_bits: Option<u32>,
    /// How much time the quantizer spends on accuracy.
    pub effort: Effort,
    /// Rules for single layers.
    pub settings: Option<Settings>,
    /// Raise the most harmful layers to int16, and then to float if the target has it, until every output has
    /// this signal-to-noise ratio in dB on the calibration data.
    pub min_sqnr: Option<f64>,
    /// Search for the best model for an NPU, by this measure.
    pub optimize: Option<Objective>,
    /// The board and its budgets, for that search. Give [`Program::deploy`](crate::Program::deploy) the same.
    pub board: Deployment,
    /// Quantize as this plan says, in place of calibrating.
    pub plan: Option<Plan>,
    /// The layers to run on the CPU, in float: modules' paths or nodes' names. The word `auto` stands for those that
    /// the target cannot run, or only at an absurd cost.
    pub cpu: Vec<String>,
    /// The length to which an output is cut or padded if the data decides its own. The default is 100.
    pub max_rows: usize,
    /// A plan brings its own.
    pub(crate) revision: graph::Revision,
    pub(crate) trace: graph::Trace,
}

impl Options {
    /// Lowers the model as it is, with its own layout.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            shapes: Vec::new(),
            fixed: Vec::new(),
            state: Vec::new(),
            io_layout: Layout::default(),
            pixels: None,
            input_type: None,
            output_type: None,
            inputs: Vec::new(),
            outputs: Vec::new(),
            narrow: None,
            quantize: None,
            calibration: None,
            weight_bits: None,
            effort: Effort::default(),
            settings: None,
            min_sqnr: None,
            optimize: None,
            board: Deployment::default(),
            plan: None,
            cpu: Vec::new(),
            max_rows: graph::CpuChoice::default().max_rows,
            revision: graph::Revision::Current,
            trace: graph::Trace::default(),
        }
    }

    /// `None` where a port of this shape keeps the model's order.
    pub(crate) fn layout_of(&self, shape: &[usize]) -> Option<Layout> {
        (self.io_layout == Layout::Nhwc && shape.len() == 4).then_some(Layout::Nhwc)
    }

    /// Whether the model is read with this extension in mind. A model that is to be quantized is not, and nor did the
    /// first release use any.
    pub(crate) fn imports_for(&self, extension: tosa::Feature) -> bool {
        let is_quantized = self.quantize.is_some() || self.plan.is_some();
        self.target.0.has(extension) && self.revision().is_current() && !is_quantized
    }

    pub(crate) fn cpu_choice(&self) -> graph::CpuChoice {
        let (auto, layers): (Vec<_>, _) =
            self.cpu.iter().cloned().partition(|name| name.eq_ignore_ascii_case("auto"));
        graph::CpuChoice { auto: !auto.is_empty(), layers, max_rows: self.max_rows.clamp(1, Self::MOST_ROWS) }
    }

    pub(crate) const MOST_ROWS: usize = 1 << 20;

    pub(crate) fn revision(&self) -> graph::Revision {
        self.plan.as_ref().map_or(self.revision, |plan| plan.0.revision())
    }
}

/// The order of an image's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Layout {
    /// The model's own order, which in PyTorch and ONNX has the channels first.
    #[default]
    Nchw,
    /// Channels last, as the NPU computes.
    Nhwc,
}

/// A float type of 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NarrowFloat {
    /// Has three more bits of precision, and ends at 65504. Every target with floats has it.
    Float16,
    /// Has the range of float32. It needs the `bf16` extension.
    Bfloat16,
}

/// The type of a quantized model's activations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Precision {
    /// The fastest.
    Int8,
    /// Finer, at about twice the cycles.
    Int16,
}

/// What [`Options::optimize`] searches for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Objective {
    /// The most accurate model within the budgets of [`Options::board`].
    Accuracy,
    /// The fastest that keeps [`Options::min_sqnr`], and is within any budgets.
    Cycles,
    /// The smallest that does.
    Flash,
}

/// How much time the quantizer spends on accuracy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effort {
    /// Weights are rounded to the nearest code, and channels are not equalised.
    Low,
    /// Costs little more than running the calibration data.
    #[default]
    Normal,
    /// Weights are fitted in larger blocks, to more data. It pays most with narrow weights.
    High,
}
