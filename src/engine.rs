//! What a program computes with, and the one place that runs it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use emit::Emitted;
use graph::{Graph, Interpreter, Origin};
use itertools::{Itertools, izip};
use tosa::{DType, Tensor, TensorId, Variables};

use crate::array::ElementType;
use crate::binary::{Binary, Failure, Npu, Placed};
use crate::error::{Error, ErrorKind, Result};
use crate::interface::{Port, StoredBody, Wiring};

pub(crate) type Code = Wiring<Body>;

#[derive(Clone)]
pub(crate) enum Body {
    /// With the layer that each tensor was made for, by the tensor's name. An opened file has none.
    Tosa(Arc<tosa::Graph>, Arc<HashMap<String, Arc<Origin>>>),
    /// What Vela compiled, and the file that it was read from.
    Compiled(Arc<Binary>, PathBuf),
    /// Its ports have the types of its wires.
    Cpu(Arc<Graph>),
}

impl Code {
    /// Those of the NPU parts, unless they are compiled.
    pub(crate) fn graphs(&self) -> impl Iterator<Item = &tosa::Graph> {
        self.parts
            .iter()
            .filter_map(|part| if let Body::Tosa(graph, _) = &part.body { Some(&**graph) } else { None })
    }

    /// Those graphs with their layers.
    pub(crate) fn emitted(&self) -> impl Iterator<Item = Emitted> {
        self.parts.iter().filter_map(|part| match &part.body {
            Body::Tosa(graph, origins) => {
                Some(Emitted { graph: (**graph).clone(), origins: (**origins).clone() })
            }
            Body::Compiled(..) | Body::Cpu(_) => None,
        })
    }

    pub(crate) fn binaries(&self) -> impl Iterator<Item = (&Binary, &PathBuf)> {
        self.parts.iter().filter_map(|part| {
            if let Body::Compiled(binary, path) = &part.body { Some((&**binary, path)) } else { None }
        })
    }

    /// The sums over all TOSA graphs.
    pub(crate) fn summary(&self) -> tosa::Summary {
        let mut summaries = self.graphs().map(tosa::Graph::summary);
        let mut total = summaries.next().unwrap_or_else(|| tosa::Graph::new().summary());
        for next in summaries {
            (total.macs, total.weight_bytes) =
                (total.macs + next.macs, total.weight_bytes + next.weight_bytes);
            next.operators
                .into_iter()
                .for_each(|(kind, count)| *total.operators.entry(kind).or_default() += count);
        }
        total
    }

    pub(crate) fn stored(&self) -> Wiring<StoredBody> {
        self.map(|part| match &part.body {
            Body::Tosa(..) | Body::Compiled(..) => StoredBody::Npu,
            Body::Cpu(graph) => StoredBody::Cpu(format!("{graph:#}")),
        })
    }
}

/// Code made ready to run. Its inputs and outputs are in the file's order, state included.
pub(crate) struct Engine<'c>(Wiring<Unit<'c>>);

enum Unit<'c> {
    /// With what the calls so far have left in the graph's variables, if it has any.
    Executor(tosa::Executor, Option<Mutex<Variables>>),
    Simulator(Npu<'c>, &'c Binary),
    Interpreter(Interpreter<'c>, &'c Graph),
}

/// A tensor of one of the TOSA graphs, which are counted from 0.
pub(crate) type Site = (usize, TensorId);

/// Is shown each tensor of the TOSA graphs as it is computed.
pub(crate) type Observer<'o> = &'o mut dyn FnMut(Site, &Tensor);

impl<'c> Engine<'c> {
    pub(crate) fn new(code: &'c Code) -> Result<Self> {
        let units = code.try_map(|part| match &part.body {
            Body::Tosa(graph, _) => {
                let has_variables = graph.with_regions().iter().any(|graph| !graph.variables().is_empty());
                Ok(Unit::Executor(
                    tosa::Executor::new(graph).map_err(Error::new)?,
                    has_variables.then(Mutex::default),
                ))
            }
            Body::Compiled(binary, _) => Ok(Unit::Simulator(Npu::load(binary).map_err(stopped)?, binary)),
            Body::Cpu(graph) => Ok(Unit::Interpreter(Interpreter::new(graph), graph)),
        });
        units.map(Self)
    }

    /// Whether each call leaves something for the next inside it, so that calls must come in order.
    pub(crate) fn has_variables(&self) -> bool {
        self.0.parts.iter().any(|part| matches!(part.body, Unit::Executor(_, Some(_))))
    }

    /// The type and the shape that the input at this place takes.
    pub(crate) fn input(&self, place: usize) -> (DType, &[usize]) {
        let executed = self.0.parts.iter().find_map(|part| match &part.body {
            Unit::Executor(executor, _) => {
                Some(input_of(executor, part.reads.iter().position(|&wire| wire == place)?))
            }
            Unit::Simulator(..) | Unit::Interpreter(..) => None,
        });
        executed.unwrap_or_else(|| (holder(self.0.inputs[place].dtype), &self.0.inputs[place].shape))
    }

    pub(crate) fn run(&self, inputs: &[Tensor], observer: Option<Observer<'_>>) -> Result<Vec<Tensor>> {
        Ok(self.results(&self.wires(inputs, observer)?))
    }

    pub(crate) fn results(&self, wires: &[Tensor]) -> Vec<Tensor> {
        self.0.results.iter().map(|&wire| wires[wire].clone()).collect()
    }

    /// What each wire carries in one run.
    pub(crate) fn wires(&self, inputs: &[Tensor], mut observer: Option<Observer<'_>>) -> Result<Vec<Tensor>> {
        let (mut wires, mut graphs) = (inputs.to_vec(), 0..);
        for part in &self.0.parts {
            let inputs = part.reads.iter().map(|&wire| wires[wire].clone()).collect_vec();
            wires.extend(match &part.body {
                Unit::Executor(executor, kept) => {
                    let mut kept =
                        kept.as_ref().map(|kept| kept.lock().unwrap_or_else(PoisonError::into_inner));
                    let mut none = Variables::default();
                    let variables = kept.as_deref_mut().unwrap_or(&mut none);
                    let graph = graphs.next().unwrap_or_default();
                    match &mut observer {
                        Some(observe) => {
                            executor.resume_observed(variables, &inputs, |id, tensor: &Tensor| {
                                observe((graph, id), tensor)
                            })
                        }
                        None => executor.resume(variables, &inputs),
                    }
                    .map_err(Error::new)?
                }
                Unit::Simulator(npu, binary) => simulate(npu, binary, &inputs)?,
                Unit::Interpreter(interpreter, graph) => {
                    interpret(interpreter, graph, &inputs, &part.outputs)?
                }
            });
        }
        Ok(wires)
    }
}

fn input_of(executor: &tosa::Executor, place: usize) -> (DType, &[usize]) {
    let info = &executor.graph()[executor.graph().inputs()[place]];
    (info.dtype, &info.shape)
}

fn simulate(npu: &Npu<'_>, binary: &Binary, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let output = |(Placed { port, .. }, elements): (&Placed, Vec<i64>)| {
        let value = |int| if port.dtype == ElementType::Bool { i64::from(int != 0) } else { int };
        Tensor::from_ints(holder(port.dtype), &port.shape, elements.into_iter().map(value))
    };
    Ok(izip!(&binary.outputs, npu.run(inputs).map_err(stopped)?).map(output).collect())
}

fn interpret(
    interpreter: &Interpreter<'_>,
    graph: &Graph,
    inputs: &[Tensor],
    outputs: &[Port],
) -> Result<Vec<Tensor>> {
    let input = |(port, tensor): (&graph::Port, &Tensor)| match &graph[port.value].ty {
        ty if ty.dtype.is_float() => {
            graph::Tensor::floats(&ty.shape, tensor.to_floats().into_iter().map(|x| x as f32).collect())
        }
        ty => graph::Tensor::ints(&ty.shape, tensor.to_ints()),
    };
    let results = interpreter.run(&izip!(&graph.inputs, inputs).map(input).collect_vec());
    let results = results.map_err(|error| Error::about_layers([error]))?;
    Ok(izip!(outputs, results)
        .map(|(port, result)| Tensor::from_floats(holder(port.dtype), &port.shape, result.values()))
        .collect())
}

/// A TOSA type that has every value which a port of this type can hold in memory.
fn holder(dtype: ElementType) -> DType {
    match dtype {
        ElementType::Bool => DType::Bool,
        ElementType::Int8 => DType::Int8,
        ElementType::Uint8 | ElementType::Int16 => DType::Int16,
        ElementType::Int32 => DType::Int32,
        // The only one of 64 bits.
        ElementType::Int64 => DType::Shape,
        ElementType::Float16 => DType::Fp16,
        ElementType::Float32 => DType::Fp32,
        ElementType::Bfloat16 => DType::Bf16,
        ElementType::Float8E4M3 => DType::Fp8E4M3,
        ElementType::Float8E5M2 => DType::Fp8E5M2,
    }
}

fn stopped(failure: Failure) -> Error {
    let kind = if failure.is_simulators_limit() { ErrorKind::Unsupported } else { ErrorKind::BadInput };
    Error::several(kind, [format!("the simulator cannot run the model: {failure}")])
}
