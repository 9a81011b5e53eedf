//! DMA commands.

use super::registers::Register::{self, *};
use super::registers::{Registers, unknown};
use crate::accelerator::Family;
use crate::command::{Endpoint, Indices, Transfer};
use crate::fault::Problem;
use crate::memory::Region;

pub(super) fn decode(registers: &Registers) -> Result<Transfer, Problem> {
    let len =
        usize::try_from(registers.offset(Dma0Len)?).map_err(|_| Problem::malformed("it is too long"))?;
    let (source, destination) = (rank(registers, Dma0SrcRegion)?, rank(registers, Dma0DstRegion)?);
    let rank = match registers.family() {
        Family::U55 | Family::U65 if source > 1 => return Err(unknown(Dma0SrcRegion, "rank", source)),
        Family::U55 if destination > 1 => return Err(unknown(Dma0DstRegion, "rank", destination)),
        Family::U55 | Family::U65 => destination,
        Family::U85 => source,
    };
    // A register of an axis that the transfer lacks need not be set.
    let count = |axis, register| if rank > axis { registers.number(register) } else { Ok(1) };
    let stride = |axis, register| if rank > axis { registers.offset(register) } else { Ok(0) };
    let (rows, planes) = (count(1, Dma0Size0)?, count(2, Dma0Size1)?);

    let endpoint = |region, start, [row_stride, plane_stride]: [i64; 2], indices| {
        let region =
            if registers.get(region)?.flag(8) { Region::OnChip } else { registers.region(region)? };
        Ok::<_, Problem>(Endpoint {
            region,
            start: registers.offset(start)?,
            row_stride,
            plane_stride,
            indices,
        })
    };
    let (from, to) = match registers.family() {
        Family::U55 | Family::U65 => {
            let dense = [len as i64, (len * rows) as i64];
            let spread =
                [dense[0] + stride(1, Register::DMA0_SKIP0)?, dense[1] + stride(2, Register::DMA0_SKIP1)?];
            (endpoint(Dma0SrcRegion, Dma0Src, dense, None)?, endpoint(Dma0DstRegion, Dma0Dst, spread, None)?)
        }
        Family::U85 => {
            let strided = |region, start, [row_stride, plane_stride]: [Register; 2]| {
                let indices =
                    registers.get(region)?.flag(11).then(|| indices(registers, rank)).transpose()?;
                let row_stride =
                    if indices.is_some() { registers.offset(row_stride) } else { stride(1, row_stride) };
                endpoint(region, start, [row_stride?, stride(2, plane_stride)?], indices)
            };
            (
                strided(Dma0SrcRegion, Dma0Src, [Dma0SrcStride0, Dma0SrcStride1])?,
                strided(Dma0DstRegion, Dma0Dst, [Dma0DstStride0, Dma0DstStride1])?,
            )
        }
    };
    Ok(Transfer { from, to, len, rows, planes })
}

fn rank(registers: &Registers, region: Register) -> Result<u32, Problem> {
    match registers.get(region)?.field(9, 2) {
        3 => Err(unknown(region, "stride mode", 3)),
        mode => Ok(mode + 1),
    }
}

fn indices(registers: &Registers, rank: u32) -> Result<Indices, Problem> {
    Ok(Indices {
        region: registers.region(Dma0IdxRegion)?,
        start: registers.offset(Dma0Idx)?,
        gap: if rank == 3 { registers.offset(Dma0IdxSkip1)? } else { 0 },
        most: registers.get(Dma0IdxMax)?.field(16, 31).into(),
    })
}
