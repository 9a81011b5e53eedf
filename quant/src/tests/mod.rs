//! The quantizer on small graphs: what it annotates, how accurate that is, and what it says.

mod accuracy;
mod annotations;
mod files;
mod findings;
mod fit;
mod restructure;
mod simulate;
mod widths;

use std::fmt::Display;

use graph::{Graph, Interval, Op, Tensor, ValueId};
use itertools::Itertools;

use self::simulate::{Simulator, simulate};
use crate::figures::{decibels, noise as ratio};
use crate::observe::float_outputs;
use crate::{
    Data, Error, Form, Options, Precision, Quantization, Quantized, Quantizer, Remedy, Repr, Settings,
    Support, Target, Use,
};

/// A stand-in for a target, with what each kind of use of int16 costs it.
#[derive(Clone, Copy)]
struct Chip {
    int16: Support,
    int16_matmul: Support,
    int16_tables: Support,
    float: bool,
}

const INT: Chip = Chip {
    int16: Support::Lacking,
    int16_matmul: Support::Doubled,
    int16_tables: Support::Lacking,
    float: false,
};
const INT16: Chip = Chip { int16: Support::Doubled, int16_tables: Support::Doubled, ..INT };

impl Target for Chip {
    fn has(&self, precision: Precision) -> bool {
        [true, self.int16 != Support::Lacking, true, self.float][precision as usize]
    }

    fn int16(&self, usage: Use<'_>) -> Support {
        match usage {
            Use::Result(Op::Convolution { .. } | Op::MatMul | Op::Cast(_))
            | Use::PassedOn(Op::Reshape(_)) => Support::Free,
            Use::Result(op) | Use::Operand(op, _)
                if ["binary", "compare", "reduce", "softmax", "normalize"].contains(&op.name()) =>
            {
                Support::Free
            }
            Use::Operand(Op::MatMul, _) => self.int16_matmul,
            Use::Operand(Op::Map(_), _) => self.int16_tables,
            _ => self.int16,
        }
    }

    /// A cycle for each byte that moves, and for each 16 products of bytes.
    fn cycles(&self, graph: &Graph, id: ValueId, form: &Form<'_>) -> u64 {
        let (node, bytes) = (&graph[id], |width: crate::Width| u64::from(width.bits() / 8));
        let size = node.ty.size() as u64;
        let Op::Convolution { .. } = node.op else { return size * bytes(form.result) };
        let weights = &graph[node.operands[1]].ty;
        let products = size * (weights.size() / weights.shape[0]) as u64 * bytes(form.operands[0]) / 16;
        products.max(size * bytes(form.result)).max((weights.size() as f64 * form.weight_bits / 8.0) as u64)
    }
}

fn message(problem: impl Display, remedies: impl IntoIterator<Item = Remedy>) -> String {
    remedies.into_iter().fold(problem.to_string(), |text, remedy| format!("{text}\n  remedy: {remedy:?}"))
}

/// The refusal, or else the warnings.
fn messages(outcome: Result<Quantized, Error>) -> String {
    match outcome {
        Ok(Quantized { warnings: findings, .. }) | Err(Error::Layers(findings)) => {
            findings.into_iter().map(|finding| message(finding.diagnostic, finding.remedy)).join("\n")
        }
        Err(Error::Invalid { problem, remedy }) => message(problem, remedy),
        Err(error) => format!("{error:?}"),
    }
}

/// A graph with its data and options. In its text, ` / ` ends a line.
struct Case {
    graph: Graph,
    samples: Option<Vec<Vec<Tensor>>>,
    example: Option<Vec<Tensor>>,
    options: Options,
    settings: Settings,
    target: Chip,
}

impl Case {
    fn without_data(text: &str) -> Self {
        let graph = text.replace(" / ", "\n").parse().unwrap_or_else(|error| panic!("{error}"));
        Self {
            graph,
            samples: None,
            example: None,
            options: Options::default(),
            settings: Settings::default(),
            target: INT,
        }
    }

    /// With 32 samples of noise.
    fn new(text: &str) -> Self {
        let case = Self::without_data(text);
        Self { samples: Some(noise(&case.graph, 32, 1)), ..case }
    }

    /// Changes the elements of the first input in each sample, which `change` gets the number of.
    fn edit(mut self, change: impl Fn(usize, &mut [f32])) -> Self {
        for (index, sample) in self.samples.iter_mut().flatten().enumerate() {
            sample[0] = sample[0].clone().map_floats(|values| change(index, values));
        }
        self
    }

    fn on(self, target: Chip) -> Self {
        Self { target, ..self }
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }

    fn settings(self, text: &str) -> Self {
        Self { settings: text.parse().unwrap(), ..self }
    }

    fn try_run(&self) -> Result<Quantized, Error> {
        let without_samples = self.example.as_deref().map_or(Data::Absent, Data::Example);
        let data = self.samples.as_ref().map_or(without_samples, |samples| Data::Calibration(samples));
        let (options, settings) = (self.options.clone(), self.settings.clone());
        let quantizer =
            Quantizer { options, settings, judge: Some(&Simulator), ..Quantizer::new(&self.target) };
        let (graph, restructuring) = match &self.samples {
            Some(samples) if quantizer.may_restructure(&self.graph) => {
                quantizer.restructure(self.graph.clone(), samples)?
            }
            _ => (self.graph.clone(), Default::default()),
        };
        let mut quantized = quantizer.quantize(graph, data)?;
        quantized.transforms.restructuring = restructuring;
        Ok(quantized)
    }

    fn run(&self) -> Quantized {
        self.try_run().unwrap()
    }

    fn messages(&self) -> String {
        messages(self.try_run())
    }
}

/// Floats are about normal, with deviation 1; integers go from 0 to 9.
fn noise(graph: &Graph, count: usize, mut seed: u64) -> Vec<Vec<Tensor>> {
    let mut uniform = || {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (seed >> 40) as f32 / (1 << 24) as f32
    };
    let mut tensor = |port: &graph::Port| {
        let ty = &graph[port.value].ty;
        let mut draw = || {
            if ty.dtype.is_float() {
                (0..12).map(|_| uniform() - 0.5).sum()
            } else {
                (uniform() * 10.0).floor()
            }
        };
        Tensor::floats(&ty.shape, (0..ty.size()).map(|_| draw()).collect()).cast(ty.dtype)
    };

    (0..count).map(|_| graph.inputs.iter().map(&mut tensor).collect()).collect()
}

impl Quantized {
    fn id(&self, name: &str) -> ValueId {
        self.graph.nodes().find(|(_, node)| node.origin.node == name).expect("a value of that name").0
    }

    fn repr(&self, name: &str) -> Repr {
        self.plan.values[self.id(name)]
    }

    fn stored(&self, name: &str) -> Quantization {
        let Repr::Quantized(quantization) = self.repr(name) else { panic!("{name} is not quantized") };
        quantization
    }

    fn range(&self, name: &str) -> Interval {
        self.stored(name).range()
    }

    /// The quantized values by name, those that share a quantization joined by `=`.
    fn sharing(&self) -> String {
        let mut classes: Vec<(Repr, Vec<&str>)> = Vec::new();
        for (id, node) in self.graph.nodes().filter(|&(id, _)| self.graph.constant(id).is_none()) {
            match classes.iter_mut().find(|(repr, _)| *repr == self.plan.values[id]) {
                Some((_, names)) => names.push(&node.origin.node),
                None => classes.push((self.plan.values[id], vec![&node.origin.node])),
            }
        }
        classes
            .iter()
            .filter(|(repr, _)| matches!(repr, Repr::Quantized(_)))
            .map(|(_, names)| names.join("="))
            .join(" ")
    }

    /// In dB, when the values that are `chosen` are quantized.
    fn sqnr(&self, samples: &Vec<Vec<Tensor>>, chosen: impl Fn(ValueId) -> bool) -> f64 {
        decibels(ratio(
            &simulate(&self.graph, &self.plan, chosen, samples),
            &float_outputs(&self.graph, samples).unwrap(),
        ))
    }
}

#[track_caller]
fn assert_within(value: f64, bounds: std::ops::Range<f64>) {
    assert!(bounds.contains(&value), "{value} is not within {bounds:?}");
}
