//! The output stage, from accumulators to the elements that are stored.

use std::array;

use itertools::Itertools;

use super::block::Block;
use super::maps;
use crate::accelerator::Accelerator;
use crate::arithmetic::{Rounding, Scale, Type};
use crate::command::{Curve, Output, Overflow, Scaling, Table};
use crate::fault::Problem;
use crate::memory::{Memory, Span};
use crate::weights::{self, ChannelScale};

impl Output {
    pub(super) fn apply(
        &self,
        mut block: Block,
        accelerator: Accelerator,
        memory: &Memory,
    ) -> Result<Block, Problem> {
        self.scale(&mut block, accelerator, memory)?;
        self.limit(&mut block.values)?;
        if let Some(table) = self.table {
            look_up(&mut block.values, table, self.ty, memory)?;
        }
        Ok(self.reorder(block))
    }

    /// The scales and the table.
    pub(super) fn reads(&self) -> impl Iterator<Item = Span> {
        let scales = match &self.scaling {
            Scaling::Global(_) => &[][..],
            Scaling::PerChannel { streams, .. } => streams,
        };
        scales.iter().copied().chain(self.table.map(|table| table.entries))
    }

    fn scale(&self, block: &mut Block, accelerator: Accelerator, memory: &Memory) -> Result<(), Problem> {
        match &self.scaling {
            Scaling::Global(scale) => scale.apply_to_all(&mut block.values),
            Scaling::PerChannel { template, format, streams } => {
                let streams: Vec<_> = streams.iter().map(|&span| memory.bytes(span)).try_collect()?;
                let channels = weights::scales(accelerator, *format, block.shape[2], &streams)?;
                let prepare = |ChannelScale { bias, multiplier, shift }| {
                    (bias, Scale { multiplier, shift, ..*template }.function())
                };
                let channels = channels.into_iter().map(prepare).collect_vec();
                for (_, pixel) in block.pixels_mut() {
                    for (value, (bias, scaled)) in pixel.iter_mut().zip(&channels) {
                        *value = scaled(value.wrapping_add(*bias));
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds the zero point, and brings each value into the range of the result or of the table's index.
    fn limit(&self, values: &mut [i64]) -> Result<(), Problem> {
        let range = self.table.map_or(self.ty, |table| table.index);
        if self.zero_point != 0 {
            values.iter_mut().for_each(|value| *value = value.saturating_add(self.zero_point));
        }
        match self.overflow {
            Overflow::Clamps { least, most } => {
                values.iter_mut().for_each(|value| *value = least.max(*value).min(most))
            }
            Overflow::Wraps => values.iter_mut().for_each(|value| *value = range.wrap(*value)),
            Overflow::Unknown => {
                if let Some(value) = values.iter().find(|&&value| range.wrap(value) != value) {
                    return Err(Problem::unknown(format!("whether {value} saturates or wraps in {range}")));
                }
            }
        }
        Ok(())
    }

    fn reorder(&self, mut block: Block) -> Block {
        if let Some(reversed) = self.reversed_axis {
            let last = block.shape[reversed] - 1;
            block = block.rearranged(block.shape, |at| {
                array::from_fn(|axis| if axis == reversed { last - at[axis] } else { at[axis] })
            });
        }
        if self.axes == Self::IN_ORDER {
            return block;
        }
        block.rearranged(self.axes.map(|axis| block.shape[axis]), |at| {
            let mut source = [0; 3];
            self.axes.into_iter().zip(at).for_each(|(axis, place)| source[axis] = place);
            source
        })
    }
}

fn look_up(values: &mut [i64], table: Table, result: Type, memory: &Memory) -> Result<(), Problem> {
    const SEGMENT_BITS: u32 = 9;
    let fraction_bits = table.index.bits.checked_sub(SEGMENT_BITS);
    let mut entries = Vec::new();
    maps::extend(&mut entries, memory.bytes(table.entries)?, fraction_bits.map_or(result, |_| Type::INT16));
    for value in values {
        let index = (*value - table.index.least()) as usize;
        *value = match fraction_bits {
            None => entries[index],
            Some(bits) => {
                let (segment, fraction) = (index >> bits, index as i64 % (1 << bits));
                let fine = (entries[2 * segment] << bits) + entries[2 * segment + 1] * fraction;
                rounded(fine, bits, table.curve, result)
            }
        };
    }
    Ok(())
}

/// The result for a point between two entries. As in TFLite, a curve stays a step inside its limits.
fn rounded(fine: i64, fraction_bits: u32, curve: Option<Curve>, result: Type) -> i64 {
    let shifted = |shift, rounding| Scale { shift, rounding, ..Scale::UNIT }.apply(fine);
    let most = result.most();
    match curve {
        // An int32 result keeps the fraction.
        None if result.bits == 32 => fine,
        None => shifted(fraction_bits, Rounding::Natural).clamp(result.least(), most),
        Some(Curve::Tanh) => shifted(fraction_bits, Rounding::Symmetric).clamp(-most, most),
        Some(Curve::Sigmoid) => {
            (shifted(fraction_bits + 1, Rounding::Symmetric) + (most + 1) / 2).clamp(1, most)
        }
    }
}
