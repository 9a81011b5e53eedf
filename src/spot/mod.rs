//! Some samples through the lowered model and the float one, so that a poor result never goes unsaid.

mod verdict;

use graph::{Graph, Interpreter, OutputKind as Kind, Tensor};
use itertools::{Itertools, izip};
use rayon::prelude::*;

use crate::error::{Diagnostic, Error, Result};
use crate::program::Session;
use crate::score::{OutputReport, Score};
use crate::tally::Noise;
use crate::{ElementType, Options, Port, Program, quantization};

/// The check takes about as long as this many multiply-accumulates, within the counts below.
const BUDGET: u64 = 4_000_000_000;
const SAMPLES: [usize; 2] = [2, 16];
/// A stream often begins with silence.
const CALLS_OF_A_STREAM: [usize; 2] = [8, 1024];
/// What an element and a layer cost, in multiply-accumulates.
const ELEMENT_COST: u64 = 16;
const LAYER_COST: u64 = 10_000;
/// Above this, an output's error is not worth a wider port.
const AMPLE_DB: f64 = 30.0;

pub(crate) struct Spot<'a> {
    program: &'a Program,
    graph: &'a Graph,
    /// For each sample, a tensor for each of the graph's inputs.
    pub(crate) inputs: Vec<Vec<Tensor>>,
    expected: Vec<Vec<Tensor>>,
    outputs: Vec<(Kind, Score)>,
}

/// A port whose rounding alone gives an output at least half of its error.
pub(crate) struct Blame<'a> {
    pub(crate) port: &'a Port,
    /// Its place among the graph's inputs, unless it is the output itself.
    pub(crate) input: Option<usize>,
    output: usize,
    /// Of the output, with no other error.
    pub(crate) sqnr_db: f64,
}

impl<'a> Spot<'a> {
    /// Takes samples from all over the `count` that there are, or the beginning of a stream.
    pub(crate) fn run(
        program: &'a Program,
        graph: &'a Graph,
        count: usize,
        sample: impl Fn(usize) -> Result<Vec<Tensor>>,
    ) -> Result<Self> {
        let layers = graph.nodes().filter(|(_, node)| !node.operands.is_empty());
        let cost = layers.map(|(_, node)| LAYER_COST + ELEMENT_COST * node.ty.size() as u64).sum::<u64>();
        let affordable = (BUDGET / (cost + program.code.summary().macs).max(1)) as usize;
        let is_stream = !graph.states.is_empty();
        let [fewest, most] = if is_stream { CALLS_OF_A_STREAM } else { SAMPLES };
        let taken = affordable.clamp(fewest, most).min(count);
        let index = |turn: usize| if is_stream { turn } else { turn * count / taken };
        let inputs: Vec<_> = (0..taken).map(index).map(sample).try_collect()?;

        let (got, expected) = (lowered_calls(program, &inputs)?, float_calls(graph, &inputs)?);
        let scored = |(place, kind)| {
            let scores =
                izip!(&got, &expected).map(|(got, float)| Score::of(kind, &got[place], &float[place]));
            Some((kind, scores.reduce(Score::merged)?))
        };
        let outputs = Kind::of_outputs(graph).into_iter().enumerate().filter_map(scored).collect();
        Ok(Self { program, graph, inputs, expected, outputs })
    }

    pub(crate) fn reports(&self) -> Vec<OutputReport> {
        let outputs = izip!(&self.program.interface.outputs, &self.outputs);
        outputs.map(|(port, (kind, score))| score.report(&port.name, *kind)).collect()
    }

    /// How the output at this place is far off, if it is.
    fn fault(&self, place: usize) -> Option<String> {
        let (kind, score) = &self.outputs[place];
        verdict::fault(&self.program.interface.outputs[place], *kind, score)
    }

    /// A warning for each output that is far from the float model's.
    pub(crate) fn warnings(&self, blames: &[Blame<'_>], options: &Options) -> Vec<Diagnostic> {
        let warning = |(place, port): (usize, &Port)| {
            let fault = self.fault(place)?;
            let help = match blames.iter().find(|blame| blame.output == place) {
                Some(blame) => blame.remedy(self.program),
                None => {
                    let is_float = self.outputs[place].0 != Kind::Integers;
                    let remedy = quantization::remedy_for_accuracy(self.graph, is_float, options);
                    format!("`tosaic compare` shows the layers that lose the accuracy{remedy}")
                }
            };
            Some(Diagnostic::new(format!(
                "output `{}` is far from the float model's on {} of the calibration samples: {fault}\n  help: {help}",
                port.name,
                self.inputs.len()
            )))
        };
        self.program.interface.outputs.iter().enumerate().filter_map(warning).collect()
    }

    /// Each int8 port that is the main loss of a poor output, once.
    pub(crate) fn blames(&self) -> Result<Vec<Blame<'a>>> {
        let (program, mut blames) = (self.program, Vec::new());
        let noise = |place: usize| self.outputs[place].1.noise;
        let is_poor = |&place: &usize| {
            let is_coarse = noise(place).sqnr_db() < AMPLE_DB && self.outputs[place].0 != Kind::Integers;
            program.interface.outputs[place].padded.is_none() && (is_coarse || self.fault(place).is_some())
        };
        let poor = (0..self.outputs.len()).filter(is_poor).collect_vec();
        let blame = |port, input, output: usize, results: &[Vec<Tensor>]| {
            let pairs =
                izip!(results, &self.expected).flat_map(|(a, b)| a[output].values().zip(b[output].values()));
            let own = Noise::of(pairs);
            own.is_most_of(noise(output)).then(|| Blame { port, input, output, sqnr_db: own.sqnr_db() })
        };
        for (place, port) in program.interface.inputs.iter().enumerate().filter(|_| !poor.is_empty()) {
            let Some(port) = port else { continue };
            if let Some(inputs) = rounded(&self.inputs, place, port) {
                let results = float_calls(self.graph, &inputs)?;
                blames.extend(poor.iter().find_map(|&output| blame(port, Some(place), output, &results)));
            }
        }
        for output in poor {
            let port = &program.interface.outputs[output];
            blames
                .extend(rounded(&self.expected, output, port).and_then(|it| blame(port, None, output, &it)));
        }
        Ok(blames)
    }
}

impl Blame<'_> {
    fn side(&self) -> &'static str {
        if self.input.is_some() { "input" } else { "output" }
    }

    fn remedy(&self, program: &Program) -> String {
        let target = program.interface.target.parse::<crate::Target>();
        let lacks_int16 = target.is_ok_and(|target| !target.0.has(tosa::Feature::Int16));
        let place = if lacks_int16 { ", on a target with int16" } else { "" };
        format!("--{}-type int16 gives `{}` finer steps{place}", self.side(), self.port.name)
    }

    pub(crate) fn note(&self, program: &Program) -> String {
        format!(
            "rounding {} `{}` to int8 is the main loss, and alone leaves output `{}` at {:.1} dB; {}",
            self.side(),
            self.port.name,
            program.interface.outputs[self.output].name,
            self.sqnr_db,
            self.remedy(program)
        )
    }
}

/// The samples, with the tensor at `place` rounded to the steps of `port`; `None` unless that holds floats as int8.
/// Nothing is clipped, since a wider type would not mend that.
fn rounded(samples: &[Vec<Tensor>], place: usize, port: &Port) -> Option<Vec<Vec<Tensor>>> {
    let step =
        port.scale.filter(|_| port.dtype == ElementType::Int8 && port.torch_type().dtype.is_float())? as f32;
    let round = |mut sample: Vec<Tensor>| {
        sample[place] = sample[place]
            .clone()
            .map_floats(|xs| xs.iter_mut().for_each(|x| *x = (*x / step).round() * step));
        sample
    };
    Some(samples.iter().cloned().map(round).collect())
}

/// Each sample has a tensor for each of the model's inputs, read or not.
pub(crate) fn lowered_calls(program: &Program, samples: &[Vec<Tensor>]) -> Result<Vec<Vec<Tensor>>> {
    let session = Session::new(program)?;
    calls(samples, session.initial_state(), |inputs, state| {
        let read = izip!(inputs, &program.interface.inputs).filter(|(_, port)| port.is_some());
        session.call(&read.map(|(input, _)| input.clone()).collect_vec(), state, None)
    })
}

fn float_calls(graph: &Graph, samples: &[Vec<Tensor>]) -> Result<Vec<Vec<Tensor>>> {
    let interpreter = Interpreter::new(graph);
    calls(samples, interpreter.initial_state(), |inputs, state| {
        interpreter.call(inputs, state, |_, _| {}).map_err(|error| Error::about_layers([error]))
    })
}

/// In order if there is state, and else all at once.
fn calls<State>(
    samples: &[Vec<Tensor>],
    mut state: Vec<State>,
    call: impl Fn(&[Tensor], &mut Vec<State>) -> Result<Vec<Tensor>> + Sync,
) -> Result<Vec<Vec<Tensor>>> {
    if state.is_empty() {
        let results: Vec<_> = samples.par_iter().map(|sample| call(sample, &mut Vec::new())).collect();
        results.into_iter().collect()
    } else {
        samples.iter().map(|sample| call(sample, &mut state)).collect()
    }
}
