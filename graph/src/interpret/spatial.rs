//! Sliding windows over a channels-last tensor, pools and resizes.

use super::element::Element;
use crate::{Interpolation, PoolKind, Sampling, Tensor, Window};

/// The pixels that each window reads. A pixel is one position's channels.
pub(super) struct Slide {
    images: usize,
    /// Always three axes: the missing ones have length 1.
    axes: [(Window, usize); 3],
}

impl Slide {
    pub(super) fn new(shape: &[usize], windows: &[Window]) -> Self {
        let (batch, spatial) = shape.split_at(shape.len() - 1 - windows.len());
        let mut axes = [(Window::POINT, 1); 3];
        for (axis, (&window, &length)) in
            axes[3 - windows.len()..].iter_mut().zip(windows.iter().zip(spatial))
        {
            *axis = (window, length);
        }
        Self { images: batch.iter().product(), axes }
    }

    /// Visits each window in the result's order, with the pixel under each tap; `None` in the padding.
    pub(super) fn for_each(&self, mut visit: impl FnMut(&[Option<usize>])) {
        let [depths, heights, widths] = self.axes.map(|(window, length)| window.count(length).unwrap_or(0));
        let step = |axis: usize, index: usize, outer: &[Option<usize>], inner: &mut Vec<Option<usize>>| {
            let (window, length) = self.axes[axis];
            inner.clear();
            for &start in outer {
                let pixel = |tap| Some(start? * length + window.position(index, tap, length)?);
                inner.extend((0..window.kernel).map(pixel));
            }
        };
        let (mut planes, mut lines, mut pixels) = (Vec::new(), Vec::new(), Vec::new());
        for (image, z) in itertools::iproduct!(0..self.images, 0..depths) {
            step(0, z, &[Some(image)], &mut planes);
            for y in 0..heights {
                step(1, y, &planes, &mut lines);
                for x in 0..widths {
                    step(2, x, &lines, &mut pixels);
                    visit(&pixels);
                }
            }
        }
    }
}

pub(super) fn pool(kind: PoolKind, windows: &[Window], x: &Tensor) -> Vec<f32> {
    let (data, channels) = (f32::data(x), x.shape()[x.shape().len() - 1]);
    let mut result = Vec::new();
    Slide::new(x.shape(), windows).for_each(|taps| {
        let pixels = taps.iter().flatten().map(|&pixel| &data[pixel * channels..][..channels]);
        match kind {
            PoolKind::Max => {
                let start = result.len();
                result.resize(start + channels, f32::NEG_INFINITY);
                for pixel in pixels {
                    for (top, &x) in result[start..].iter_mut().zip(pixel) {
                        *top = if top.is_nan() || x.is_nan() { f32::NAN } else { top.max(x) };
                    }
                }
            }
            PoolKind::Average => {
                let (mut totals, count) = (vec![0.0; channels], pixels.clone().count() as f64);
                for pixel in pixels {
                    totals.iter_mut().zip(pixel).for_each(|(total, &x)| *total += f64::from(x));
                }
                result.extend(totals.iter().map(|total| (total / count) as f32));
            }
        }
    });
    result
}

/// One axis at a time, the innermost first.
pub(super) fn resize(interpolation: Interpolation, samplings: &[Sampling], x: &Tensor) -> Vec<f32> {
    let mut data = f32::data(x).to_vec();
    let mut lengths = x.shape().iter().rev();
    let mut inner = lengths.next().copied().unwrap_or(1);
    for (sampling, &length) in samplings.iter().rev().zip(lengths) {
        let taps = sampling.taps(interpolation, length);
        let mut resized = Vec::with_capacity(data.len() / length * sampling.length);
        for (block, tap) in itertools::iproduct!(data.chunks(length * inner), &taps) {
            let [low, high] = [tap.low, tap.high].map(|at| &block[at * inner..][..inner]);
            if tap.weight == 0.0 {
                resized.extend_from_slice(low);
            } else {
                resized.extend(low.iter().zip(high).map(|(a, b)| a * (1.0 - tap.weight) + b * tap.weight));
            }
        }
        data = resized;
        inner *= sampling.length;
    }
    data
}
