//! What `EthosUBackend` takes: Vela's output as a series of named blocks.
//!
//! A block is its name, its length in 32 bits, and its bytes; each part is padded with zeros.

use std::collections::HashMap;

use itertools::Itertools;

use crate::binary::{Binary, Parsed, Placed};

const ALIGNMENT: usize = 16;
const NAME_BYTES: usize = 16;
/// A port's shape is padded to this rank with ones in front.
const RANK: usize = 6;
/// The NPU's base address that points to the arena.
const ARENA_REGION: usize = 1;

const COMMANDS: &str = "cmd_data";
const WEIGHTS: &str = "weight_data";
const ARENA: &str = "scratch_size";
const INPUTS: &str = "inputs";
const OUTPUTS: &str = "outputs";

pub(super) struct Blocks<'a> {
    pub(super) commands: &'a [u8],
    pub(super) weights: &'a [u8],
    pub(super) arena: usize,
    pub(super) inputs: Vec<Span>,
    pub(super) outputs: Vec<Span>,
}

/// The part of the arena that the runtime copies a port to or from.
pub(super) struct Span {
    pub(super) offset: usize,
    pub(super) bytes: usize,
}

pub(super) fn write(binary: &Binary) -> Vec<u8> {
    let blocks: [(&str, &[u8]); 7] = [
        ("vela_bin_stream", &[]),
        (COMMANDS, &binary.commands),
        (WEIGHTS, &binary.weights),
        (ARENA, &words([binary.arena])),
        (INPUTS, &ports(&binary.inputs)),
        (OUTPUTS, &ports(&binary.outputs)),
        ("vela_end_stream", &[]),
    ];
    let mut stream = Vec::new();
    for (name, bytes) in blocks {
        for part in [format!("{name:\0<NAME_BYTES$}").as_bytes(), &words([bytes.len()]), bytes] {
            stream.extend(part);
            stream.resize(stream.len().next_multiple_of(ALIGNMENT), 0);
        }
    }
    stream
}

fn ports(ports: &[Placed]) -> Vec<u8> {
    let described = ports.iter().flat_map(|Placed { offset, port }| {
        let ones = std::iter::repeat_n(1, RANK.saturating_sub(port.shape.len()));
        ones.chain(port.shape.iter().copied()).chain([port.dtype.bytes(), *offset, ARENA_REGION])
    });
    words([ports.len()].into_iter().chain(described))
}

fn words(values: impl IntoIterator<Item = usize>) -> Vec<u8> {
    values.into_iter().flat_map(|value| (value as u32).to_le_bytes()).collect()
}

impl<'a> Blocks<'a> {
    pub(super) fn read(mut stream: &'a [u8]) -> Parsed<Self> {
        let mut blocks = HashMap::new();
        while !stream.is_empty() {
            let name = String::from_utf8_lossy(take(&mut stream, NAME_BYTES)?).replace('\0', "");
            let length = first_word(take(&mut stream, size_of::<u32>())?)?;
            blocks.insert(name, take(&mut stream, length)?);
        }
        let block = |name| blocks.get(name).copied().ok_or_else(|| format!("it has no block `{name}`"));
        Ok(Self {
            commands: block(COMMANDS)?,
            weights: block(WEIGHTS)?,
            arena: first_word(block(ARENA)?)?,
            inputs: spans(block(INPUTS)?)?,
            outputs: spans(block(OUTPUTS)?)?,
        })
    }
}

/// The next part, without its padding.
fn take<'a>(stream: &mut &'a [u8], bytes: usize) -> Parsed<&'a [u8]> {
    Ok(&stream.split_off(..bytes.next_multiple_of(ALIGNMENT)).ok_or("a block is cut short")?[..bytes])
}

fn read_words(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word) as usize)
}

fn first_word(bytes: &[u8]) -> Parsed<usize> {
    Ok(read_words(bytes).next().ok_or("a block is empty")?)
}

fn spans(block: &[u8]) -> Parsed<Vec<Span>> {
    let words = read_words(block).skip(1).collect_vec();
    let span = |&[ref sizes @ .., offset, region]: &[usize; RANK + 3]| match region {
        ARENA_REGION => Ok(Span { offset, bytes: sizes.iter().copied().fold(1, usize::saturating_mul) }),
        _ => Err("a port is not in the arena".into()),
    };
    match words.as_chunks() {
        (ports, []) if ports.len() == first_word(block)? => ports.iter().map(span).collect(),
        _ => Err("a list of ports has the wrong length")?,
    }
}
