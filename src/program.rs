//! A lowered model, and running it as the board would.

use std::fmt;
use std::sync::{Arc, LazyLock};

use graph::{Op, Span, Tensor};
use itertools::Itertools;
use rayon::prelude::*;

use crate::array::{Array, joined};
use crate::data::{Data, Purpose, Samples, Slot};
use crate::engine::{Body, Code, Engine, Observer};
use crate::error::{Diagnostic, Result};
use crate::interface::{Interface, Padding, Part, Port};
use crate::plan::SramFit;
use crate::score::OutputReport;
use crate::{Layout, Objective};

/// A TOSA graph, or what Vela compiled for an Ethos-U, with the interface that says how to call it. With
/// [`Options::cpu`](crate::Options::cpu) it may be several such parts, and parts for the CPU between them.
#[derive(Clone)]
pub struct Program {
    pub(crate) code: Code,
    pub(crate) interface: Interface,
    pub(crate) warnings: Vec<Diagnostic>,
    /// Of all that the NPU runs.
    pub(crate) quantized: Option<Arc<quant::Quantized>>,
    /// The first calibration sample, with a tensor for each of the model's inputs.
    pub(crate) first_sample: Option<Vec<Tensor>>,
    /// How many calibration samples were checked, and what they showed.
    pub(crate) accuracy: Option<(usize, Vec<OutputReport>)>,
    /// What was searched for, if anything.
    pub(crate) objective: Option<Objective>,
    pub(crate) sram_fit: Option<SramFit>,
}

impl Program {
    pub(crate) fn new(code: Code, interface: Interface) -> Self {
        Self {
            code,
            interface,
            warnings: Vec::new(),
            quantized: None,
            first_sample: None,
            accuracy: None,
            objective: None,
            sram_fit: None,
        }
    }

    pub(crate) fn has_cpu_parts(&self) -> bool {
        self.interface.wiring.is_some()
    }

    /// Each part that the NPU runs, as a program of its own.
    pub(crate) fn npu_parts(&self) -> Vec<Self> {
        if !self.has_cpu_parts() {
            return vec![self.clone()];
        }
        let program = |part: &Part<Body>| {
            let [inputs, outputs] = self.code.ports_of(part);
            let interface = Interface::of_ports(inputs.iter().cloned().map(Some).collect(), outputs.clone());
            Self::new(Code::whole(part.body.clone(), [inputs, outputs]), interface)
        };
        self.code.parts.iter().filter(|part| !matches!(part.body, Body::Cpu(_))).map(program).collect()
    }

    /// What the user should look into, although the model was lowered.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// Each output against the float model's, on some of the calibration samples. It is empty if there were none.
    pub fn accuracy(&self) -> &[OutputReport] {
        self.accuracy.as_ref().map_or(&[], |(_, outputs)| outputs)
    }

    /// What the quantizer decided. A float program has no plan, and nor has one that was opened.
    pub fn plan(&self) -> Option<crate::Plan> {
        Some(crate::Plan::new(self.quantized.as_ref()?.save(), self.sram_fit.as_ref()))
    }

    /// The TOSA graph. A `.tflite` or a `.pte` holds none, and gives an empty one. Of a model with CPU parts, it is
    /// the first NPU part.
    pub fn graph(&self) -> &tosa::Graph {
        static EMPTY: LazyLock<tosa::Graph> = LazyLock::new(tosa::Graph::new);
        self.code.graphs().next().unwrap_or(&EMPTY)
    }

    /// The first one, with a tensor for each input that the file has.
    pub(crate) fn calibration_sample(&self) -> Option<Vec<Tensor>> {
        let inputs = self.first_sample.as_ref()?.iter().zip(&self.interface.inputs);
        Some(inputs.filter(|(_, port)| port.is_some()).map(|(input, _)| input.clone()).collect())
    }

    /// The ports.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// Runs every sample, and gives one array for each output, in PyTorch's types.
    ///
    /// Integer results are those of TOSA's specification, bit for bit, or for a `.tflite` or a `.pte` those of the
    /// simulated NPU. State is carried from one sample to the next.
    /// Results are arranged as the samples were: along the batch axis, or along one more axis in front. For a
    /// single sample, an output that is [padded](Port::padded) has only its real rows.
    pub fn run(&self, data: &Data) -> Result<Vec<Array>> {
        self.run_samples(&self.samples(data, Purpose::Inference)?)
    }

    pub(crate) fn run_samples(&self, samples: &Samples) -> Result<Vec<Array>> {
        let session = Session::new(self)?;
        let call = |index, state: &mut Vec<_>| {
            session.call(&samples.get(index)?, state, None).map_err(|error| match samples.count() {
                1 => error,
                _ => error.within(format!("sample {index}")),
            })
        };
        let results: Vec<_> = if self.interface.state.is_empty() && !session.engine.has_variables() {
            (0..samples.count()).into_par_iter().map(|index| call(index, &mut Vec::new())).collect()
        } else {
            let mut state = session.initial_state();
            (0..samples.count())
                .map(|index| call(index, &mut state))
                .take_while_inclusive(Result::is_ok)
                .collect()
        };
        let results: Vec<_> = results.into_iter().try_collect()?;
        let whole = |(index, port): (usize, &Port)| {
            let parts = results.iter().map(|outputs| outputs[index].clone()).collect_vec();
            let all = joined(port.torch_type().dtype, &samples.shape_of_all(&port.shape), &parts);
            Array(match (port.padded, &results[..]) {
                (Some(Padding { axis, count }), [only]) => {
                    let rows = only[count].values().next().unwrap_or_default() as usize;
                    first_rows(&all, axis + all.shape().len() - port.shape.len(), rows)
                }
                _ => all,
            })
        };
        Ok(self.interface.outputs.iter().enumerate().map(whole).collect())
    }

    /// `data`, bound to the inputs that the file has.
    pub(crate) fn samples(&self, data: &Data, purpose: Purpose) -> Result<Samples> {
        let slot = |(index, port): (usize, &Option<Port>)| {
            port.as_ref().map(|port| Slot {
                name: port.name.clone(),
                index,
                ty: port.torch_type(),
                channels_last: port.layout == Some(Layout::Nhwc),
                codes: (purpose == Purpose::Inference
                    && port.scale.is_some()
                    && port.torch_type().dtype.is_float())
                .then(|| port.dtype.core()),
            })
        };
        let inputs = &self.interface.inputs;
        let data = data.normalised_by(self.interface.recorded_options().and_then(|options| options.pixels));
        data.bind(&inputs.iter().enumerate().filter_map(slot).collect_vec(), inputs.len(), purpose)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").field("interface", &self.interface).finish_non_exhaustive()
    }
}

fn first_rows(tensor: &Tensor, axis: usize, rows: usize) -> Tensor {
    let span =
        |(at, &length): (usize, &usize)| Span::new(0, if at == axis { rows.min(length) } else { length });
    Op::Slice(tensor.shape().iter().enumerate().map(span).collect())
        .evaluate(&[tensor])
        .expect("the spans lie within it")
}

/// A program made ready to run.
pub(crate) struct Session<'p> {
    interface: &'p Interface,
    pub(crate) engine: Engine<'p>,
}

impl<'p> Session<'p> {
    pub(crate) fn new(program: &'p Program) -> Result<Self> {
        Ok(Self { interface: &program.interface, engine: Engine::new(&program.code)? })
    }

    pub(crate) fn initial_state(&self) -> Vec<tosa::Tensor> {
        let initial = self.interface.state.iter().map(|state| {
            let (dtype, shape) = self.engine.input(state.input);
            tosa::Tensor::from_floats(dtype, shape, state.initial())
        });
        initial.collect()
    }

    /// The outputs for one sample, which has a tensor for each input that the file has.
    pub(crate) fn call(
        &self,
        sample: &[Tensor],
        state: &mut Vec<tosa::Tensor>,
        observer: Option<Observer<'_>>,
    ) -> Result<Vec<Tensor>> {
        let outputs = self.engine.run(&self.with_state(self.encode(sample)?, state), observer)?;
        *state = self.next_state(&outputs);
        Ok(self.interface.placed_outputs().map(|(place, port)| port.decode(&outputs[place])).collect())
    }

    /// The sample in the file's types.
    pub(crate) fn encode(&self, sample: &[Tensor]) -> Result<Vec<tosa::Tensor>> {
        let inputs = self.interface.placed_inputs().zip_eq(sample);
        inputs.map(|((place, port), values)| port.encode(values, self.engine.input(place))).collect()
    }

    /// All of the file's inputs, in its order.
    pub(crate) fn with_state(&self, given: Vec<tosa::Tensor>, state: &[tosa::Tensor]) -> Vec<tosa::Tensor> {
        let given = self.interface.placed_inputs().map(|(place, _)| place).zip(given);
        let kept = self.interface.state.iter().map(|state| state.input).zip(state.iter().cloned());
        given.chain(kept).sorted_by_key(|&(place, _)| place).map(|(_, input)| input).collect()
    }

    /// What all of the file's outputs hand to the next call.
    pub(crate) fn next_state(&self, outputs: &[tosa::Tensor]) -> Vec<tosa::Tensor> {
        self.interface.state.iter().map(|state| outputs[state.output].clone()).collect()
    }
}
