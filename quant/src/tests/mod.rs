//! The quantizer on small graphs: what it annotates, how accurate that is, and what it says.

mod accuracy;
mod annotations;
mod files;
mod findings;

use graph::{Graph, Tensor, ValueId};
use itertools::Itertools;

use crate::interval::Interval;
use crate::simulate::Simulator;
use crate::{Abilities, Error, Options, Quantization, Quantized, Repr, Samples, quantize};

const INT: Abilities = Abilities { int16: false, int16_matmul: false, int16_tables: false, float: false };
const INT16: Abilities = Abilities { int16: true, int16_matmul: true, int16_tables: true, ..INT };

/// A graph with its data and options. In its text, ` / ` ends a line.
struct Case {
    graph: Graph,
    samples: Option<Vec<Vec<Tensor>>>,
    options: Options,
    abilities: Abilities,
}

impl Case {
    fn without_data(text: &str) -> Self {
        let graph = text.replace(" / ", "\n").parse().unwrap_or_else(|error| panic!("{error}"));
        Self { graph, samples: None, options: Options::default(), abilities: INT }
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

    fn on(self, abilities: Abilities) -> Self {
        Self { abilities, ..self }
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }

    fn settings(self, text: &str) -> Self {
        self.with(|options| options.settings = text.parse().unwrap())
    }

    fn try_run(&self) -> Result<Quantized, Error> {
        let samples = self.samples.as_ref().map(|samples| samples as &dyn Samples);
        quantize(self.graph.clone(), samples, &self.options, self.abilities)
    }

    fn run(&self) -> Quantized {
        self.try_run().unwrap_or_else(|error| panic!("{error}"))
    }

    /// The refusal, or else the warnings.
    fn messages(&self) -> String {
        self.try_run()
            .map_or_else(|error| error.to_string(), |quantized| quantized.warnings.iter().join("\n"))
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
    let ports = &graph.inputs[..graph.inputs.len() - graph.states.len()];
    (0..count).map(|_| ports.iter().map(&mut tensor).collect()).collect()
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
        Interval::of(self.stored(name))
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
    fn sqnr(&self, samples: &Vec<Vec<Tensor>>, chosen: impl Fn(ValueId) -> bool + Sync) -> f64 {
        -10.0
            * Simulator::new(&self.graph, samples)
                .unwrap()
                .noise(&self.plan, chosen, usize::MAX)
                .unwrap()
                .log10()
    }
}

#[track_caller]
fn assert_within(value: f64, bounds: std::ops::Range<f64>) {
    assert!(bounds.contains(&value), "{value} is not within {bounds:?}");
}
