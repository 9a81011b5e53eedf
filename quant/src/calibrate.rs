//! Running the samples through the float graph, and keeping what the plan needs of them.

use graph::{Diagnostic, Graph, Interpreter, Op, Reduction, Tensor, ValueId, ValueMap};
use rayon::prelude::*;

use crate::Error;
use crate::groups::{Groups, Role};
use crate::peaks::{Cells, Peaks};
use crate::pins::grid_of;

/// The calibration data. Any thread may ask for any sample, more than once.
pub trait Samples: Sync {
    fn count(&self) -> usize;

    /// The user's inputs in order, without the state. The error is a whole message.
    fn get(&self, index: usize) -> Result<Vec<Tensor>, String>;
}

impl Samples for Vec<Vec<Tensor>> {
    fn count(&self) -> usize {
        self.len()
    }

    fn get(&self, index: usize) -> Result<Vec<Tensor>, String> {
        Ok(self[index].clone())
    }
}

/// The samples are dealt out to this many batches, whatever the number of threads. That bounds the memory and
/// fixes the results.
const BATCHES: usize = 32;

/// A score below this is a mask's doing.
const MASKED: f64 = -5e3;

pub(crate) struct Calibration {
    /// For each leader that no grid pins.
    pub peaks: ValueMap<Option<Peaks>>,
    /// For each softmax without a mask, the lowest that a row's largest score has been.
    pub row_floors: ValueMap<Option<f64>>,
}

struct Batch {
    cells: ValueMap<Option<Cells>>,
    row_floors: ValueMap<Option<f64>>,
}

struct Recorder<'a> {
    graph: &'a Graph,
    groups: &'a Groups,
    samples: &'a dyn Samples,
    interpreter: Interpreter<'a>,
}

pub(crate) fn calibrate(graph: &Graph, groups: &Groups, samples: &dyn Samples) -> Result<Calibration, Error> {
    let count = samples.count();
    if count == 0 {
        return Err(Error::Other("the calibration data holds no sample".to_owned()));
    }
    let recorder = Recorder { graph, groups, samples, interpreter: Interpreter::new(graph) };
    let mut batches: Vec<_> = (0..count.min(BATCHES))
        .map(|_| Batch { cells: graph.table(None), row_floors: graph.table(None) })
        .collect();
    if graph.states.is_empty() {
        let outcomes = batches.par_iter_mut().enumerate().with_max_len(1).map(|(first, batch)| {
            (first..count)
                .step_by(BATCHES)
                .try_for_each(|index| recorder.record(index, batch, &mut Vec::new()))
        });
        outcomes.collect::<Vec<_>>().into_iter().collect::<Result<(), _>>()?;
    } else {
        let mut state = recorder.interpreter.initial_state();
        (0..count).try_for_each(|index| recorder.record(index, &mut batches[index % BATCHES], &mut state))?;
    }

    let row_floor = |id| batches.iter().filter_map(|batch| batch.row_floors[id]).reduce(f64::min);
    let row_floors = graph.nodes().map(|(id, _)| row_floor(id)).collect();
    let peaks = graph.nodes().map(|(id, node)| {
        let cells: Option<_> = batches.iter_mut().map(|batch| batch.cells[id].take()).collect();
        Some(Peaks::new(&node.ty, cells?, count))
    });
    Ok(Calibration { peaks: peaks.collect(), row_floors })
}

impl Recorder<'_> {
    fn record(&self, index: usize, batch: &mut Batch, state: &mut Vec<Tensor>) -> Result<(), Error> {
        let inputs = self.samples.get(index).map_err(Error::Other)?;
        let in_sample = |diagnostic: Diagnostic| Diagnostic {
            problem: format!("{} in calibration sample {index}", diagnostic.problem),
            ..diagnostic
        };
        for (port, input) in self.graph.inputs.iter().zip(&inputs) {
            if input.as_floats().unwrap_or_default().iter().fold(false, |found, x| found | x.is_nan()) {
                let problem = Diagnostic::new(&self.graph[port.value].origin, "holds NaN");
                return Err(in_sample(problem).help("mend that sample, or leave it out").into());
            }
        }
        let outcome = self.interpreter.call(&inputs, state, |id, value| self.observe(id, value, batch));
        outcome.map(drop).map_err(|diagnostic| in_sample(diagnostic).into())
    }

    fn observe(&self, id: ValueId, value: &Tensor, batch: &mut Batch) {
        let (node, Some(elements)) = (&self.graph[id], value.as_floats()) else { return };
        if self.groups.roles[id] == Role::Leader && grid_of(&node.op).is_none() {
            batch.cells[id].get_or_insert_with(|| Cells::new(&node.ty)).record(elements);
        }
        for &reader in &self.groups.readers[id] {
            if let (&Op::Softmax { axis, .. }, [_]) =
                (&self.graph[reader].op, &self.graph[reader].operands[..])
                && let Ok(tops) =
                    (Op::Reduce { reduction: Reduction::Max, axes: vec![axis] }).evaluate(&[value])
            {
                let floor = &mut batch.row_floors[reader];
                *floor = tops.values().filter(|&top| top > MASKED).chain(*floor).reduce(f64::min);
            }
        }
    }
}
