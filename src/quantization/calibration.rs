//! The user's data, as the inputs of the graph that is quantized.

use graph::{Graph, Interpreter, Op, Tensor};
use itertools::Itertools;

use crate::Options;
use crate::data::{Data, Purpose, Samples, Slot};
use crate::error::{Error, Result};

/// What lies before the graph that is quantized. Each graph's outputs are the next one's inputs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lead<'g> {
    /// What `--inputs` cut off, for data that is the whole model's.
    pub(crate) head: Option<&'g Graph>,
    /// What computes the NPU's inputs, those from the CPU among them.
    pub(crate) feeder: Option<&'g Graph>,
}

pub(crate) struct Calibration<'g> {
    samples: Samples,
    /// For each of the user's inputs, zeros if nothing reads it.
    unused: Vec<Option<Tensor>>,
    lead: Vec<Interpreter<'g>>,
    /// If the lead has state, its results for all samples, which must be run in order.
    recorded: Option<Vec<Vec<Tensor>>>,
    pub(super) notes: Vec<String>,
}

impl<'g> Calibration<'g> {
    /// The data is for the inputs of the part that was cut out if it fits those, and else for the whole model's.
    pub(crate) fn new(
        data: &Data,
        graph: &Graph,
        Lead { head, feeder }: Lead<'g>,
        options: &Options,
    ) -> Result<Self> {
        let own = Self::bind(data, feeder.unwrap_or(graph), feeder.into_iter().collect(), options);
        let head = head.filter(|head| !head.nodes().any(|(_, node)| matches!(node.op, Op::Opaque(..))));
        let whole = head.and_then(|head| {
            Self::bind(data, head, [head].into_iter().chain(feeder).collect(), &Options::new(options.target))
                .ok()
        });
        let (mut chosen, note) = match (own, whole) {
            (Ok(own), Some(_)) => (
                own,
                "the calibration data fits the whole model too, but is taken for the inputs that --inputs made",
            ),
            (Err(_), Some(whole)) => {
                (whole, "the calibration data is the whole model's, and is run through what --inputs cut off")
            }
            (own, None) => return own?.recording(),
        };
        chosen.notes.push(note.to_owned());
        chosen.recording()
    }

    fn bind(data: &Data, graph: &Graph, lead: Vec<&'g Graph>, options: &Options) -> Result<Self> {
        let (readers, ports) = (graph.readers(), &graph.inputs);
        let (mut slots, mut unused) = (Vec::new(), Vec::new());
        for (index, port) in ports.iter().enumerate() {
            let ty = graph[port.value].ty.clone();
            if ty.size() == 0 || readers[port.value].is_empty() && !graph.is_output(port.value) {
                unused.push(Some(Tensor::full(ty.dtype, &ty.shape, 0.0)));
            } else {
                let channels_last = options.layout_of(&ty.shape).is_some();
                slots.push(Slot { name: port.name.clone(), index, ty, channels_last, codes: None });
                unused.push(None);
            }
        }
        let samples =
            data.normalised_by(options.pixels.clone()).bind(&slots, ports.len(), Purpose::Calibration)?;
        let (notes, lead) = (samples.notes().collect(), lead.into_iter().map(Interpreter::new).collect());
        Ok(Self { samples, unused, lead, recorded: None, notes })
    }

    fn recording(self) -> Result<Self> {
        let mut states = self.initial_states();
        if states.iter().all(Vec::is_empty) {
            return Ok(self);
        }
        let recorded = (0..self.samples.count()).map(|index| self.led(index, &mut states)).try_collect()?;
        Ok(Self { recorded: Some(recorded), ..self })
    }

    fn initial_states(&self) -> Vec<Vec<Tensor>> {
        self.lead.iter().map(Interpreter::initial_state).collect()
    }

    fn led(&self, index: usize, states: &mut [Vec<Tensor>]) -> Result<Vec<Tensor>> {
        let mut used = self.samples.get(index)?.into_iter();
        let given =
            self.unused.iter().filter_map(|zeros| zeros.clone().or_else(|| used.next())).collect_vec();
        let led = self
            .lead
            .iter()
            .zip(states)
            .try_fold(given, |inputs, (graph, state)| graph.call(&inputs, state, |_, _| {}));
        led.map_err(|error| Error::about_layers([error]).within(format!("calibration sample {index}")))
    }

    pub(crate) fn sample(&self, index: usize) -> Result<Vec<Tensor>> {
        self.recorded.as_ref().map_or_else(
            || self.led(index, &mut self.initial_states()),
            |recorded| Ok(recorded[index].clone()),
        )
    }
}

impl quant::Samples for Calibration<'_> {
    fn count(&self) -> usize {
        self.samples.count()
    }

    fn get(&self, index: usize) -> Result<Vec<Tensor>, quant::Error> {
        self.sample(index).map_err(|error| quant::Error::Caller(error.into()))
    }
}
