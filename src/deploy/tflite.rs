//! Vela's `.tflite`: one custom operator for the NPU. It holds all that the other artifacts need.

use std::error::Error;
use std::ops::Range;

use itertools::{Itertools, izip};
use tosa::flat::{Field, Reader, Table, Writer};

use super::vela::unreadable;
use crate::error::Result;
use crate::interface::Port;
use crate::program::Program;

const IDENTIFIER: &str = "TFL3";

/// The places of fields in the TensorFlow Lite schema.
mod field {
    pub(super) const MODEL_SUBGRAPHS: u16 = 2;
    pub(super) const MODEL_BUFFERS: u16 = 4;
    pub(super) const MODEL_METADATA: u16 = 6;
    pub(super) const SUBGRAPH_TENSORS: u16 = 0;
    pub(super) const SUBGRAPH_INPUTS: u16 = 1;
    pub(super) const SUBGRAPH_OUTPUTS: u16 = 2;
    pub(super) const SUBGRAPH_OPERATORS: u16 = 3;
    pub(super) const OPERATOR_INPUTS: u16 = 1;
    pub(super) const TENSOR_SHAPE: u16 = 0;
    pub(super) const TENSOR_TYPE: u16 = 1;
    pub(super) const TENSOR_BUFFER: u16 = 2;
    pub(super) const TENSOR_NAME: u16 = 3;
    pub(super) const METADATA_NAME: u16 = 0;
    pub(super) const METADATA_BUFFER: u16 = 1;
    pub(super) const BUFFER_DATA: u16 = 0;
}

/// What Vela compiled.
pub(super) struct Model {
    file: Vec<u8>,
    commands: Range<usize>,
    weights: Range<usize>,
    /// The size of the NPU's working memory, which holds the ports too.
    pub(super) arena: usize,
    /// The size of the fast memory that the dedicated-SRAM modes add; otherwise zero.
    pub(super) cache: usize,
    /// In the TOSA graph's order, as are the outputs.
    pub(super) inputs: Vec<Placed>,
    pub(super) outputs: Vec<Placed>,
}

/// An input or an output.
pub(super) struct Placed {
    /// Where it starts in the arena.
    pub(super) offset: usize,
    /// As Vela has it, which may be that of a RESHAPE next to the port.
    pub(super) shape: Vec<usize>,
    name: String,
    type_code: u8,
    /// Where the file points to its tensor.
    link: usize,
}

type Parsed<T> = Result<T, Box<dyn Error>>;

impl Model {
    pub(super) fn read(file: &[u8], graph: &tosa::Graph) -> Result<Self> {
        let model = Self::parse(file).map_err(unreadable)?;
        for (placed, ids) in [(&model.inputs, graph.inputs()), (&model.outputs, graph.outputs())] {
            let theirs = placed.iter().map(|port| (&port.name, port.shape.iter().product()));
            let ours = ids.iter().map(|&id| (&graph[id].name, graph[id].count()));
            if !theirs.clone().eq(ours.clone()) {
                return Err(unreadable(format!(
                    "the ports are {:?}, not {:?}",
                    theirs.collect_vec(),
                    ours.collect_vec()
                )));
            }
        }
        Ok(model)
    }

    fn parse(file: &[u8]) -> Parsed<Self> {
        let reader = Reader::new(file, IDENTIFIER).ok_or("it is not a .tflite")?;
        let root = reader.root()?;
        let [subgraph] = root.tables(field::MODEL_SUBGRAPHS)?[..] else { Err("it has several subgraphs")? };
        let [operator] = subgraph.tables(field::SUBGRAPH_OPERATORS)?[..] else {
            Err("it is not one operator")?
        };
        let (tensors, buffers) =
            (subgraph.tables(field::SUBGRAPH_TENSORS)?, root.tables(field::MODEL_BUFFERS)?);
        let data = |owner: Table<'_, '_>, index| -> Parsed<_> {
            Ok(at(&buffers, owner.scalar(index, 0)?)?.bytes_range(field::BUFFER_DATA)?)
        };
        let shape = |index| -> Parsed<Vec<usize>> {
            let sizes = at(&tensors, index)?.numbers::<i32>(field::TENSOR_SHAPE)?;
            Ok(sizes.into_iter().map(usize::try_from).try_collect()?)
        };
        let size = |index| shape(index).map(|shape| shape.iter().product());

        let mut metadata = root.tables(field::MODEL_METADATA)?.into_iter();
        let plan = metadata.find(|entry| entry.string(field::METADATA_NAME) == Ok("OfflineMemoryAllocation"));
        let plan = &file[data(plan.ok_or("it has no memory plan")?, field::METADATA_BUFFER)?];
        // A version, a subgraph's number and a count come before each tensor's offset.
        let offsets = plan.as_chunks().0.iter().skip(3).map(|&word| i32::from_le_bytes(word)).collect_vec();

        let links = subgraph.links(field::SUBGRAPH_TENSORS)?;
        let placed = |index| -> Parsed<_> {
            let tensor = at(&tensors, index)?;
            Ok(Placed {
                offset: at(&offsets, index)?.try_into()?,
                name: tensor.string(field::TENSOR_NAME)?.to_owned(),
                shape: shape(index)?,
                type_code: tensor.scalar(field::TENSOR_TYPE, 0)?,
                link: at(&links, index)?,
            })
        };
        let [commands, weights, arena, cache, ..] = operator.numbers::<i32>(field::OPERATOR_INPUTS)?[..]
        else {
            Err("its operator lacks a region")?
        };
        Ok(Self {
            file: file.to_vec(),
            commands: data(at(&tensors, commands)?, field::TENSOR_BUFFER)?,
            weights: data(at(&tensors, weights)?, field::TENSOR_BUFFER)?,
            arena: size(arena)?,
            cache: if cache == arena { 0 } else { size(cache)? },
            inputs: subgraph.numbers(field::SUBGRAPH_INPUTS)?.into_iter().map(placed).try_collect()?,
            outputs: subgraph.numbers(field::SUBGRAPH_OUTPUTS)?.into_iter().map(placed).try_collect()?,
        })
    }

    pub(super) fn commands(&self) -> &[u8] {
        &self.file[self.commands.clone()]
    }

    pub(super) fn weights(&self) -> &[u8] {
        &self.file[self.weights.clone()]
    }

    /// Vela's file, with each port as the interface has it: Vela leaves out scales and zero points, and gives
    /// a port the shape of a RESHAPE next to it. A flatbuffer's tables cannot grow, so each port's tensor is
    /// appended anew and its link is redirected. All else stays as Vela wrote it.
    pub(super) fn with_ports(&self, program: &Program) -> Vec<u8> {
        let (mut file, [inputs, outputs]) = (self.file.clone(), program.ports_in_file_order());
        for (placed, port) in izip!(&self.inputs, inputs).chain(izip!(&self.outputs, outputs)) {
            let tensor = tensor(placed, &port);
            file.resize(file.len().next_multiple_of(Writer::MAX_ALIGNMENT), 0);
            let root = u32::from_le_bytes(*tensor.first_chunk().expect("a flatbuffer starts with its root"));
            let distance = (file.len() - placed.link) as u32 + root;
            file[placed.link..][..size_of::<u32>()].copy_from_slice(&distance.to_le_bytes());
            file.extend(tensor);
        }
        file
    }
}

fn at<T: Copy>(items: &[T], index: i32) -> Parsed<T> {
    Ok(*items.get(usize::try_from(index)?).ok_or("an index is out of range")?)
}

/// A flatbuffer whose root is the port's tensor.
fn tensor(placed: &Placed, port: &Port) -> Vec<u8> {
    let mut out = Writer::with_capacity(0);
    let (min, max, buffer) = (Field::Absent, Field::Absent, Field::Absent);
    let quantization = port.grid().map_or(Field::Absent, |grid| {
        let (scale, zero_point) = (out.vector(&grid.scales), out.vector(&grid.zero_points));
        out.table(&[min, max, scale.into(), zero_point.into()]).into()
    });
    let shape = out.vector(&port.shape.iter().map(|&size| size as i32).collect_vec());
    let name = out.string(&placed.name);
    let tensor = out.table(&[shape.into(), Field::Byte(placed.type_code), buffer, name.into(), quantization]);
    out.finish(tensor, IDENTIFIER)
}
