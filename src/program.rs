//! A lowered model: storing it, opening it, and running it as the NPU would.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use graph::{Origin, Tensor};
use itertools::Itertools;
use rayon::prelude::*;

use crate::array::{Array, joined};
use crate::compare::spot_check;
use crate::data::{Data, Purpose, Samples, Slot};
use crate::error::{Diagnostic, Error, Result};
use crate::files::{self, Contents};
use crate::interface::{Interface, Layout, Port};

/// A TOSA graph, with the interface that says how to call it.
#[derive(Clone)]
pub struct Program {
    pub(crate) graph: tosa::Graph,
    pub(crate) interface: Interface,
    /// The layer that each tensor was made for, by the tensor's name. An opened file has none.
    pub(crate) origins: HashMap<String, Arc<Origin>>,
    warnings: Vec<Diagnostic>,
    quantized: Option<Arc<quant::Quantized>>,
}

impl Program {
    pub(crate) fn lowered(
        lowered: passes::Lowered,
        interface: Interface,
        quantized: Option<quant::Quantized>,
    ) -> Self {
        let origin = |name: &String| Some((name.clone(), lowered.origin(name)?.clone()));
        let origins = lowered.graph.tensors().filter_map(|(_, tensor)| origin(&tensor.name)).collect();
        let findings = quantized.iter().flat_map(|quantized| quantized.warnings.clone());
        let warnings = findings.chain(lowered.warnings).map(Diagnostic::about_layer).collect();
        let quantized = quantized.map(Arc::new);
        let mut program = Self { graph: lowered.graph, interface, origins, warnings, quantized };
        let witness = program.quantized.as_ref().and_then(|quantized| quantized.witness.as_ref());
        let far_outputs = witness.map_or(Vec::new(), |witness| spot_check(&program, witness));
        // These matter most, and the command line shows only the first few warnings.
        program.warnings.splice(..0, far_outputs);
        program
    }

    fn opened(interface: Interface, graph: tosa::Graph) -> Self {
        Self { graph, interface, origins: HashMap::new(), warnings: Vec::new(), quantized: None }
    }

    /// Reads a `.tosa` file, with the `.io.json` beside it if there is one. A stale one is refused.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (graph, bytes) = read_graph(path.as_ref())?;
        let interface = match Interface::path_beside(path.as_ref()).filter(|beside| beside.exists()) {
            Some(beside) => Interface::read(&beside, &graph, &bytes)?,
            None => Interface::bare(&graph),
        };
        Ok(Self::opened(interface, graph))
    }

    /// Reads a `.tosa` file alone. Its ports then take and give what the file holds, such as quantized codes.
    pub fn open_raw(path: impl AsRef<Path>) -> Result<Self> {
        let (graph, _) = read_graph(path.as_ref())?;
        Ok(Self::opened(Interface::bare(&graph), graph))
    }

    /// What the user should look into, although the model was lowered.
    pub fn warnings(&self) -> &[Diagnostic] {
        &self.warnings
    }

    /// What the quantizer decided. A float program has no plan, and nor has one that was opened.
    pub fn plan(&self) -> Option<crate::Plan> {
        Some(crate::Plan(self.quantized.as_ref()?.save()))
    }

    /// The TOSA graph.
    pub fn graph(&self) -> &tosa::Graph {
        &self.graph
    }

    /// The ports.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// Runs every sample, and gives one array for each output, in PyTorch's types.
    ///
    /// Integer results are those of TOSA's specification, bit for bit. State is carried from one sample to the next.
    /// Results are arranged as the samples were: along the batch axis, or along one more axis in front.
    pub fn run(&self, data: &Data) -> Result<Vec<Array>> {
        self.run_samples(&self.samples(data, Purpose::Inference)?)
    }

    pub(crate) fn run_samples(&self, samples: &Samples) -> Result<Vec<Array>> {
        let session = Session::new(self)?;
        let call = |index, state: &mut Vec<_>| {
            session.call(&samples.get(index)?, state, tosa::Executor::run).map_err(|error| {
                match samples.count() {
                    1 => error,
                    _ => Error::new(format!("sample {index}: {error}")),
                }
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

fn read_graph(path: &Path) -> Result<(tosa::Graph, Contents)> {
    let bytes = files::contents(path).map_err(|cause| Error::reading(path, cause))?;
    match tosa::Graph::from_bytes(&bytes) {
        Ok(graph) => Ok((graph, bytes)),
        Err(cause @ tosa::ReadError::NotTosa) => Err(Error::reading(path, cause)
            .help("`tosaic lower MODEL.pt2 -o MODEL.tosa` makes the file to give here")),
        Err(cause) => Err(Error::reading(path, cause)),
    }
}

/// A program made ready to run.
pub(crate) struct Session<'p> {
    program: &'p Program,
    pub(crate) executor: tosa::Executor,
}

impl<'p> Session<'p> {
    pub(crate) fn new(program: &'p Program) -> Result<Self> {
        Ok(Self { program, executor: tosa::Executor::new(&program.graph).map_err(Error::new)? })
    }

    pub(crate) fn initial_state(&self) -> Vec<tosa::Tensor> {
        let Program { graph, interface, .. } = self.program;
        let initial = interface.state.iter().map(|state| {
            let input = &graph[graph.inputs()[state.input]];
            tosa::Tensor::from_floats(input.dtype, &input.shape, state.initial())
        });
        initial.collect()
    }

    /// The outputs for one sample, which has a tensor for each input that the file has.
    pub(crate) fn call(
        &self,
        sample: &[Tensor],
        state: &mut Vec<tosa::Tensor>,
        run: impl FnOnce(&tosa::Executor, &[tosa::Tensor]) -> Result<Vec<tosa::Tensor>, tosa::RunError>,
    ) -> Result<Vec<Tensor>> {
        let Program { graph, interface, .. } = self.program;
        let mut inputs = interface.state.iter().map(|state| state.input).zip(state.drain(..)).collect_vec();
        for ((place, port), values) in interface.placed_inputs().zip_eq(sample) {
            inputs.push((place, port.encode(values, &graph[graph.inputs()[place]])?));
        }
        let inputs =
            inputs.into_iter().sorted_by_key(|&(place, _)| place).map(|(_, input)| input).collect_vec();
        let outputs = run(&self.executor, &inputs).map_err(Error::new)?;
        state.extend(interface.state.iter().map(|state| outputs[state.output].clone()));
        Ok(interface.placed_outputs().map(|(place, port)| port.decode(&outputs[place])).collect())
    }
}
