//! The calibration data.

use graph::{Graph, Interpreter, Tensor, ValueId};
use rayon::prelude::*;

use crate::Error;

/// Any thread may ask for any sample, more than once.
pub trait Samples: Sync {
    fn count(&self) -> usize;

    /// The user's inputs in order, without the state.
    fn get(&self, index: usize) -> Result<Vec<Tensor>, Error>;
}

impl Samples for Vec<Vec<Tensor>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn get(&self, index: usize) -> Result<Vec<Tensor>, Error> {
        Ok(self[index].clone())
    }
}

/// Some of the samples.
pub(crate) struct Subset<'a> {
    all: &'a dyn Samples,
    indices: Vec<usize>,
}

impl<'a> Subset<'a> {
    pub(crate) fn new(all: &'a dyn Samples, indices: impl Iterator<Item = usize>) -> Self {
        Self { all, indices: indices.collect() }
    }

    /// At most `count`, from all over the data. A model with state needs its samples in order, and gets the first.
    pub(crate) fn spread(all: &'a dyn Samples, graph: &Graph, count: usize) -> Self {
        let count = count.min(all.count());
        Self::new(
            all,
            (0..count).map(|turn| if graph.states.is_empty() { turn * all.count() / count } else { turn }),
        )
    }
}

impl Samples for Subset<'_> {
    fn count(&self) -> usize {
        self.indices.len()
    }

    fn get(&self, index: usize) -> Result<Vec<Tensor>, Error> {
        self.all.get(self.indices[index])
    }
}

/// Runs the samples in float. For each, it gives the outputs, and what `see` has made of the values.
pub(crate) fn watch<T: Default + Send>(
    graph: &Graph,
    samples: &dyn Samples,
    see: impl Fn(&mut T, ValueId, &Tensor) + Sync,
) -> Result<Vec<(Vec<Tensor>, T)>, Error> {
    let interpreter = Interpreter::new(graph);
    let call = |index: usize, state: &mut Vec<Tensor>| {
        let mut seen = T::default();
        Ok((interpreter.call(&samples.get(index)?, state, |id, value| see(&mut seen, id, value))?, seen))
    };
    let mut state = interpreter.initial_state();
    let calls: Vec<_> = match state.is_empty() {
        true => (0..samples.count()).into_par_iter().map(|index| call(index, &mut Vec::new())).collect(),
        false => (0..samples.count()).map(|index| call(index, &mut state)).collect(),
    };
    calls.into_iter().collect()
}

pub(crate) fn float_outputs(graph: &Graph, samples: &dyn Samples) -> Result<Vec<Vec<Tensor>>, Error> {
    Ok(watch(graph, samples, |(), _, _| {})?.into_iter().map(|(outputs, ())| outputs).collect())
}
