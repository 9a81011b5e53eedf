//! Moving feature maps between memory and blocks.

use super::block::Block;
use crate::arithmetic::Type;
use crate::command::{FeatureMap, Format, Shape};
use crate::fault::Problem;
use crate::memory::{Memory, Span};

const BRICK: usize = 16;

/// For each tile, from the first byte that was touched to the last.
pub(super) type Footprint = [Option<Span>; 4];

pub(super) fn load(
    memory: &Memory,
    map: &FeatureMap,
    ty: Type,
    shape: Shape,
) -> Result<(Block, Footprint), Problem> {
    let mut values = Vec::with_capacity(shape.iter().product());
    let footprint = each_run(map, ty, shape, |span| {
        extend(&mut values, memory.bytes(span)?, ty);
        Ok(())
    })?;
    Ok((Block { shape, values }, footprint))
}

/// Only the low bits of each value are stored.
pub(super) fn store(
    memory: &mut Memory,
    map: &FeatureMap,
    ty: Type,
    block: &Block,
) -> Result<Footprint, Problem> {
    fn narrow<const N: usize>(bytes: &mut [u8], values: &mut std::slice::Iter<'_, i64>) {
        for (element, value) in bytes.as_chunks_mut::<N>().0.iter_mut().zip(values) {
            element.copy_from_slice(&value.to_le_bytes()[..N]);
        }
    }
    let mut values = block.values.iter();
    each_run(map, ty, block.shape, |span| {
        let bytes = memory.bytes_to_write(span)?;
        match ty.bytes() {
            1 => narrow::<1>(bytes, &mut values),
            2 => narrow::<2>(bytes, &mut values),
            4 => narrow::<4>(bytes, &mut values),
            _ => narrow::<8>(bytes, &mut values),
        }
        Ok(())
    })
}

/// Appends the elements that `bytes` hold.
#[inline]
pub(super) fn extend(values: &mut Vec<i64>, bytes: &[u8], ty: Type) {
    fn widen<const N: usize, T: Into<i64>>(values: &mut Vec<i64>, bytes: &[u8], read: impl Fn([u8; N]) -> T) {
        values.extend(bytes.as_chunks().0.iter().map(|&element| read(element).into()));
    }
    match (ty.bytes(), ty.signed) {
        (1, true) => widen(values, bytes, i8::from_le_bytes),
        (1, false) => widen(values, bytes, u8::from_le_bytes),
        (2, true) => widen(values, bytes, i16::from_le_bytes),
        (2, false) => widen(values, bytes, u16::from_le_bytes),
        (4, true) => widen(values, bytes, i32::from_le_bytes),
        (4, false) => widen(values, bytes, u32::from_le_bytes),
        _ => widen(values, bytes, i64::from_le_bytes),
    }
}

/// Visits, in the order of a block's elements, each run of channels that lie together in memory.
fn each_run(
    map: &FeatureMap,
    ty: Type,
    [height, width, depth]: Shape,
    mut visit: impl FnMut(Span) -> Result<(), Problem>,
) -> Result<Footprint, Problem> {
    let (run, pixel_stride, run_stride) = match map.format {
        Format::Linear { pixel_stride } => (depth, pixel_stride, 0),
        Format::Bricks { brick_stride } => (BRICK, (BRICK * ty.bytes()) as i64, brick_stride),
    };
    let mut footprint = Footprint::default();
    for y in 0..height {
        for x in 0..width {
            let right = usize::from(x >= map.left_width);
            let below = usize::from(y >= map.top_heights[right]);
            let (tile, row, column) =
                (2 * below + right, y - below * map.top_heights[right], x - right * map.left_width);
            let mut start = map.bases[tile] + row as i64 * map.row_stride + column as i64 * pixel_stride;
            for first in (0..depth).step_by(run) {
                let span = Span { region: map.region, start, len: run.min(depth - first) * ty.bytes() };
                visit(span)?;
                footprint[tile] = Some(footprint[tile].map_or(span, |so_far| so_far.hull(span)));
                start += run_stride;
            }
        }
    }
    Ok(footprint)
}
