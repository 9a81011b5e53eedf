//! The U85's fast weight decoder, whose weights all have the same width.
//!
//! A header of 32 bytes is followed by plain bytes, or by indices of two or four bits into a
//! palette.

use super::bits::{Bits, signed};
use crate::fault::Problem;

const HEADER_BYTES: usize = 32;
/// The bit of the header at which the offset of plain bytes starts. The palette follows it.
const OFFSET_BIT: usize = 104;

/// Deals the one stream out, `turn` weights at a time, into the sequences that `decoders`
/// standard decoders would have given.
pub(super) fn decode(stream: &[u8], decoders: usize, turn: usize) -> Result<Vec<Vec<i16>>, Problem> {
    let mut sequences = vec![Vec::new(); decoders];
    for (index, weights) in weights(stream)?.chunks(turn).enumerate() {
        sequences[index % decoders].extend_from_slice(weights);
    }
    Ok(sequences)
}

fn weights(stream: &[u8]) -> Result<Vec<i16>, Problem> {
    let (header, body) = stream
        .split_at_checked(HEADER_BYTES)
        .ok_or_else(|| Problem::Malformed("the fast weight stream has no header".into()))?;
    let mut header = Bits::new(header);
    let plain = header.take(1) == 1;
    let small_palette = header.take(1) == 1;
    header.skip_to(OFFSET_BIT);
    let offset = i16::from(header.take(8) as i8);
    let palette: [i16; 16] = std::array::from_fn(|_| signed(header.take(9)));

    let entry = |index: u8| palette[usize::from(index)];
    let body = body.iter();
    Ok(if plain {
        body.map(|&byte| i16::from(byte as i8) - offset).collect()
    } else if small_palette {
        body.flat_map(|byte| [0, 2, 4, 6].map(|shift| entry(byte >> shift & 3))).collect()
    } else {
        body.flat_map(|byte| [entry(byte & 15), entry(byte >> 4)]).collect()
    })
}
