//! The records that give each output channel its bias and its scale.

use super::layout::decoders;
use crate::accelerator::{Accelerator, Family};
use crate::fault::Problem;

const RECORD_BYTES: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ChannelScale {
    pub(crate) bias: i64,
    pub(crate) multiplier: u32,
    pub(crate) shift: u32,
}

/// How a record's bits are shared between the bias and the multiplier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ScaleFormat {
    /// The only format of the U55 and the U65.
    Bias40,
    /// The U85's, when `ACC_FORMAT` asks for 32-bit accumulators.
    Bias32,
    /// The U85's, when `ACC_FORMAT` asks for 48-bit accumulators.
    Bias48,
}

impl ScaleFormat {
    fn read(self, record: &[u8]) -> ChannelScale {
        let (bias_bits, multiplier_bits, shift_start) = match self {
            Self::Bias40 => (40, 32, 72),
            Self::Bias32 => (32, 31, 64),
            Self::Bias48 => (48, 15, 64),
        };
        let mut bytes = [0; 16];
        bytes[..RECORD_BYTES].copy_from_slice(record);
        let record = u128::from_le_bytes(bytes);
        let field = |start: u32, width: u32| (record >> start & ((1 << width) - 1)) as u32;
        ChannelScale {
            bias: (record as i64) << (64 - bias_bits) >> (64 - bias_bits),
            multiplier: field(bias_bits, multiplier_bits),
            shift: field(shift_start, 6),
        }
    }
}

/// The records of `channels` output channels, from the bytes at `SCALE_BASE` and, where two
/// cores each have every other channel, at `SCALE1_BASE`.
pub(crate) fn scales(
    accelerator: Accelerator,
    format: ScaleFormat,
    channels: usize,
    streams: &[&[u8]],
) -> Result<Vec<ChannelScale>, Problem> {
    let cores = match accelerator.family {
        Family::U55 | Family::U65 => decoders(accelerator),
        Family::U85 => 1,
    };
    (0..channels)
        .map(|channel| {
            let stream = streams.get(channel % cores).copied().unwrap_or_default();
            let record = stream.chunks_exact(RECORD_BYTES).nth(channel / cores).ok_or_else(|| {
                Problem::Malformed(format!("the scale stream has no record for channel {channel}"))
            })?;
            Ok(format.read(record))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_shares_out_the_bits_in_its_own_way() {
        let record = [0xfe, 0xff, 0xff, 0xff, 0xff, 0x80, 0x01, 0x02, 0x03, 0x04];
        let read = |format: ScaleFormat| {
            let ChannelScale { bias, multiplier, shift } = format.read(&record);
            (bias, multiplier, shift)
        };
        assert_eq!(read(ScaleFormat::Bias40), (-2, 0x0302_0180, 4));
        assert_eq!(read(ScaleFormat::Bias32), (-2, 0x0201_80ff, 3));
        assert_eq!(read(ScaleFormat::Bias48), (0x80ff_ffff_fffe - (1 << 48), 0x0201, 3));
    }

    #[test]
    fn a_missing_record_is_refused() {
        let accelerator = Accelerator { family: Family::U65, macs: 512 };
        let result = scales(accelerator, ScaleFormat::Bias40, 2, &[&[0; 32]]);
        assert!(matches!(result, Err(Problem::Malformed(text)) if text.contains("channel 1")));
    }
}
