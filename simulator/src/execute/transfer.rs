//! DMA.

use itertools::iproduct;

use super::hazards::Accesses;
use crate::command::{Endpoint, Transfer};
use crate::fault::Problem;
use crate::memory::{Memory, Span};

pub(super) fn run(transfer: &Transfer, memory: &mut Memory) -> Result<Accesses, Problem> {
    let &Transfer { ref from, ref to, len, rows, planes } = transfer;
    if len.max(1).saturating_mul(rows * planes) > memory.size() {
        return Err(Problem::Access("it moves more bytes than there is memory".to_owned()));
    }
    let [mut read, mut written, mut indices] = [None; 3];
    let widen = |hull: &mut Option<Span>, span| *hull = Some(hull.map_or(span, |hull: Span| hull.hull(span)));
    for (plane, row) in iproduct!(0..planes as i64, 0..rows as i64) {
        let mut locate = |end: &Endpoint| {
            let mut row = row;
            if let Some(list) = end.indices {
                let start = list.start + 4 * (plane * rows as i64 + row) + plane * list.gap;
                let span = Span { region: list.region, start, len: size_of::<i32>() };
                row = memory.bytes(span)?.first_chunk().map_or(0, |&index| i32::from_le_bytes(index)).into();
                if !(0..=list.most).contains(&row) {
                    return Err(Problem::Access(format!("the index {row} is not from 0 to {}", list.most)));
                }
                widen(&mut indices, span);
            }
            let start =
                row.saturating_mul(end.row_stride).saturating_add(end.start + plane * end.plane_stride);
            Ok(Span { region: end.region, start, len })
        };
        let (source, destination) = (locate(from)?, locate(to)?);
        memory.copy(source, destination)?;
        widen(&mut read, source);
        widen(&mut written, destination);
    }
    Ok(Accesses { reads: read.into_iter().chain(indices).collect(), writes: written.into_iter().collect() })
}
