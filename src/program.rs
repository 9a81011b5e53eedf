//! A lowered model: storing it, opening it, and running it as the NPU would.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use graph::{Origin, Tensor};
use itertools::Itertools;
use rayon::prelude::*;

use crate::array::{Array, joined};
use crate::binary::Format;
use crate::data::{Data, Purpose, Samples, Slot};
use crate::engine::{Code, Engine, Observer};
use crate::error::{Diagnostic, Error, Result};
use crate::interface::{Interface, Port, sha256};
use crate::{Layout, files};

/// A TOSA graph, or what Vela compiled for an Ethos-U, with the interface that says how to call it.
#[derive(Clone)]
pub struct Program {
    pub(crate) code: Code,
    pub(crate) interface: Interface,
    /// The layer that each tensor was made for, by the tensor's name. An opened file has none.
    pub(crate) origins: HashMap<String, Arc<Origin>>,
    pub(crate) warnings: Vec<Diagnostic>,
    quantized: Option<Arc<quant::Quantized>>,
}

impl Program {
    pub(crate) fn lowered(
        lowered: lower::Lowered,
        interface: Interface,
        quantized: Option<quant::Quantized>,
    ) -> Self {
        let warnings = lowered.warnings.into_iter().map(Diagnostic::about_layer).collect();
        let quantized = quantized.map(Arc::new);
        Self { code: Code::Tosa(lowered.graph), interface, origins: lowered.origins, warnings, quantized }
    }

    /// Reads a `.tosa`, or a `.tflite` or `.pte` for an Ethos-U, with the `.io.json` beside it. A stale one is
    /// refused. Without one, the ports are the file's own, with the scales that it has.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let beside = Interface::path_beside(path.as_ref()).filter(|beside| beside.exists());
        Self::read(path.as_ref(), beside.as_deref())
    }

    /// Reads such a file alone. Its ports then take and give what the file holds, such as quantized codes.
    pub fn open_raw(path: impl AsRef<Path>) -> Result<Self> {
        let program = Self::read(path.as_ref(), None)?;
        Ok(Self { interface: program.interface.raw(), ..program })
    }

    /// `description` is the path of the `.io.json` to use.
    pub(crate) fn read(path: &Path, description: Option<&Path>) -> Result<Self> {
        let contents = files::contents(path).map_err(|cause| Error::reading(path, cause))?;
        let bytes: &[u8] = &contents;
        let (code, interface) = match Format::of(path, bytes) {
            Some(format) => {
                let file = format
                    .read(bytes)
                    .map_err(|cause| cause.within(format!("cannot read {}", path.display())))?;
                let interface = match description {
                    Some(description) => Interface::read(description, &file.binary.ports(), || file.source)?,
                    None => file.interface,
                };
                (Code::Compiled(Arc::new(file.binary), path.to_owned()), interface)
            }
            None => {
                let graph = read_graph(path, bytes)?;
                let interface = match (description, bare_ports(&graph)) {
                    (Some(description), ports) => {
                        Interface::read(description, &ports, || Some(sha256(bytes)))?
                    }
                    (None, [inputs, outputs]) => {
                        Interface::of_ports(inputs.into_iter().map(Some).collect(), outputs)
                    }
                };
                (Code::Tosa(graph), interface)
            }
        };
        Ok(Self { code, interface, origins: HashMap::new(), warnings: Vec::new(), quantized: None })
    }

    /// What the user should look into, although the model was lowered.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// What the quantizer decided. A float program has no plan, and nor has one that was opened.
    pub fn plan(&self) -> Option<crate::Plan> {
        Some(crate::Plan(self.quantized.as_ref()?.save()))
    }

    /// The TOSA graph. A `.tflite` or a `.pte` holds none, and gives an empty one.
    pub fn graph(&self) -> &tosa::Graph {
        static EMPTY: LazyLock<tosa::Graph> = LazyLock::new(tosa::Graph::new);
        match &self.code {
            Code::Tosa(graph) => graph,
            Code::Compiled(..) => &EMPTY,
        }
    }

    pub(crate) fn reference(&self) -> Option<&quant::ReferenceRun> {
        self.quantized.as_ref()?.reference.as_ref()
    }

    /// The first one, with a tensor for each input that the file has.
    pub(crate) fn calibration_sample(&self) -> Option<Vec<Tensor>> {
        let inputs = self.reference()?.inputs.iter().zip(&self.interface.inputs);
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
    /// Results are arranged as the samples were: along the batch axis, or along one more axis in front.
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
        let results: Vec<_> = if self.interface.state.is_empty() {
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
            Array(joined(port.torch_type().dtype, &samples.shape_of_all(&port.shape), &parts))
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

/// `bytes` are those of the file at `path`.
pub(crate) fn read_graph(path: &Path, bytes: &[u8]) -> Result<tosa::Graph> {
    tosa::Graph::from_bytes(bytes).map_err(|cause| match cause {
        tosa::ReadError::NotTosa => {
            Error::reading(path, cause).help("`tosaic lower MODEL -o MODEL.tosa` makes the file to give here")
        }
        cause => Error::reading(path, cause),
    })
}

/// The graph's inputs and outputs, with no meaning attached.
pub(crate) fn bare_ports(graph: &tosa::Graph) -> [Vec<Port>; 2] {
    [graph.inputs(), graph.outputs()].map(|ids| ids.iter().map(|&id| Port::bare(&graph[id])).collect())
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
