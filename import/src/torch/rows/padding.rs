//! Padding in each mode. A negative amount crops.

use super::prelude::*;

pub(super) const ROWS: &[Row] = &[
    row("pad constant_pad_nd", |a| {
        pad(a, a.or("mode", "constant".to_owned())?.parse().map_err(|_| a.malformed())?)
    }),
    row("reflection_pad1d reflection_pad2d reflection_pad3d", |a| pad(a, Mode::Reflect)),
    row("replication_pad1d replication_pad2d replication_pad3d", |a| pad(a, Mode::Replicate)),
];

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Mode {
    Constant,
    Reflect,
    Replicate,
    Circular,
}

fn pad<'b>(args: &Args<'_, 'b>, mode: Mode) -> Result<Val<'b>> {
    let (mut x, value) = (args.input()?, args.or("value", 0.0)?);
    let amounts: Vec<i64> = args.get(args.either(&["pad", "padding"]))?;
    // The amounts are in pairs, from the last axis to the first.
    for (axis, pair) in (0..x.rank()).rev().zip(amounts.as_chunks::<2>().0) {
        let [added, removed] = [1, -1]
            .map(|sign| pair.map(|amount| amount.saturating_mul(sign).clamp(0, u32::MAX.into()) as usize));
        let crop = |x: Val<'b>| {
            x.slice(axis, Span::new(removed[0], length(x, axis).saturating_sub(removed[0] + removed[1])))
        };
        x = match mode {
            Mode::Constant | Mode::Circular => extend(crop(x), axis, added, mode, value),
            Mode::Reflect | Mode::Replicate => crop(extend(x, axis, added, mode, value)),
        };
    }
    Ok(x)
}

fn extend(x: Val<'_>, axis: usize, [before, after]: [usize; 2], mode: Mode, value: f64) -> Val<'_> {
    let length = length(x, axis);
    let part = |start, count| x.slice(axis, Span::new(start, count));
    let edge = |count: usize, at_start: bool| match mode {
        Mode::Reflect => part(if at_start { 1 } else { length.saturating_sub(count + 1) }, count)
            .apply(Op::Reverse { axis }),
        Mode::Replicate => part(if at_start { 0 } else { length.saturating_sub(1) }, 1)
            .broadcast_to(&replacing(x, axis, &[count])),
        Mode::Circular | Mode::Constant => {
            part(if at_start { length.saturating_sub(count) } else { 0 }, count)
        }
    };
    if mode == Mode::Constant {
        return x.pad(axis, [before, after], value);
    }
    let parts = [(before > 0).then(|| edge(before, true)), Some(x), (after > 0).then(|| edge(after, false))];
    joined(&parts.into_iter().flatten().collect_vec(), axis).unwrap_or(x)
}
