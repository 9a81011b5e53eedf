//! Long dilations.
//!
//! A dilation of `d` keeps `d` phases of an axis apart: each output reads only places that are a multiple of `d` from
//! its own. Vela runs each phase as an operation of its own, which reads all the weights for a few pixels. Here the
//! phases are one image, under a kernel with no dilation.

use emit::Val;
use tosa::Op;

use super::convolution::plain_window;
use crate::Accelerator;
use crate::legalize::windows::Window;
use crate::limits::{AXIS, DILATION};
use crate::rewrite::Match;

/// One axis, as rows of as many places as it has phases.
#[derive(Clone, Copy)]
struct Folded {
    phases: usize,
    rows: usize,
    /// The places that are added to the axis, which make the rows whole.
    fill: [usize; 2],
    /// The kernel's own padding, in rows.
    pad: [usize; 2],
    result_rows: usize,
}

impl Folded {
    /// If several such axes are `stacked`, each ends in enough empty rows to keep the kernel from the next.
    fn new(matched: &Match<'_>, window: Window, side: usize, is_stacked: bool) -> Option<Self> {
        let (phases, reach) = (window.dilation[side], window.kernel[side] - 1);
        let (before, lead) = (window.pad[side][0] / phases, window.pad[side][0] % phases);
        let length = lead + matched.inputs[0].shape()[side + 1];
        let (filled, wanted) = (length.div_ceil(phases), matched.shape[side + 1].div_ceil(phases));
        let after = (wanted + reach).saturating_sub(before + filled);
        let (rows, after) = match is_stacked {
            true => ((filled + before.max(after)).max(wanted), reach.checked_sub(before)?),
            false => (filled, after),
        };
        let (fill, result_rows) = ([lead, rows * phases - length], before + rows + after - reach);
        Some(Self { phases, rows, fill, pad: [before, after], result_rows })
    }
}

fn dilated_window(matched: &Match<'_>) -> Option<Window> {
    plain_window(matched).filter(|it| it.stride == [1; 2] && it.dilation.iter().any(|&gap| gap > DILATION))
}

/// Where the kernel lies along one axis, the phases are simply the columns of another view of the input.
pub(super) fn along_rows<'e>(matched: &Match<'e>, _: Accelerator) -> Option<Val<'e>> {
    let (x, weights, window) = (matched.inputs[0], matched.inputs[1], dilated_window(matched)?);
    let side = (0..2).find(|&side| window.kernel[1 - side] == 1 && window.pad[1 - side] == [0; 2])?;
    let (axis, mut shape) = (side + 1, matched.shape.clone());
    let ([lines, _, inner], channels) = (x.around_shape(axis), x.shape()[3]);
    let Folded { phases, rows, fill, pad, result_rows } = Folded::new(matched, window, side, lines > 1)?;
    let columns = phases * inner / channels;
    if columns.max(lines * rows) > AXIS {
        return None;
    }
    let mut upright = weights.shape();
    let first = usize::from(matches!(matched.op, Op::Conv2d { .. }));
    upright[first..][..2].copy_from_slice(&[window.kernel[side], 1]);
    let filled = x.pad_axis(axis, fill, matched.zero_point(3).into());
    let data = [filled.reshape(&[1, lines * rows, columns, channels]), weights.reshape(&upright)];
    let column = Window { kernel: [window.kernel[side], 1], dilation: [1; 2], pad: [pad, [0; 2]], ..window };
    let result = column.apply(matched, &data, &[1, lines * result_rows, columns, shape[3]]);
    shape[axis] = result_rows * phases;
    Some(result.reshape(&shape).crop(&[0; 4], &matched.shape))
}

/// Any kernel. Transposes put the phases of both axes one below the other, and take them back.
pub(super) fn by_phases<'e>(matched: &Match<'e>, _: Accelerator) -> Option<Val<'e>> {
    let (x, window) = (matched.inputs[0], dilated_window(matched)?);
    let [down, across] = [Folded::new(matched, window, 0, true)?, Folded::new(matched, window, 1, false)?];
    let (batch, channels, outputs) = (matched.shape[0], x.shape()[3], matched.shape[3]);
    let height = batch * down.phases * across.phases * down.rows;
    if height > AXIS {
        return None;
    }
    let filled = x.pad(&[[0; 2], down.fill, across.fill, [0; 2]], matched.zero_point(3).into());
    let by_row = exchanged(filled, [batch, down.rows, down.phases]);
    let stacked = exchanged(by_row, [1, height / across.phases * across.rows, across.phases]);
    let plain = Window { dilation: [1; 2], pad: [down.pad, across.pad], ..window };
    let data = [stacked.reshape(&[1, height, across.rows, channels])];
    let result = plain.apply(matched, &data, &[1, height, across.result_rows, outputs]);
    let by_row = exchanged(result, [1, across.phases, height / across.phases * across.result_rows]);
    let shape = [batch, down.rows * down.phases, across.result_rows * across.phases, outputs];
    Some(exchanged(by_row, [batch, down.phases, down.rows]).reshape(&shape).crop(&[0; 4], &matched.shape))
}

/// `x` with these first three axes, of which the last two change places.
fn exchanged(x: Val<'_>, [outer, first, second]: [usize; 3]) -> Val<'_> {
    x.reshape(&[outer, first, second, x.size() / outer / first / second]).transpose(&[0, 2, 1, 3])
}
