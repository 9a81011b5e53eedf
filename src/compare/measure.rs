//! Running the samples, and keeping the sums.

use std::collections::HashMap;
use std::path::Path;

use graph::{Graph, Interpreter, Op, OutputKind as Kind, Tensor, ValueId, ValueMap};
use itertools::{Itertools, izip};
use rayon::prelude::*;

use super::layers::{self, Layer};
use super::{Comparison, LayerReport, Table, source};
use crate::data::{Data, Labels, Purpose, Samples};
use crate::error::{Error, Result};
use crate::pipeline::Core;
use crate::program::Session;
use crate::score::Score;
use crate::spot::Spot;
use crate::tally::{Histogram, Noise, Share};
use crate::{ElementType, Layout, Port, Program};

/// This many samples set the extent of the histograms.
const FIRST_LOOK: usize = 4;
/// A histogram shows at least this share of the range beyond each of its ends.
const MARGIN: f64 = 0.1;

struct Bench<'a> {
    graph: &'a Graph,
    program: &'a Program,
    samples: &'a Samples,
    labels: Option<Labels>,
    kinds: Vec<Kind>,
    interpreter: Interpreter<'a>,
    session: Session<'a>,
    probed: Vec<Layer>,
    /// Each value's place in `probed`.
    places: ValueMap<Option<usize>>,
}

/// The state of each of the three runs.
struct States {
    lowered: Vec<tosa::Tensor>,
    float: Vec<Tensor>,
    replayed: Vec<Tensor>,
}

struct Sums {
    outputs: Vec<Score>,
    layers: Vec<LayerSums>,
}

struct LayerSums {
    own: Noise,
    total: Noise,
    clipped: Share,
    histogram: Histogram,
}

pub(super) fn measure(model: &Path, program: &Program, data: &Data) -> Result<Comparison> {
    let options = program.interface.recorded_options().ok_or_else(|| {
        Error::new("the lowered model has no .io.json that says how it was made")
            .help("lower it again, and keep the .io.json beside it")
    })?;
    let graph = Core::build(model, &options)?.graph;
    check_ports(&graph, program, model)?;
    // The outputs stay the model's own. If it is another model's, the probes will not fit either.
    let graph = &program.interface.restructuring.apply(graph.clone()).unwrap_or(graph);
    let samples = &program.samples(data, Purpose::Calibration)?;
    let mut notes = samples.notes().collect_vec();
    let source = source::of(program, samples, &mut notes)?;
    let program = source.as_ref().unwrap_or(program);
    let probed = match program.code.binaries().next() {
        Some(_) => Vec::new(),
        None => layers::find(graph, program).unwrap_or_else(|| {
            let cause = "another model, or another version of tosaic, gave these layers";
            notes.push(format!("only the outputs are compared: {cause}"));
            Vec::new()
        }),
    };
    let mut places = graph.table(None);
    probed.iter().enumerate().for_each(|(place, layer)| places[layer.value] = Some(place));
    let (interpreter, session) = (Interpreter::new(graph), Session::new(program)?);
    let (labels, kinds) = (data.labels(samples, &mut notes)?, Kind::of_outputs(graph));
    let bench = Bench { graph, program, samples, labels, kinds, interpreter, session, probed, places };
    let Sums { outputs, layers } = bench.sum_all()?;

    let outputs = izip!(&program.interface.outputs, &bench.kinds, outputs);
    let outputs = outputs.map(|(port, &kind, score)| score.report(&port.name, kind)).collect_vec();
    if bench.labels.is_some() && outputs.iter().all(|output| output.accuracy.is_none()) {
        notes.push("the `labels` are not used: no output has one class for each of them".to_owned());
    }
    let steps = bench.probed.iter().counts_by(|layer| &layer.origins[0].node);
    let layers = layers.into_iter().enumerate().map(|(position, sums)| bench.report(position, sums, &steps));
    let mut layers = layers.collect_vec();
    bench.blame_ports(&mut layers, &mut notes)?;
    Ok(Comparison {
        samples: samples.count(),
        outputs,
        layers: layers.into_iter().sorted_by(|a, b| a.own_sqnr_db.total_cmp(&b.own_sqnr_db)).collect(),
        notes,
        cycles: program.interface.cycles.clone(),
        tables: program
            .code
            .graphs()
            .enumerate()
            .flat_map(|(part, graph)| tables(&bench.probed, part, graph))
            .collect(),
    })
}

fn check_ports(graph: &Graph, program: &Program, model: &Path) -> Result<()> {
    let types = |ports: &[graph::Port]| ports.iter().map(|port| graph[port.value].ty.clone()).collect_vec();
    let (inputs, given) = (types(&graph.inputs), &program.interface.inputs);
    let same = inputs.len() == given.len()
        && izip!(inputs, given).all(|(ty, port)| port.as_ref().is_none_or(|port| port.torch_type() == ty))
        && types(&graph.outputs).into_iter().eq(program.interface.outputs.iter().map(Port::torch_type));
    let error =
        || Error::new(format!("{} has other inputs or outputs than the lowered model", model.display()));
    if same { Ok(()) } else { Err(error().help("give the model that it was lowered from")) }
}

impl Bench<'_> {
    /// Adds up in the samples' order, whatever the number of threads.
    fn sum_all(&self) -> Result<Sums> {
        let (extents, count) = (&self.extents()?, self.samples.count());
        let mut states = self.initial_states();
        let mut total = self.sum_one(0, &mut states, extents)?;
        for chunk in &(1..count).chunks(4 * rayon::current_num_threads()) {
            let sums: Vec<_> = if self.graph.states.is_empty() {
                let one = |index| self.sum_one(index, &mut self.initial_states(), extents);
                chunk.collect_vec().into_par_iter().map(one).collect()
            } else {
                chunk
                    .map(|index| self.sum_one(index, &mut states, extents))
                    .take_while_inclusive(Result::is_ok)
                    .collect()
            };
            total = sums.into_iter().fold_ok(total, Sums::merged)?;
        }
        Ok(total)
    }

    fn initial_states(&self) -> States {
        let float = self.interpreter.initial_state();
        States { lowered: self.session.initial_state(), replayed: float.clone(), float }
    }

    /// For each layer, a span that holds its range and the first samples' values.
    fn extents(&self) -> Result<Vec<[f64; 2]>> {
        let with_margin = |[low, high]: [f64; 2]| [low - MARGIN * (high - low), high + MARGIN * (high - low)];
        // A float's range would dwarf its values.
        let is_float = |layer: &Layer| layer.dtype.is_float();
        let start = |layer: &Layer| if is_float(layer) { [-1.0, 1.0] } else { with_margin(layer.range) };
        let mut extents = self.probed.iter().map(start).collect_vec();
        let mut state = self.interpreter.initial_state();
        for index in (0..self.samples.count().min(FIRST_LOOK)).take_while(|_| !self.probed.is_empty()) {
            self.run_float(&self.samples.get(index)?, &mut state, |place, tensor| {
                let finite = self.probed[place].equalised(tensor).filter(|x| x.is_finite());
                extents[place] = finite.fold(extents[place], |[low, high], x| [low.min(x), high.max(x)]);
            })?;
        }
        Ok(extents)
    }

    /// With zeros for the inputs that nothing reads.
    fn all_inputs(&self, sample: &[Tensor]) -> Vec<Tensor> {
        let mut used = sample.iter().cloned();
        let inputs = self.graph.inputs.iter().zip(&self.program.interface.inputs).map(|(core, port)| {
            let ty = &self.graph[core.value].ty;
            port.as_ref().and_then(|_| used.next()).unwrap_or_else(|| Tensor::full(ty.dtype, &ty.shape, 0.0))
        });
        inputs.collect()
    }

    /// An input far from zero has a fine ratio of its own, whatever its rounding costs. So one that is the main loss
    /// gets the ratio that it leaves the output. `layers` are in the order of `probed`.
    fn blame_ports(&self, layers: &mut [LayerReport], notes: &mut Vec<String>) -> Result<()> {
        let sample = |index| Ok(self.all_inputs(&self.samples.get(index)?));
        for blame in Spot::run(self.program, self.graph, self.samples.count(), sample)?.blames()? {
            notes.push(blame.note(self.program));
            if let Some(place) = blame.input.and_then(|input| self.places[self.graph.inputs[input].value]) {
                layers[place].own_sqnr_db = layers[place].own_sqnr_db.min(blame.sqnr_db);
            }
        }
        Ok(())
    }

    /// `observe` gets each layer's place and value, which it may replace.
    fn run_float(
        &self,
        sample: &[Tensor],
        state: &mut Vec<Tensor>,
        mut observe: impl FnMut(usize, &mut Tensor),
    ) -> Result<Vec<Tensor>> {
        let at_layers = |id: ValueId, tensor: &mut Tensor| {
            self.places[id].into_iter().for_each(|place| observe(place, tensor))
        };
        self.interpreter
            .call(&self.all_inputs(sample), state, at_layers)
            .map_err(|error| Error::about_layers([error]))
    }

    fn sum_one(&self, index: usize, states: &mut States, extents: &[[f64; 2]]) -> Result<Sums> {
        let sample = self.samples.get(index)?;
        let mut codes: HashMap<_, _> = self.probed.iter().map(|layer| (layer.tensor, None)).collect();
        let mut keep = |id, tensor: &tosa::Tensor| {
            codes.entry(id).and_modify(|slot| *slot = Some(tensor.clone()));
        };
        let got = self.session.call(&sample, &mut states.lowered, Some(&mut keep))?;
        let stored = |place: usize, like: &Tensor| {
            let layer: &Layer = &self.probed[place];
            layer.decode(codes[&layer.tensor].as_ref().expect("the executor shows every result"), like)
        };

        let mut layers = Vec::new();
        let expected = self.run_float(&sample, &mut states.float, |place, float| {
            let layer = &self.probed[place];
            layers.push(LayerSums {
                own: Noise::default(),
                total: layer.noise(self.graph, &stored(place, float), float),
                clipped: layer.clipped(self.graph, float),
                histogram: Histogram::of(extents[place], layer.equalised(float)),
            });
        })?;
        if !self.probed.is_empty() {
            self.run_float(&sample, &mut states.replayed, |place, ideal| {
                let stored = stored(place, ideal);
                layers[place].own = self.probed[place].noise(self.graph, &stored, ideal);
                *ideal = stored;
            })?;
        }
        let labels = self.labels.as_ref().map_or(Vec::new(), |labels| labels.of(index));
        let outputs = izip!(&self.program.interface.outputs, &self.kinds, &got, &expected);
        let outputs = outputs.map(|(port, &kind, got, expected)| {
            let channels_last = port.layout == Some(Layout::Nhwc);
            Score::of(kind, got, expected).labelled(kind, [got, expected], &labels, channels_last)
        });
        Ok(Sums { outputs: outputs.collect(), layers })
    }

    /// `steps` counts the layers of each exported node.
    fn report(&self, position: usize, sums: LayerSums, steps: &HashMap<&String, usize>) -> LayerReport {
        let layer = &self.probed[position];
        let (first, rest) = layer.origins.split_first().expect("a value has its own origin");
        let magnitude = layer.range[1].max(-layer.range[0]);
        LayerReport {
            layer: first.label().to_owned(),
            node: first.node.clone(),
            operator: if first.operator.is_empty() { "input".into() } else { first.operator.clone() },
            step: (steps[&first.node] > 1).then(|| match &self.graph[layer.value].op {
                Op::Map(function) => <&str>::from(function).to_owned(),
                Op::Binary(op) => op.to_string(),
                Op::Convolution { windows, groups: 1 } if windows.is_empty() => "linear".to_owned(),
                Op::Convolution { windows, .. } if windows.is_empty() => "affine".to_owned(),
                op => op.name().to_owned(),
            }),
            fused: rest.iter().map(|origin| origin.label().to_owned()).collect(),
            position,
            dtype: ElementType::of_tosa(layer.dtype),
            range: layer.range,
            own_sqnr_db: sums.own.sqnr_db_within(magnitude),
            sqnr_db: sums.total.sqnr_db_within(magnitude),
            clipped: sums.clipped.value().unwrap_or(0.0),
            histogram: sums.histogram,
        }
    }
}

impl Sums {
    fn merged(self, other: Self) -> Self {
        let outputs = izip!(self.outputs, other.outputs).map(|(a, b)| a.merged(b));
        let layers = izip!(self.layers, other.layers).map(|(a, b)| LayerSums {
            own: a.own.merged(b.own),
            total: a.total.merged(b.total),
            clipped: a.clipped.merged(b.clipped),
            histogram: a.histogram.merged(&b.histogram),
        });
        Self { outputs: outputs.collect(), layers: layers.collect() }
    }
}

/// Each distinct table, under the first layer that uses it: the one whose result it leads to.
fn tables(layers: &[Layer], part: usize, lowered: &tosa::Graph) -> Vec<Table> {
    let mut labels: HashMap<_, _> = layers
        .iter()
        .filter(|layer| layer.tensor.0 == part)
        .map(|layer| (layer.tensor.1, layer.origins[0].label()))
        .collect();
    for operator in lowered.operators().iter().rev() {
        if let Some(&label) = labels.get(&operator.output) {
            operator.inputs.iter().for_each(|&input| _ = labels.entry(input).or_insert(label));
        }
    }
    let lookups = lowered.operators().iter().filter(|operator| operator.op == tosa::Op::Table);
    let tables =
        lookups.filter_map(|operator| Some((operator.output, lowered.constant(operator.inputs[1])?)));
    let table = |(result, entries): (tosa::TensorId, &tosa::Tensor)| Table {
        layer: labels.get(&result).copied().unwrap_or(&lowered[result].name).to_owned(),
        dtype: ElementType::of_tosa(entries.dtype()),
        entries: entries.to_floats(),
    };
    tables.unique_by(|(_, entries)| entries.to_ints()).map(table).collect()
}
