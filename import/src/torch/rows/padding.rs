//! Padding in each mode. A negative amount crops.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("pad constant_pad_nd", |a| {
        pad(a, a.or("mode", "constant".to_owned())?.parse().map_err(|_| a.malformed())?)
    }),
    row("reflection_pad1d reflection_pad2d reflection_pad3d", |a| pad(a, PadMode::Reflect)),
    row("replication_pad1d replication_pad2d replication_pad3d", |a| pad(a, PadMode::Replicate)),
];

fn pad<'b>(args: &Args<'_, 'b>, mode: PadMode) -> Result<Val<'b>> {
    let (x, value) = (args.input()?, args.or("value", 0.0)?);
    let amounts: Vec<i64> = args.get(args.either(&["pad", "padding"]))?;
    // The amounts are in pairs, from the last axis to the first.
    let pairs = (0..x.rank()).rev().zip(amounts.as_chunks::<2>().0);
    Ok(pairs.fold(x, |x, (axis, &pair)| padded(x, axis, pair, mode, value)))
}
