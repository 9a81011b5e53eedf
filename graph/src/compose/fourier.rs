//! Fourier transforms along an axis, and short-time ones. None of them scales its result.

use itertools::Itertools;

use super::complex::Complex;
use super::pointwise::square;
use super::shapes::{along, length, replacing};
use crate::{Fourier, Op, Span, Tensor, Val};

/// The transform of `x`, cut or padded with zeros to the transform's length.
pub fn fourier(x: Complex<'_>, axis: usize, transform: Fourier) -> Complex<'_> {
    let last = x.re.rank().saturating_sub(1);
    let kept = Span::new(0, length(x.re, axis).min(transform.length));
    let rows = x.each(|part| part.slice(axis, kept).move_axis(axis, last)).stacked(last);
    Complex::unstacked(rows.apply(Op::Fourier(transform)), last).each(|part| part.move_axis(last, axis))
}

/// The real signal of `size` elements whose transform begins with `spectrum`, times `size`.
pub fn real_signal(spectrum: Complex<'_>, axis: usize, size: usize) -> Val<'_> {
    let bins = length(spectrum.re, axis).min(size / 2 + 1);
    // Each bin but the first and the middle one also stands for its mirror image.
    let copies = (0..bins).map(|bin| if bin == 0 || 2 * bin == size { 1.0 } else { 2.0 }).collect();
    let copies = Tensor::floats(&along(axis, bins, spectrum.re.rank()), copies).cast(spectrum.re.dtype());
    let copies = spectrum.re.builder().constant(copies);
    let whole = spectrum.each(|part| part.slice(axis, Span::new(0, bins)) * copies);
    fourier(whole, axis, Fourier { length: size, inverse: true, parts: 1, bins: size }).re
}

/// `[.., samples]` as `[.., frames, size]`, with a frame every `hop` samples. At least one must fit.
///
/// It is a few slices, since an NPU copies those far faster than it gathers.
pub fn frames(x: Val<'_>, size: usize, hop: usize) -> Val<'_> {
    let last = x.rank().saturating_sub(1);
    let (count, pieces) = (length(x, last).saturating_sub(size) / hop + 1, size.div_ceil(hop));
    if count <= pieces {
        let all = (0..count).map(|frame| x.slice(last, Span::new(frame * hop, size))).collect_vec();
        return all[0].concat(&all[1..], last).reshape(&replacing(x, last, &[count, size]));
    }
    let rows = count + pieces - 1;
    let rows = resized(x, last, rows * hop).reshape(&replacing(x, last, &[rows, hop]));
    let piece = |at: usize| {
        rows.slice(last, Span::new(at, count)).slice(last + 1, Span::new(0, hop.min(size - at * hop)))
    };
    piece(0).concat(&(1..pieces).map(piece).collect_vec(), last + 1)
}

/// `[.., frames, size]` as `[.., samples]`: the sum of the frames, each `hop` samples after the last.
pub fn overlap_add(frames: Val<'_>, hop: usize) -> Val<'_> {
    let axis = frames.rank().saturating_sub(2);
    let [count, size] = [axis, axis + 1].map(|axis| length(frames, axis));
    let pieces = size.div_ceil(hop);
    let piece = |at: usize| {
        let part = frames.slice(axis + 1, Span::new(at * hop, hop.min(size - at * hop)));
        resized(part, axis + 1, hop).pad(axis, [at, pieces - 1 - at], 0.0)
    };
    let sum = (0..pieces).map(piece).tree_reduce(|a, b| a + b).unwrap_or(frames);
    let shape = [&frames.shape()[..axis], &[(count + pieces - 1) * hop]].concat();
    sum.reshape(&shape).slice(axis, Span::new(0, count.saturating_sub(1) * hop + size))
}

/// Cut at its end, or padded there with zeros.
pub fn resized(x: Val<'_>, axis: usize, size: usize) -> Val<'_> {
    let own = length(x, axis);
    x.slice(axis, Span::new(0, own.min(size))).pad(axis, [0, size.saturating_sub(own)], 0.0)
}

/// The short-time transform of `[.., samples]`, as `[.., frames, bins]`. `window` is as long as a frame.
pub fn stft<'b>(signal: Complex<'b>, window: Complex<'b>, hop: usize, bins: usize) -> Complex<'b> {
    let size = window.re.size();
    let windowed = signal.each(|part| frames(part, size, hop)) * window;
    fourier(windowed, signal.re.rank(), Fourier { length: size, inverse: false, parts: 2, bins })
}

/// The weight that each sample has after `count` frames were windowed twice and added.
pub fn envelope(window: Val<'_>, count: usize, hop: usize) -> Val<'_> {
    overlap_add(square(window).broadcast_to(&[count, window.size()]), hop)
}
