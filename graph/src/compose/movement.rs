//! Moving, picking and replacing elements.

use itertools::Itertools;

use super::shapes::{along, length, replacing};
use crate::{Comparison, DType, Op, Span, Tensor, Val, product};

pub fn transpose(x: Val<'_>, a: usize, b: usize) -> Val<'_> {
    let exchanged = |axis| match axis {
        _ if axis == a => b,
        _ if axis == b => a,
        _ => axis,
    };
    x.permute(&(0..x.rank()).map(exchanged).collect_vec())
}

/// With its last two axes exchanged.
pub fn transposed(x: Val<'_>) -> Val<'_> {
    transpose(x, x.rank().saturating_sub(2), x.rank().saturating_sub(1))
}

/// Runs `step` on the channels-last form of `x`, whose channels come just before its `spatial` last axes.
pub fn channels_last<'b>(x: Val<'b>, spatial: usize, step: impl FnOnce(Val<'b>) -> Val<'b>) -> Val<'b> {
    let (channels, last) = (x.rank().saturating_sub(spatial + 1), x.rank().saturating_sub(1));
    step(x.move_axis(channels, last)).move_axis(last, channels)
}

pub fn without_leading_ones(x: Val<'_>) -> Val<'_> {
    x.reshape(&x.shape().into_iter().skip_while(|&length| length == 1).collect_vec())
}

/// `None` if there are no parts.
pub fn joined<'b>(parts: &[Val<'b>], axis: usize) -> Option<Val<'b>> {
    parts.split_first().map(|(first, rest)| first.concat(rest, axis))
}

/// With a span for each axis.
pub fn sliced<'b>(x: Val<'b>, spans: &[Span]) -> Val<'b> {
    spans.iter().enumerate().fold(x, |x, (axis, &span)| x.slice(axis, span))
}

/// Moved towards the end of `axis`, with what falls off coming back at its start.
pub fn rolled(x: Val<'_>, axis: usize, shift: i64) -> Val<'_> {
    let length = length(x, axis);
    match shift.checked_rem_euclid(length as i64).map(|shift| shift as usize) {
        None | Some(0) => x,
        Some(shift) => x
            .slice(axis, Span::new(length - shift, shift))
            .concat(&[x.slice(axis, Span::new(0, length - shift))], axis),
    }
}

/// A diagonal of the matrices that two axes span, as the last axis. A positive offset is above the main one.
pub fn diagonal(x: Val<'_>, offset: i64, axes: [usize; 2]) -> Val<'_> {
    let [rows, columns] = axes.map(|axis| length(x, axis));
    let others = (0..x.rank()).filter(|axis| !axes.contains(axis)).collect_vec();
    let shape = others.iter().map(|&axis| length(x, axis)).chain([rows * columns]).collect_vec();
    let distance = offset.unsigned_abs() as usize;
    let [row, column] = if offset < 0 { [distance.min(rows), 0] } else { [0, distance.min(columns)] };
    let span =
        Span { start: row * columns + column, length: (rows - row).min(columns - column), step: columns + 1 };
    x.permute(&[&others[..], &axes].concat()).reshape(&shape).slice(others.len(), span)
}

/// A tensor as a matrix whose rows lie along one of its axes.
pub struct Rows<'b> {
    pub values: Val<'b>,
    whole: Val<'b>,
    axis: usize,
}

impl<'b> Rows<'b> {
    pub fn along(whole: Val<'b>, axis: usize) -> Self {
        let size = [product(&replacing(whole, axis, &[])), length(whole, axis)];
        Self { values: whole.with_rank(1).move_axis(axis, whole.rank()).reshape(&size), whole, axis }
    }

    /// The number of rows, and their length.
    pub fn size(&self) -> [usize; 2] {
        [0, 1].map(|axis| length(self.values, axis))
    }

    /// A matrix with as many rows, laid out as the tensor was.
    pub fn restore(&self, rows: Val<'b>) -> Val<'b> {
        let Some(last) = self.whole.rank().checked_sub(1) else { return rows.reshape(&[]) };
        rows.reshape(&[replacing(self.whole, self.axis, &[]), vec![length(rows, 1)]].concat())
            .move_axis(last, self.axis)
    }
}

/// The elements at known places along `axis`: a slice where they are evenly spaced.
pub fn take<'b>(x: Val<'b>, axis: usize, places: &[usize]) -> Val<'b> {
    let start = places.first().copied().unwrap_or(0);
    let step = places.get(1).map_or(1, |second| second.saturating_sub(start));
    if step > 0 && places.windows(2).all(|pair| pair[0].checked_add(step) == Some(pair[1])) {
        return x.slice(axis, Span { start, length: places.len(), step });
    }
    let indices = Tensor::ints(&[places.len()], places.iter().map(|&place| place as i64).collect());
    x.gather(axis, x.builder().constant(indices).reshape(&along(axis, places.len(), x.rank())))
}

/// Indices into an axis of `length`, with the negative ones counted from its end.
pub fn wrapped(indices: Val<'_>, length: usize) -> Val<'_> {
    let indices = if indices.dtype() == DType::I32 { indices } else { indices.cast(DType::I64) };
    indices.compare(Comparison::Lt, 0.0).select(indices + length as f64, indices)
}

pub fn scatter<'b>(x: Val<'b>, axis: usize, indices: Val<'b>, updates: Val<'b>, accumulate: bool) -> Val<'b> {
    if accumulate && x.dtype() == DType::Bool {
        return scatter(x.cast(DType::I32), axis, indices, updates.cast(DType::I32), true).cast(DType::Bool);
    }
    x.builder().add(Op::Scatter { axis, accumulate }, &[x, indices, updates])
}

/// `x` with `gap` zeros after each element along `axis`, the last included.
pub fn spread(x: Val<'_>, axis: usize, gap: usize) -> Val<'_> {
    if gap == 0 {
        return x;
    }
    let (shape, length) = (x.shape(), length(x, axis));
    let rows = product(&shape[..shape.len().min(axis + 1)]);
    let padded =
        x.reshape(&[rows, 1, product(shape.get(axis + 1..).unwrap_or_default())]).pad(1, [0, gap], 0.0);
    padded.reshape(&replacing(x, axis, &[length.saturating_mul(gap + 1)]))
}

/// `x` with the part that `spans` pick, one for each axis, replaced by `part`.
pub fn update_slice<'b>(x: Val<'b>, spans: &[Span], part: Val<'b>) -> Val<'b> {
    let mut enclosing = vec![x];
    for (axis, &span) in spans.iter().enumerate() {
        enclosing.push(enclosing[axis].slice(axis, span));
    }
    spans
        .iter()
        .enumerate()
        .rev()
        .fold(part, |part, (axis, &span)| update_span(enclosing[axis], axis, span, part))
}

/// `x` with `span` of `axis` replaced by `part`.
pub fn update_span<'b>(x: Val<'b>, axis: usize, span: Span, part: Val<'b>) -> Val<'b> {
    let piece = |x: Val<'b>, axis, start, end: usize| {
        (start < end).then(|| x.slice(axis, Span::new(start, end - start)))
    };
    let Some(steps) = span.length.checked_sub(1) else { return x };
    let last = span.start + steps * span.step;
    let middle = if steps == 0 || span.step == 1 {
        vec![Some(part)]
    } else {
        // Each new element but the last heads a group of `step`, whose other elements stay.
        let groups = x.slice(axis, Span::new(span.start, last - span.start)).reshape(&replacing(
            x,
            axis,
            &[steps, span.step],
        ));
        let heads = part.slice(axis, Span::new(0, steps)).reshape(&replacing(x, axis, &[steps, 1]));
        let woven = heads.concat(&[groups.slice(axis + 1, Span::new(1, span.step - 1))], axis + 1);
        vec![
            Some(woven.reshape(&replacing(x, axis, &[last - span.start]))),
            piece(part, axis, steps, span.length),
        ]
    };
    let pieces =
        [vec![piece(x, axis, 0, span.start)], middle, vec![piece(x, axis, last + 1, length(x, axis))]];
    joined(&pieces.into_iter().flatten().flatten().collect_vec(), axis).unwrap_or(part)
}

/// Where the positions within a block lie among the channels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blocks {
    /// Each position has a run of channels.
    Outer,
    /// Each channel has a run of positions.
    Inner,
}

/// Spreads the channels of each pixel of a channels-last image over a square block of `size`, which is not 0.
pub fn depth_to_space(x: Val<'_>, size: usize, blocks: Blocks) -> Val<'_> {
    let [batch, height, width, depth] = [0, 1, 2, 3].map(|axis| length(x, axis));
    let (rows, channels) = (batch * height, depth / size / size);
    let woven = match blocks {
        Blocks::Outer => x.reshape(&[rows, width, size, size, channels]).permute(&[0, 2, 1, 3, 4]),
        Blocks::Inner => x.reshape(&[rows, width, channels, size, size]).permute(&[0, 3, 1, 4, 2]),
    };
    woven.reshape(&[batch, height * size, width * size, channels])
}

/// Undoes [`depth_to_space`].
pub fn space_to_depth(x: Val<'_>, size: usize, blocks: Blocks) -> Val<'_> {
    let [batch, height, width, channels] = [0, 1, 2, 3].map(|axis| length(x, axis));
    let (height, width) = (height / size, width / size);
    let order = if blocks == Blocks::Outer { [0, 2, 1, 3, 4] } else { [0, 2, 4, 1, 3] };
    let gathered = x.reshape(&[batch * height, size, width, size, channels]).permute(&order);
    gathered.reshape(&[batch, height, width, product(&[size, size, channels])])
}
