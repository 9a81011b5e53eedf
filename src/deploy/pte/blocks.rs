//! What `EthosUBackend` takes: Vela's output as a series of named blocks.

use crate::deploy::tflite::{Model, Placed};
use crate::interface::Port;

const ALIGNMENT: usize = 16;
const NAME_BYTES: usize = 16;
/// A port's shape is padded to this rank with ones in front.
const RANK: usize = 6;
/// The NPU's base address that points to the arena.
const ARENA_REGION: usize = 1;

/// A block is its name, its length in 32 bits, and its bytes; each part is padded with zeros.
pub(super) fn write(model: &Model, [inputs, outputs]: [Vec<(&Placed, &Port)>; 2]) -> Vec<u8> {
    let blocks: [(&str, &[u8]); 7] = [
        ("vela_bin_stream", &[]),
        ("cmd_data", model.commands()),
        ("weight_data", model.weights()),
        ("scratch_size", &words([model.arena])),
        ("inputs", &ports(&inputs)),
        ("outputs", &ports(&outputs)),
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

fn ports(ports: &[(&Placed, &Port)]) -> Vec<u8> {
    let described = ports.iter().flat_map(|(placed, port)| {
        let shape = std::iter::repeat_n(1, RANK.saturating_sub(placed.shape.len()))
            .chain(placed.shape.iter().copied());
        shape.chain([port.dtype.bytes(), placed.offset, ARENA_REGION])
    });
    words([ports.len()].into_iter().chain(described))
}

fn words(values: impl IntoIterator<Item = usize>) -> Vec<u8> {
    values.into_iter().flat_map(|value| (value as u32).to_le_bytes()).collect()
}
