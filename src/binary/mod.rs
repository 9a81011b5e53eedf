//! What Vela compiled, and the files that carry it to a board: reading them, writing them and running them.

mod npu;
pub(crate) mod pte;
pub(crate) mod tflite;

use std::path::Path;

use itertools::Itertools;

pub(crate) use self::npu::{Failure, Npu};
use crate::error::{Error, Result};
use crate::interface::{Interface, Port};

/// A command stream, with all that the driver is given beside it.
pub(crate) struct Binary {
    pub(crate) commands: Vec<u8>,
    pub(crate) weights: Vec<u8>,
    /// The size of the NPU's working memory, which holds the ports too.
    pub(crate) arena: usize,
    /// The size of the fast memory that the dedicated-SRAM modes add, and otherwise zero. A `.pte` may not say.
    pub(crate) cache: Option<usize>,
    /// Variables come last, here and among the outputs.
    pub(crate) inputs: Vec<Placed>,
    pub(crate) outputs: Vec<Placed>,
}

/// An input or an output.
#[derive(Clone)]
pub(crate) struct Placed {
    /// Where it starts in the arena.
    pub(crate) offset: usize,
    /// As the file describes it. Vela may give it the shape of a RESHAPE next to it.
    pub(crate) port: Port,
}

/// What a part of a program is written from: what a tool made for the NPU, or the CPU's graph.
pub(crate) enum Unit<'u, Made> {
    Npu(&'u Made),
    Cpu(&'u graph::Graph),
}

/// All that a `.tflite` or a `.pte` says.
pub(crate) struct File {
    pub(crate) binary: Binary,
    /// The file's own ports.
    pub(crate) interface: Interface,
    /// The SHA-256 of the TOSA graph that it was compiled from. Other tools and tosaic 0.1 do not record it.
    pub(crate) source: Option<String>,
}

/// The error continues the sentence "cannot read FILE:".
type Parsed<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Tflite,
    Pte,
}

impl Format {
    /// By the flatbuffer's identifier, or by the name of a file that has none that tosaic knows.
    pub(crate) fn of(path: &Path, bytes: &[u8]) -> Option<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        match (&*String::from_utf8_lossy(bytes.get(4..8).unwrap_or_default()), &*extension) {
            ("TOSA", _) => None,
            (tflite::IDENTIFIER, _) => Some(Self::Tflite),
            (pte::IDENTIFIER, _) | (_, "pte") => Some(Self::Pte),
            (_, "tflite") => Some(Self::Tflite),
            _ => None,
        }
    }

    /// The error is a clause about the file, such as "it is not a .tflite".
    pub(crate) fn read(self, bytes: &[u8]) -> Result<File> {
        let file = match self {
            Self::Tflite => tflite::read(bytes),
            Self::Pte => pte::read(bytes),
        };
        let file = file.map_err(worded)?;
        file.binary.check_ports()?;
        file.interface.check(&file.binary.ports()).map_err(damaged)?;
        Ok(file)
    }

    /// The NPU parts of a file that tosaic wrote with CPU parts, which should have these ports; and its source's hash.
    pub(crate) fn read_parts(self, bytes: &[u8], ports: &[[Vec<Port>; 2]]) -> Result<(Vec<Binary>, String)> {
        let parts = match self {
            Self::Tflite => tflite::read_parts(bytes),
            Self::Pte => pte::read_parts(bytes, ports),
        };
        let (binaries, source) = parts.map_err(worded)?;
        binaries.iter().try_for_each(Binary::check_ports).map(|()| (binaries, source))
    }
}

impl Binary {
    /// The inputs and the outputs.
    pub(crate) fn ports(&self) -> [Vec<Port>; 2] {
        [&self.inputs, &self.outputs].map(|all| all.iter().map(|placed| placed.port.clone()).collect_vec())
    }

    fn check_ports(&self) -> Result<()> {
        let end = |placed: &Placed| placed.port.bytes()?.checked_add(placed.offset);
        for placed in self.inputs.iter().chain(&self.outputs) {
            if placed.port.dtype.core().is_float() {
                return Err(damaged(format!("it gives the NPU floats in `{}`", placed.port.name)));
            }
            if end(placed).is_none_or(|end| end > self.arena) {
                return Err(damaged(format!("its port `{}` lies outside the arena", placed.port.name)));
            }
        }
        Ok(())
    }
}

fn worded(cause: Box<dyn std::error::Error>) -> Error {
    match cause.downcast::<Error>() {
        Ok(refusal) => *refusal,
        Err(cause) => damaged(cause.to_string().lines().next().unwrap_or_default()),
    }
}

/// For a step of a CPU layer that a runtime has no operator for.
fn lacking(node: &graph::Node, runtime: &str, other_routes: &str) -> Error {
    let step = match &node.op {
        graph::Op::Map(function) => function.into(),
        graph::Op::Routine(routine) => routine.into(),
        op => op.name(),
    };
    let refusal = graph::Diagnostic::new(
        &node.origin,
        format!("needs a `{step}` of {} that {runtime} has no operator for", node.ty),
    );
    Error::about_layers([refusal.help(format!("write {other_routes} instead, which can hold this layer"))])
}

/// A constant's elements, as a runtime keeps them.
fn bytes_of(tensor: &graph::Tensor) -> Vec<u8> {
    let width = crate::ElementType::of_core(tensor.dtype()).bytes();
    let ints =
        tensor.as_ints().unwrap_or_default().iter().flat_map(|int| int.to_le_bytes().into_iter().take(width));
    ints.chain(tensor.as_floats().unwrap_or_default().iter().flat_map(|float| float.to_le_bytes())).collect()
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("it is damaged or cut short: {cause}"))
}

/// The item at an index that a file gives.
fn at<T: Copy>(items: &[T], index: i32) -> Parsed<T> {
    let item = usize::try_from(index).ok().and_then(|index| items.get(index));
    Ok(*item.ok_or("an index is out of range")?)
}

fn shape(sizes: Vec<i32>) -> Parsed<Vec<usize>> {
    Ok(sizes.into_iter().map(usize::try_from).try_collect().map_err(|_| "a size is negative")?)
}
