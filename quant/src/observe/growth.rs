//! State that still grows when the calibration data ends, and so will outgrow the ranges that it gave.

use graph::{Diagnostic, Graph, Tensor};
use itertools::{Itertools, izip};

const STRETCHES: usize = 4;
/// From each stretch of the stream to the next. A state that has settled is seldom this steady in rising.
const LEAST_GROWTH: f64 = 1.1;

pub(crate) struct Growth<'g> {
    graph: &'g Graph,
    samples: usize,
    /// For each state, the most that its magnitudes have added up to in each stretch.
    sizes: Vec<[f64; STRETCHES]>,
}

impl<'g> Growth<'g> {
    pub(crate) fn new(graph: &'g Graph, samples: usize) -> Self {
        Self { graph, samples, sizes: vec![[0.0; STRETCHES]; graph.states.len()] }
    }

    /// `states` are as the sample number `index` left them.
    pub(crate) fn record(&mut self, index: usize, states: &[Tensor]) {
        for (sizes, state) in izip!(&mut self.sizes, states).filter(|(_, state)| state.dtype().is_float()) {
            let size = &mut sizes[index * STRETCHES / self.samples];
            *size = size.max(state.values().map(f64::abs).sum());
        }
    }

    pub(crate) fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let grows = |sizes: &[f64]| {
            sizes.iter().tuple_windows().all(|(before, after)| *after > before * LEAST_GROWTH)
        };
        let growing = izip!(&self.graph.states, &self.sizes).filter(move |(_, sizes)| grows(*sizes));
        growing.map(|(state, _)| {
            let problem = format!(
                "writes the state `{}`, which still grows at the end of the calibration data",
                state.name
            );
            Diagnostic::new(&self.graph[state.after].origin, problem)
                .limit("whatever passes the ranges that were measured is clipped")
                .help("calibrate on a stream as long as those that the model will meet")
        })
    }
}
