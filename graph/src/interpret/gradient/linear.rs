//! The gradients of the operators that sum over many elements.

use itertools::izip;
use kernels::Patches;

use super::{Step, summed};
use crate::interpret::element::Element;
use crate::interpret::linear::matmul;
use crate::interpret::movement::permute;
use crate::interpret::spatial::Slide;
use crate::{Interpolation, PoolKind, Sampling, Tensor, Window};

/// The gradients of so many elements of patches are held at a time.
const BAND: usize = 1 << 20;

impl Step<'_> {
    pub(super) fn convolution(&self, windows: &[Window], groups: usize) -> Vec<f32> {
        let (x, weight) = (self.operands[0], self.operands[1]);
        let (outputs, channels) = (weight.shape()[0], x.shape()[x.shape().len() - 1]);
        let (weights, width) = (f32::data(weight), channels / groups);
        let (depth, members) = (weights.len() / outputs, outputs / groups);
        let (slide, mut sums) = (Slide::new(x.shape(), windows), vec![0.0; x.ty().size()]);
        if width == 1 && members == 1 {
            let (taps, mut rows) =
                (permute(weights, &[groups, depth], &[1, 0]), self.gradient.chunks(outputs));
            slide.for_each(|pixels| {
                let row = rows.next().unwrap_or_default();
                for (pixel, tap) in
                    izip!(pixels, taps.chunks(groups)).filter_map(|(&pixel, tap)| Some((pixel?, tap)))
                {
                    izip!(&mut sums[pixel * channels..], row, tap)
                        .for_each(|(sum, gradient, w)| *sum += gradient * w);
                }
            });
            return sums;
        }
        let zeros = vec![0.0; depth];
        for group in 0..groups {
            let weights = &weights[group * members * depth..];
            let band = |rows: &[f32]| {
                let starts: Vec<_> = (group * members..rows.len()).step_by(outputs).collect();
                let mut patches = vec![0.0; starts.len() * depth];
                Patches { data: rows, starts: &starts, taps: &[0], run: members }.multiply_once(
                    weights,
                    members,
                    [depth, 1],
                    &zeros,
                    &mut patches,
                    depth,
                );
                patches
            };
            let mut bands = self.gradient.chunks(BAND.div_ceil(depth) * outputs).map(band);
            let (mut patches, mut used) = (Vec::new(), 0);
            slide.for_each(|pixels| {
                if used == patches.len() {
                    (patches, used) = (bands.next().unwrap_or_default(), 0);
                }
                let taps = izip!(pixels, patches[used..].chunks(width));
                for (pixel, tap) in taps.filter_map(|(&pixel, tap)| Some((pixel?, tap))) {
                    izip!(&mut sums[pixel * channels + group * width..], tap)
                        .for_each(|(sum, term)| *sum += term);
                }
                used += depth;
            });
        }
        sums
    }

    pub(super) fn matmul(&self, place: usize) -> Vec<f32> {
        let (own, other) = (self.operands[place].shape(), self.operands[1 - place]);
        let rank = own.len();
        let order: Vec<_> = (0..rank - 2).chain([rank - 1, rank - 2]).collect();
        let turned = crate::permuted(other.shape(), &order);
        let turned = Tensor::floats(&turned, permute(f32::data(other), other.shape(), &order));
        let gradient = Tensor::floats(self.result.shape(), self.gradient.to_vec());
        let shape = [&self.result.shape()[..rank - 2], &own[rank - 2..]].concat();
        let [a, b] = if place == 0 { [&gradient, &turned] } else { [&turned, &gradient] };
        summed(&matmul(a, b, &shape), &shape, own)
    }

    pub(super) fn pool(&self, kind: PoolKind, windows: &[Window]) -> Vec<f32> {
        let (x, shape) = (f32::data(self.operands[0]), self.operands[0].shape());
        let (channels, mut sums) = (shape[shape.len() - 1], vec![0.0; x.len()]);
        let mut rows = izip!(self.gradient.chunks(channels), f32::data(self.result).chunks(channels));
        Slide::new(shape, windows).for_each(|pixels| {
            let ((gradient, y), count) =
                (rows.next().unwrap_or_default(), pixels.iter().flatten().count() as f32);
            for start in pixels.iter().flatten().map(|pixel| pixel * channels) {
                for (sum, x, gradient, y) in izip!(&mut sums[start..], &x[start..], gradient, y) {
                    *sum += match kind {
                        PoolKind::Max => gradient * f32::from(x == y),
                        PoolKind::Average => gradient / count,
                    };
                }
            }
        });
        sums
    }

    pub(super) fn resize(&self, interpolation: Interpolation, samplings: &[Sampling]) -> Vec<f32> {
        let (mut gradient, mut lengths) = (self.gradient.to_vec(), self.operands[0].shape().iter().rev());
        let mut inner = lengths.next().copied().unwrap_or(1);
        for (sampling, &length) in samplings.iter().rev().zip(lengths) {
            let taps = sampling.taps(interpolation, length);
            let mut sums = vec![0.0; gradient.len() / sampling.length * length];
            for (sums, rows) in
                izip!(sums.chunks_mut(length * inner), gradient.chunks(sampling.length * inner))
            {
                for (tap, row) in izip!(&taps, rows.chunks(inner)) {
                    for (at, weight) in [(tap.low, 1.0 - tap.weight), (tap.high, tap.weight)] {
                        izip!(&mut sums[at * inner..], row).for_each(|(sum, term)| *sum += term * weight);
                    }
                }
            }
            (gradient, inner) = (sums, inner * length);
        }
        gradient
    }
}
