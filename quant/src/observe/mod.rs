//! Running the samples through the float graph, and keeping what the plan needs of them.

mod clipping;
mod extremes;
mod growth;
mod inputs;
mod patches;
mod samples;

use graph::masks::{HUGE, is_masked_score};
use graph::{Diagnostic, Graph, Interpreter, Op, Port, Reduction, Tensor, ValueId, ValueMap};
use rayon::prelude::*;

use self::extremes::Cells;
pub(crate) use self::extremes::Extremes;
use self::growth::Growth;
use self::inputs::Glance;
use self::patches::sample_patches;
pub use self::samples::Samples;
pub(crate) use self::samples::{Subset, float_outputs, watch};
use crate::Error;
use crate::analysis::{Groups, Role};

/// The samples are dealt out to this many batches, whatever the number of threads. That bounds the memory and
/// fixes the results.
const BATCHES: usize = 32;

/// What the ranges can be chosen from.
pub(crate) enum Evidence {
    /// The user's calibration data.
    Calibration(Statistics),
    /// The one input that the model was exported with. It only hints at a range.
    Example(Statistics),
    /// Nothing but the graph.
    Absent,
}

impl Evidence {
    pub(crate) fn calibration(&self) -> Option<&Statistics> {
        match self {
            Self::Calibration(statistics) => Some(statistics),
            Self::Example(_) | Self::Absent => None,
        }
    }

    pub(crate) fn example(&self) -> Option<&Statistics> {
        match self {
            Self::Example(statistics) => Some(statistics),
            Self::Calibration(_) | Self::Absent => None,
        }
    }
}

/// What the float model did on some samples.
pub(crate) struct Statistics {
    /// For each leader that no grid pins.
    pub extremes: ValueMap<Option<Extremes>>,
    /// For each argmax, and each softmax without a mask, the lowest that a row's largest score has been.
    pub row_floors: ValueMap<Option<f64>>,
    /// For each convolution, some of the patches that it read, batch by batch.
    pub patches: ValueMap<Vec<Vec<f32>>>,
    /// For each output, and each value that an argmax reads, the sum of its squares in an average sample.
    pub energies: ValueMap<f64>,
    pub warnings: Vec<Diagnostic>,
    /// Whether a warning blames an input for the infinities.
    pub has_infinite_input: bool,
}

/// What one batch of samples has shown so far.
#[derive(Clone)]
struct Batch {
    cells: ValueMap<Option<Cells>>,
    row_floors: ValueMap<Option<f64>>,
    patches: ValueMap<Vec<f32>>,
    energies: ValueMap<f64>,
    warning: Option<Diagnostic>,
    /// For each sample, a glance at each input.
    glances: Vec<Vec<Glance>>,
}

struct Recorder<'a> {
    graph: &'a Graph,
    groups: &'a Groups,
    samples: &'a dyn Samples,
    interpreter: Interpreter<'a>,
    quotas: &'a ValueMap<usize>,
}

/// `quotas` says how many patches to keep of each convolution.
pub(crate) fn observe(
    graph: &Graph,
    groups: &Groups,
    samples: &dyn Samples,
    quotas: &ValueMap<usize>,
) -> Result<Statistics, Error> {
    let count = samples.count();
    if count == 0 {
        return Err(Error::invalid("the calibration data holds no sample"));
    }
    let recorder = Recorder { graph, groups, samples, interpreter: Interpreter::new(graph), quotas };
    let empty = Batch {
        cells: graph.table(None),
        row_floors: graph.table(None),
        patches: graph.table(Vec::new()),
        energies: graph.table(0.0),
        warning: None,
        glances: Vec::new(),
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

    let is_read =
        |&Port { value, .. }: &Port| !groups.readers[value].is_empty() && graph[value].ty.size() > 0;
    let glances = batches.iter_mut().flat_map(|batch| batch.glances.drain(..)).collect();
    let faults = inputs::faults(graph, glances, is_read);
    let nan = batches.iter_mut().find_map(|batch| batch.warning.take());
    let mut statistics = Statistics {
        extremes: graph.table(None),
        row_floors: graph.table(None),
        patches: graph.table(Vec::new()),
        energies: graph.table(0.0),
        warnings: faults.warnings.into_iter().chain(nan).chain(growth.warnings()).collect(),
        has_infinite_input: faults.blames_infinity,
    };
    for (id, node) in graph.nodes() {
        let cells: Option<_> = batches.iter_mut().map(|batch| batch.cells[id].take()).collect();
        statistics.extremes[id] = cells.map(|cells| Extremes::new(&node.ty, cells, count));
        statistics.row_floors[id] = batches.iter().filter_map(|batch| batch.row_floors[id]).reduce(f64::min);
        statistics.energies[id] = batches.iter().map(|batch| batch.energies[id]).sum::<f64>() / count as f64;
        let patches = batches.iter_mut().map(|batch| std::mem::take(&mut batch.patches[id]));
        statistics.patches[id] = patches.filter(|patches| !patches.is_empty()).collect();
    }
    Ok(statistics)
}

impl Recorder<'_> {
    fn record(&self, index: usize, batch: &mut Batch, state: &mut Vec<Tensor>) -> Result<(), Error> {
        let inputs = self.samples.get(index)?;
        let in_sample = |diagnostic: Diagnostic| Diagnostic {
            problem: format!("{} in calibration sample {index}", diagnostic.problem),
            ..diagnostic
        };
        let first_nan = |ports: &[Port], tensors: &[Tensor], problem: &str| {
            let has_nan =
                |x: &Tensor| x.as_floats().unwrap_or_default().iter().fold(false, |nan, x| nan | x.is_nan());
            let (port, _) = ports.iter().zip(tensors).find(|(_, tensor)| has_nan(tensor))?;
            Some(in_sample(
                Diagnostic::new(&self.graph[port.value].origin, problem).caused_by(graph::Cause::BadInput),
            ))
        };
        if let Some(refusal) = first_nan(&self.graph.inputs, &inputs, "holds NaN") {
            return Err(refusal.help("mend that sample, or leave it out").into());
        }
        let outputs =
            self.interpreter.call(&inputs, state, |id, value| self.observe(id, value, index, batch));
        let outputs = outputs.map_err(in_sample)?;
        let glances: Vec<_> = inputs.iter().map(|input| Glance::of(index, input, &outputs)).collect();
        let warning = first_nan(&self.graph.outputs, &outputs, "gives NaN")
            .filter(|_| !glances.iter().any(|glance| glance.is_infinite()));
        batch.glances.push(glances);
        let warning = warning
            .map(|warning| warning.limit("a quantized value cannot be NaN, and will be some number instead"));
        batch.warning = batch.warning.take().or(warning);
        Ok(())
    }

    fn observe(&self, id: ValueId, value: &Tensor, sample: usize, batch: &mut Batch) {
        let Self { graph, groups, .. } = *self;
        if graph.outputs.iter().any(|port| port.value == id)
            || groups.readers[id].iter().any(|&reader| matches!(graph[reader].op, Op::ArgMax { .. }))
        {
            let ordinary = value.values().filter(|&x| x.abs() < HUGE && !is_masked_score(x));
            batch.energies[id] += ordinary.map(|x| x * x).sum::<f64>();
        }
        let (node, Some(elements)) = (&graph[id], value.as_floats()) else { return };
        let measured = match groups.roles[id] {
            Role::Leader => node.op.grid().is_none(),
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
                    sample_patches(op, value, self.quotas[reader], turn, &mut batch.patches[reader]);
                }
                (&(Op::Softmax { axis, .. } | Op::ArgMax { axis }), [_]) => {
                    let tops = Op::Reduce { reduction: Reduction::Max, axes: vec![axis] }.evaluate(&[value]);
                    let tops = tops
                        .iter()
                        .flat_map(Tensor::values)
                        .filter(|&top| !is_masked_score(top) && !top.is_nan());
                    batch.row_floors[reader] = tops.chain(batch.row_floors[reader]).reduce(f64::min);
                }
                _ => {}
            }
        }
    }
}
