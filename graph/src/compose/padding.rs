//! Padding in each mode.

use itertools::Itertools;

use super::movement::joined;
use super::shapes::{length, replacing};
use crate::{Op, Span, Val};

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum PadMode {
    Constant,
    Reflect,
    /// As `Reflect`, but the edge is mirrored too.
    #[strum(disabled)]
    Symmetric,
    Replicate,
    Circular,
}

/// With the amounts before and after `axis`. A negative one crops.
pub fn padded(x: Val<'_>, axis: usize, amounts: [i64; 2], mode: PadMode, value: f64) -> Val<'_> {
    let [added, removed] = [1, -1]
        .map(|sign| amounts.map(|amount| amount.saturating_mul(sign).clamp(0, u32::MAX.into()) as usize));
    match mode {
        PadMode::Constant | PadMode::Circular => extend(crop(x, axis, removed), axis, added, mode, value),
        PadMode::Reflect | PadMode::Symmetric | PadMode::Replicate => {
            crop(extend(x, axis, added, mode, value), axis, removed)
        }
    }
}

fn crop(x: Val<'_>, axis: usize, [before, after]: [usize; 2]) -> Val<'_> {
    x.slice(axis, Span::new(before, length(x, axis).saturating_sub(before + after)))
}

fn extend(x: Val<'_>, axis: usize, [before, after]: [usize; 2], mode: PadMode, value: f64) -> Val<'_> {
    let length = length(x, axis);
    let part = |start, count| x.slice(axis, Span::new(start, count));
    let edge = |count: usize, at_start: bool| match mode {
        PadMode::Reflect => part(if at_start { 1 } else { length.saturating_sub(count + 1) }, count)
            .apply(Op::Reverse { axis }),
        PadMode::Symmetric => {
            part(if at_start { 0 } else { length.saturating_sub(count) }, count).apply(Op::Reverse { axis })
        }
        PadMode::Replicate => part(if at_start { 0 } else { length.saturating_sub(1) }, 1)
            .broadcast_to(&replacing(x, axis, &[count])),
        PadMode::Circular | PadMode::Constant => {
            part(if at_start { length.saturating_sub(count) } else { 0 }, count)
        }
    };
    if mode == PadMode::Constant {
        return x.pad(axis, [before, after], value);
    }
    let parts = [(before > 0).then(|| edge(before, true)), Some(x), (after > 0).then(|| edge(after, false))];
    joined(&parts.into_iter().flatten().collect_vec(), axis).unwrap_or(x)
}
