//! Adding to Vela's file what it leaves out.

use itertools::{Itertools, izip};
use tosa::flat::{Field, Reader, Table, Writer};

use super::{BEFORE_SOURCE, IDENTIFIER, field};
use crate::binary::{Parsed, at};
use crate::interface::Port;

/// Vela's file, with each port as the interface has it, and with the hash of the TOSA graph. Vela leaves out scales
/// and zero points, and gives a port the shape of a RESHAPE next to it. A flatbuffer's tables cannot grow, so each
/// part is appended anew and its link is redirected. All else stays as Vela wrote it.
pub(crate) fn complete(velas: &[u8], ports: [Vec<Port>; 2], source: &str) -> Parsed<Vec<u8>> {
    let reader = Reader::new(velas, IDENTIFIER).ok_or("it is not a .tflite")?;
    let root = reader.root()?;
    let subgraph = at(&root.tables(field::MODEL_SUBGRAPHS)?, 0)?;
    let tensors = subgraph.tables(field::SUBGRAPH_TENSORS)?;
    let links = subgraph.links(field::SUBGRAPH_TENSORS)?;

    let mut file = velas.to_vec();
    for (side, ports) in izip!([field::SUBGRAPH_INPUTS, field::SUBGRAPH_OUTPUTS], ports) {
        for (index, port) in izip!(subgraph.numbers(side)?, ports) {
            redirect(&mut file, at(&links, index)?, &tensor(at(&tensors, index)?, &port)?);
        }
    }
    let mut out = Writer::with_capacity(0);
    let description = out.string(&[root.string(field::MODEL_DESCRIPTION)?, BEFORE_SOURCE, source].concat());
    let link = root.link(field::MODEL_DESCRIPTION)?.ok_or("it has no description")?;
    redirect(&mut file, link, &out.finish(description, IDENTIFIER));
    Ok(file)
}

/// Appends a flatbuffer, and makes the offset at `link` lead to its root.
fn redirect(file: &mut Vec<u8>, link: usize, part: &[u8]) {
    file.resize(file.len().next_multiple_of(Writer::MAX_ALIGNMENT), 0);
    let root = u32::from_le_bytes(*part.first_chunk().expect("a flatbuffer starts with its root"));
    let distance = (file.len() - link) as u32 + root;
    file[link..][..size_of::<u32>()].copy_from_slice(&distance.to_le_bytes());
    file.extend(part);
}

/// A flatbuffer whose root is the port's tensor.
fn tensor(velas: Table<'_, '_>, port: &Port) -> Parsed<Vec<u8>> {
    let mut out = Writer::with_capacity(0);
    let (min, max, buffer) = (Field::Absent, Field::Absent, Field::Absent);
    let quantization = port.grid().map_or(Field::Absent, |grid| {
        let (scale, zero_point) = (out.vector(&grid.scales), out.vector(&grid.zero_points));
        out.table(&[min, max, scale.into(), zero_point.into()]).into()
    });
    let shape = out.vector(&port.shape.iter().map(|&size| size as i32).collect_vec());
    let name = out.string(velas.string(field::TENSOR_NAME)?);
    let dtype = Field::Byte(velas.scalar(field::TENSOR_TYPE, 0)?);
    let tensor = out.table(&[shape.into(), dtype, buffer, name.into(), quantization]);
    Ok(out.finish(tensor, IDENTIFIER))
}
