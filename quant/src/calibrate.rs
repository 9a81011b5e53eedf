//! Running the samples through the float graph, and keeping what the plan needs of them.

use graph::{Diagnostic, Graph, Interpreter, Op, Port, Reduction, Tensor, ValueId, ValueMap};
use rayon::prelude::*;

use crate::Error;
use crate::equalize::{Gains, amplify};
use crate::groups::{Groups, Role};
use crate::growth::Growth;
use crate::peaks::{Cells, Peaks};
use crate::pins::grid_of;
use crate::weights::sample_windows;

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

/// The first calibration sample, and what the float model makes of it.
#[derive(Clone, Debug)]
pub struct Witness {
    pub inputs: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
}

pub(crate) struct Calibration {
    pub witness: Option<Witness>,
    /// For each leader that no grid pins.
    pub peaks: ValueMap<Option<Peaks>>,
    /// For each argmax, and each softmax without a mask, the lowest that a row's largest score has been.
    pub row_floors: ValueMap<Option<f64>>,
    /// For each convolution, some of the windows that it read, batch by batch.
    pub windows: ValueMap<Vec<Vec<f32>>>,
    pub warnings: Vec<Diagnostic>,
}

impl Calibration {
    /// Makes this the calibration of the graph with gains.
    pub(crate) fn amplify(&mut self, graph: &Graph, gains: &Gains) {
        for (id, node) in graph.nodes() {
            if let (Some(peaks), Some(gains)) = (&mut self.peaks[id], gains.get(&id)) {
                peaks.amplify(gains);
            }
            if let Some(gains) = node.operands.first().and_then(|x| gains.get(x)) {
                self.windows[id].iter_mut().for_each(|windows| amplify(windows, gains));
            }
        }
    }
}

/// What one batch of samples has shown so far.
#[derive(Clone)]
struct Batch {
    witness: Option<Witness>,
    cells: ValueMap<Option<Cells>>,
    row_floors: ValueMap<Option<f64>>,
    windows: ValueMap<Vec<f32>>,
    warning: Option<Diagnostic>,
}

struct Recorder<'a> {
    graph: &'a Graph,
    groups: &'a Groups,
    samples: &'a dyn Samples,
    interpreter: Interpreter<'a>,
    quotas: &'a ValueMap<usize>,
}

/// `quotas` says how many windows to keep of each convolution.
pub(crate) fn calibrate(
    graph: &Graph,
    groups: &Groups,
    samples: &dyn Samples,
    quotas: &ValueMap<usize>,
) -> Result<Calibration, Error> {
    let count = samples.count();
    if count == 0 {
        return Err(Error::Other("the calibration data holds no sample".to_owned()));
    }
    let recorder = Recorder { graph, groups, samples, interpreter: Interpreter::new(graph), quotas };
    let empty = Batch {
        witness: None,
        cells: graph.table(None),
        row_floors: graph.table(None),
        windows: graph.table(Vec::new()),
        warning: None,
    };
    let mut batches = vec![empty; count.min(BATCHES)];
    let mut growth = Growth::new(graph, count);
    if graph.states.is_empty() {
        let outcomes = batches.par_iter_mut().enumerate().with_max_len(1).map(|(first, batch)| {
            (first..count)
                .step_by(BATCHES)
                .try_for_each(|index| recorder.record(index, batch, &mut Vec::new()))
        });
        outcomes.collect::<Vec<_>>().into_iter().collect::<Result<(), _>>()?;
    } else {
        let mut state = recorder.interpreter.initial_state();
        for index in 0..count {
            recorder.record(index, &mut batches[index % BATCHES], &mut state)?;
            growth.record(index, &state);
        }
    }

    let mut calibration = Calibration {
        witness: batches[0].witness.take(),
        peaks: graph.table(None),
        row_floors: graph.table(None),
        windows: graph.table(Vec::new()),
        warnings: batches
            .iter_mut()
            .find_map(|batch| batch.warning.take())
            .into_iter()
            .chain(growth.warnings())
            .collect(),
    };
    for (id, node) in graph.nodes() {
        let cells: Option<_> = batches.iter_mut().map(|batch| batch.cells[id].take()).collect();
        calibration.peaks[id] = cells.map(|cells| Peaks::new(&node.ty, cells, count));
        calibration.row_floors[id] = batches.iter().filter_map(|batch| batch.row_floors[id]).reduce(f64::min);
        let windows = batches.iter_mut().map(|batch| std::mem::take(&mut batch.windows[id]));
        calibration.windows[id] = windows.filter(|windows| !windows.is_empty()).collect();
    }
    Ok(calibration)
}

impl Recorder<'_> {
    fn record(&self, index: usize, batch: &mut Batch, state: &mut Vec<Tensor>) -> Result<(), Error> {
        let inputs = self.samples.get(index).map_err(Error::Other)?;
        let in_sample = |diagnostic: Diagnostic| Diagnostic {
            problem: format!("{} in calibration sample {index}", diagnostic.problem),
            ..diagnostic
        };
        let first_nan = |ports: &[Port], tensors: &[Tensor], problem: &str| {
            let has_nan =
                |x: &Tensor| x.as_floats().unwrap_or_default().iter().fold(false, |nan, x| nan | x.is_nan());
            let (port, _) = ports.iter().zip(tensors).find(|(_, tensor)| has_nan(tensor))?;
            Some(in_sample(Diagnostic::new(&self.graph[port.value].origin, problem)))
        };
        if let Some(refusal) = first_nan(&self.graph.inputs, &inputs, "holds NaN") {
            return Err(refusal.help("mend that sample, or leave it out").into());
        }
        let outputs =
            self.interpreter.call(&inputs, state, |id, value| self.observe(id, value, index, batch));
        let outputs = outputs.map_err(in_sample)?;
        let warning = first_nan(&self.graph.outputs, &outputs, "gives NaN");
        let warning = warning
            .map(|warning| warning.limit("a quantized value cannot be NaN, and will be some number instead"));
        batch.warning = batch.warning.take().or(warning);
        if index == 0 {
            batch.witness = Some(Witness { inputs, outputs });
        }
        Ok(())
    }

    fn observe(&self, id: ValueId, value: &Tensor, sample: usize, batch: &mut Batch) {
        let Self { graph, groups, .. } = *self;
        let (node, Some(elements)) = (&graph[id], value.as_floats()) else { return };
        let measured = match groups.roles[id] {
            Role::Leader => grid_of(&node.op).is_none(),
            // The checker compares the parts that make up a value.
            Role::Feeder => {
                matches!(graph[groups.readers[id][0]].op, Op::Concat { .. } | Op::Select | Op::Pad { .. })
            }
            Role::Exact | Role::Constant | Role::Copy => false,
        };
        if measured {
            batch.cells[id].get_or_insert_with(|| Cells::new(&node.ty)).record(elements);
        }
        for &reader in &groups.readers[id] {
            match (&graph[reader].op, &graph[reader].operands[..]) {
                (op @ Op::Convolution { .. }, &[x, ..]) if x == id => {
                    let turn = (sample, self.samples.count());
                    sample_windows(op, value, self.quotas[reader], turn, &mut batch.windows[reader]);
                }
                (&(Op::Softmax { axis, .. } | Op::ArgMax { axis }), [_]) => {
                    let tops = Op::Reduce { reduction: Reduction::Max, axes: vec![axis] }.evaluate(&[value]);
                    let tops = tops.iter().flat_map(Tensor::values).filter(|&top| top > MASKED);
                    batch.row_floors[reader] = tops.chain(batch.row_floors[reader]).reduce(f64::min);
                }
                _ => {}
            }
        }
    }
}
