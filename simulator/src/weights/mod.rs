//! Turns the weight and scale streams of a convolution back into plain arrays.
//!
//! A weight stream is undone in two steps. A decoder ([`standard`] or [`fast`]) gives the weights
//! in the order in which the NPU's multipliers take them, padding included. The family's order
//! ([`order_u55`] or [`order_u85`]) then says where each of them belongs.

mod bits;
mod dense;
mod fast;
mod layout;
mod order_u55;
mod order_u85;
mod scales;
mod standard;

use crate::accelerator::{Accelerator, Family};
use crate::fault::Problem;
use dense::Dense;
pub(crate) use layout::{Compression, Layout, Traversal, decoders};
pub(crate) use scales::{ChannelScale, ScaleFormat, scales};

/// The weights of one operation, as `[output channel][row][column][input channel]`.
///
/// `streams` holds the bytes at `WEIGHT_BASE`, `WEIGHT1_BASE` and so on. A stream that is left
/// out counts as empty, and those that the operation does not use are ignored.
pub(crate) fn decode(
    accelerator: Accelerator,
    layout: &Layout,
    streams: &[&[u8]],
) -> Result<Vec<i16>, Problem> {
    layout.check()?;
    let stream = |index: usize| streams.get(index).copied().unwrap_or_default();
    let decoders = decoders(accelerator);
    let sequences = match layout.compression {
        Compression::Standard => {
            (0..decoders).map(|index| standard::decode(stream(index))).collect::<Result<Vec<_>, _>>()?
        }
        Compression::Fast => {
            let turn = order_u85::Order::new(accelerator, layout)?.fast_turn()?;
            fast::decode(stream(0), decoders, turn)?
        }
    };

    let mut dense = Dense::new(layout, sequences.iter().map(Vec::len).sum())?;
    for (index, sequence) in sequences.iter().enumerate() {
        let mut filler = dense.filler(sequence);
        match accelerator.family {
            Family::U55 | Family::U65 => order_u55::fill(accelerator, layout, index, &mut filler)?,
            Family::U85 => order_u85::Order::new(accelerator, layout)?.fill(index, &mut filler)?,
        }
        // Only a standard stream marks its end. A fast one is padded with what reads as weights.
        if layout.compression == Compression::Standard {
            filler.finish()?;
        }
    }
    dense.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pointwise(output_channels: usize, input_channels: usize) -> Layout {
        Layout {
            output_channels,
            input_channels,
            kernel: [1, 1],
            dilation: [1, 1],
            stride: [1, 1],
            traversal: Traversal::DepthFirst,
            input_bits: 8,
            block_depth: 16,
            micro_block: [1, 2],
            compression: Compression::Fast,
            sparse: false,
        }
    }

    const U85_128: Accelerator = Accelerator { family: Family::U85, macs: 128 };

    /// A fast stream of plain bytes for one block of 8 × 64 weights, which starts with `first`.
    fn plain_stream(first: &[u8]) -> Vec<u8> {
        let mut stream = vec![0; 32 + 8 * 64];
        stream[0] = 1;
        stream[32..][..first.len()].copy_from_slice(first);
        stream
    }

    fn complaint(layout: &Layout, stream: &[u8]) -> String {
        match decode(U85_128, layout, &[stream]) {
            Err(Problem::Malformed(complaint)) => complaint,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn padding_is_dropped() {
        let stream = plain_stream(&[1, 0xfe, 0, 0, 0, 0, 0, 0, 3, 4]);
        assert_eq!(decode(U85_128, &pointwise(2, 2), &[&stream]).unwrap(), [1, -2, 3, 4]);
    }

    #[test]
    fn padding_must_be_zero() {
        assert!(complaint(&pointwise(2, 2), &plain_stream(&[1, 2, 3])).contains("padding"));
    }

    #[test]
    fn a_short_stream_is_refused() {
        assert!(complaint(&pointwise(2, 2), &plain_stream(&[])[..64]).contains("too few"));
    }

    #[test]
    fn a_huge_layout_is_refused_before_it_is_allocated() {
        let layout = Layout { kernel: [1 << 16; 2], ..pointwise(1 << 16, 1 << 16) };
        assert!(complaint(&layout, &plain_stream(&[])).contains("too few"));
    }

    #[test]
    fn sparse_weights_have_two_zeros_in_four() {
        let layout = Layout { sparse: true, ..pointwise(1, 4) };
        let stream = |first| [plain_stream(first), vec![0; 8 * 64]].concat();
        assert_eq!(decode(U85_128, &layout, &[&stream(&[1, 0, 0, 2])]).unwrap(), [1, 0, 0, 2]);
        assert!(complaint(&layout, &stream(&[1, 0, 3, 2])).contains("2:4"));
    }

    #[test]
    fn random_layouts_and_bytes_never_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut decoded = 0;
        for _ in 0..2000 {
            let (family, macs) = [
                (Family::U55, 32),
                (Family::U65, 512),
                (Family::U85, 128),
                (Family::U85, 512),
                (Family::U85, 2048),
            ][random.usize(..5)];
            let layout = Layout {
                output_channels: random.usize(..20),
                input_channels: random.usize(..20),
                kernel: [random.usize(1..10), random.usize(1..3)],
                dilation: [random.usize(1..3), random.usize(..3)],
                stride: [random.usize(1..5), random.usize(..5)],
                traversal: [Traversal::DepthFirst, Traversal::PartKernelFirst, Traversal::Depthwise]
                    [random.usize(..3)],
                input_bits: 8 << random.u32(..2),
                block_depth: random.usize(..40),
                micro_block: [1 << random.u32(..2), 1 << random.u32(..3)],
                compression: [Compression::Standard, Compression::Fast][random.usize(..2)],
                sparse: random.u8(..4) == 0,
            };
            // Zeros are a valid fast stream, so they take the fuzzer through the orders.
            let mut stream = vec![0; random.usize(..8000)];
            if random.bool() {
                random.fill(&mut stream);
            }
            let accelerator = Accelerator { family, macs };
            decoded += usize::from(decode(accelerator, &layout, &[&stream[..]; 4]).is_ok());
        }
        assert!(decoded > 10, "only {decoded} streams decoded");
    }
}
