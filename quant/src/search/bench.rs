//! Measuring a plan on the integer graph that it gives.

use graph::{Graph, Tensor};
use itertools::Itertools;

use crate::figures::noise;
use crate::harm::work;
use crate::observe::{Subset, float_outputs};
use crate::{Error, Figures, Plan, Samples};

/// A trial takes about so many multiply-accumulates, within the counts below.
const WORK: usize = 20_000_000_000;
const SAMPLES: [usize; 2] = [8, 32];
/// The start of a stream is seldom typical of it.
const CALLS_OF_A_STREAM: [usize; 2] = [32, 1024];

/// What the searches ask of the compiler's later stages.
pub trait Judge: Sync {
    /// The outputs that the lowered graph gives for these samples, which are one stream if it has state.
    fn run(&self, graph: &Graph, plan: &Plan, samples: &[Vec<Tensor>]) -> Result<Vec<Vec<Tensor>>, Error>;

    /// What the lowered graph takes of the board. The noise is left at zero.
    fn cost(&self, graph: &Graph, plan: &Plan) -> Result<Figures, Error>;

    /// Is told of each plan that a search for a goal has tried.
    fn report(&self, _tried: Figures) {}
}

pub(super) struct Bench<'a> {
    graph: &'a Graph,
    judge: &'a dyn Judge,
    samples: Vec<Vec<Tensor>>,
    /// The float outputs for each sample.
    expected: Vec<Vec<Tensor>>,
    /// How many of the samples each set gave.
    counts: Vec<usize>,
}

impl<'a> Bench<'a> {
    /// Each of the `sets` is judged apart.
    pub(super) fn new(graph: &'a Graph, judge: &'a dyn Judge, sets: &[&dyn Samples]) -> Result<Self, Error> {
        let [fewest, most] = if graph.states.is_empty() { SAMPLES } else { CALLS_OF_A_STREAM };
        let count = (WORK / work(graph)).clamp(fewest, most).div_ceil(sets.len());
        let sets = sets.iter().map(|&set| Subset::spread(set, graph, count)).collect_vec();
        let samples: Vec<_> =
            sets.iter().flat_map(|set| (0..set.count()).map(|index| set.get(index))).try_collect()?;
        let (expected, counts) = (float_outputs(graph, &samples)?, sets.iter().map(Samples::count).collect());
        Ok(Self { graph, judge, samples, expected, counts })
    }

    /// The ratio of noise to signal of the worst output in the worst set.
    pub(super) fn noise(&self, plan: &Plan) -> Result<f64, Error> {
        let got = self.judge.run(self.graph, plan, &self.samples)?;
        let ends = self.counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)..*end));
        Ok(ends.map(|set| noise(&got[set.clone()], &self.expected[set])).fold(0.0, f64::max))
    }

    pub(super) fn figures(&self, plan: &Plan) -> Result<Figures, Error> {
        Ok(Figures { noise: self.noise(plan)?, ..self.judge.cost(self.graph, plan)? })
    }
}
