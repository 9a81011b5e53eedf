//! What a program computes with, and the one place that runs it.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::izip;
use tosa::{DType, Tensor, TensorId};

use crate::array::ElementType;
use crate::binary::{Binary, Failure, Npu, Placed};
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone)]
pub(crate) enum Code {
    Tosa(tosa::Graph),
    /// What Vela compiled, and the file that it was read from.
    Compiled(Arc<Binary>, PathBuf),
}

/// Code made ready to run. Its inputs and outputs are in the file's order, state included.
pub(crate) enum Engine<'c> {
    Executor(tosa::Executor),
    Simulator(Npu<'c>, &'c Binary),
}

/// Is shown each tensor of a TOSA graph as it is computed.
pub(crate) type Observer<'o> = &'o mut dyn FnMut(TensorId, &Tensor);

impl<'c> Engine<'c> {
    pub(crate) fn new(code: &'c Code) -> Result<Self> {
        match code {
            Code::Tosa(graph) => tosa::Executor::new(graph).map(Self::Executor).map_err(Error::new),
            Code::Compiled(binary, _) => Ok(Self::Simulator(Npu::load(binary).map_err(stopped)?, binary)),
        }
    }

    /// The type and the shape that the input at this place takes.
    pub(crate) fn input(&self, place: usize) -> (DType, &[usize]) {
        match self {
            Self::Executor(executor) => {
                let graph = executor.graph();
                let info = &graph[graph.inputs()[place]];
                (info.dtype, &info.shape)
            }
            Self::Simulator(_, binary) => {
                let port = &binary.inputs[place].port;
                (holder(port.dtype), &port.shape)
            }
        }
    }

    pub(crate) fn run(&self, inputs: &[Tensor], observer: Option<Observer<'_>>) -> Result<Vec<Tensor>> {
        match (self, observer) {
            (Self::Executor(executor), None) => executor.run(inputs).map_err(Error::new),
            (Self::Executor(executor), Some(observe)) => {
                executor.run_observed(inputs, observe).map_err(Error::new)
            }
            (Self::Simulator(npu, binary), _) => {
                let output = |(Placed { port, .. }, elements): (&Placed, Vec<i64>)| {
                    let value = |int| if port.dtype == ElementType::Bool { i64::from(int != 0) } else { int };
                    Tensor::from_ints(holder(port.dtype), &port.shape, elements.into_iter().map(value))
                };
                Ok(izip!(&binary.outputs, npu.run(inputs).map_err(stopped)?).map(output).collect())
            }
        }
    }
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
        ElementType::Float16
        | ElementType::Float32
        | ElementType::Bfloat16
        | ElementType::Float8E4M3
        | ElementType::Float8E5M2 => unreachable!("a binary with a float port is refused"),
    }
}

fn stopped(failure: Failure) -> Error {
    let kind = if failure.is_simulators_limit() { ErrorKind::Unsupported } else { ErrorKind::BadInput };
    Error::several(kind, [format!("the simulator cannot run the model: {failure}")])
}
