//! A bounded sample of what each layer's weights are multiplied by.

use graph::{Graph, Op, Tensor, ValueId, ValueMap};

use super::{asked_bits, is_annotated, users};
use crate::settings::Choice;
use crate::{Effort, Options};

/// How many of an output channel's weights can make up for one another's rounding errors. Large blocks take
/// long, and pay where the errors are large.
pub(super) fn block(effort: Effort, bits: u32) -> usize {
    match (effort, bits) {
        (Effort::Low, _) => 1,
        (Effort::Normal, 8..) => 36,
        (Effort::Normal, _) => 144,
        (Effort::High, _) => 1152,
    }
}

/// How many windows to keep for each convolution: a few for each weight of a block.
pub(crate) fn quotas(graph: &Graph, choices: &ValueMap<Choice>, options: &Options) -> ValueMap<usize> {
    let mut quotas = graph.table(0);
    for (weight, users) in users(graph).into_iter().filter(|&(weight, _)| !is_annotated(graph, weight)) {
        let depth: usize = graph[weight].ty.shape[1..].iter().product();
        let bits = asked_bits(choices, &users).unwrap_or(options.weight_bits);
        let windows = (4 * depth.min(block(options.effort, bits))).max(64);
        users.iter().for_each(|&user| quotas[user] = windows.div_ceil(users.len()));
    }
    quotas
}

/// Appends the windows that one of `samples` contributes to a convolution's `quota`, each tap by tap.
pub(crate) fn sample_windows(
    op: &Op,
    x: &Tensor,
    quota: usize,
    (index, samples): (usize, usize),
    kept: &mut Vec<f32>,
) {
    let (Op::Convolution { windows, .. }, Some(data), [leading @ .., channels]) =
        (op, x.as_floats(), x.shape())
    else {
        return;
    };
    let (images, lengths) = leading.split_at(leading.len() - windows.len());
    let counts: Vec<_> =
        windows.iter().zip(lengths).map(|(window, &length)| window.count(length).unwrap_or(0)).collect();
    let per_image: usize = counts.iter().product();
    let places = images.iter().product::<usize>() * per_image;
    let turns = index * quota / samples..(index + 1) * quota / samples;
    let taken = turns.len().min(places);
    let taps: usize = windows.iter().map(|window| window.kernel).product();
    kept.reserve(taken * taps * channels);
    for (rank, turn) in turns.take(taken).enumerate() {
        // One place in each stretch, at an offset that the golden ratio keeps from repeating.
        let offset = (turn as f64 * 0.618_033_988_749_895).fract();
        let place = ((rank as f64 + offset) * places as f64 / taken as f64) as usize;
        for tap in 0..taps {
            let (mut place_rest, mut tap_rest) = (place, tap);
            let (mut pixel, mut stride) = (Some(0), 1);
            for (window, &length, &count) in itertools::izip!(windows, lengths, &counts).rev() {
                let at = window.position(place_rest % count, tap_rest % window.kernel, length);
                pixel = pixel.zip(at).map(|(pixel, at)| pixel + at * stride);
                (place_rest, tap_rest, stride) =
                    (place_rest / count, tap_rest / window.kernel, stride * length);
            }
            match pixel {
                Some(pixel) => {
                    kept.extend_from_slice(&data[(place_rest * stride + pixel) * channels..][..*channels])
                }
                None => kept.resize(kept.len() + channels, 0.0),
            }
        }
    }
}

/// The sampled windows of one weight, with each column's statistics.
pub(super) struct Inputs<'a> {
    windows: Vec<&'a [f32]>,
    pub means: Vec<f32>,
    pub variances: Vec<f32>,
}

impl<'a> Inputs<'a> {
    /// Fewer windows than this say more about themselves than about the data.
    const FEWEST: usize = 8;

    /// From what [`sample_windows`] kept for `users`. `None` if that is too little, or not finite.
    pub(super) fn new(kept: &'a ValueMap<Vec<Vec<f32>>>, users: &[ValueId], length: usize) -> Option<Self> {
        let batches = users.iter().flat_map(|&user| &kept[user]);
        let windows: Vec<_> = batches.flat_map(|batch| batch.chunks_exact(length.max(1))).collect();
        if windows.len() < Self::FEWEST {
            return None;
        }
        let share = (windows.len() as f32).recip();
        let (mut means, mut variances) = (vec![0.0; length], vec![0.0; length]);
        for window in &windows {
            means.iter_mut().zip(*window).for_each(|(mean, x)| *mean += x * share);
        }
        for window in &windows {
            for (variance, x, mean) in itertools::izip!(&mut variances, *window, &means) {
                *variance += (x - mean) * (x - mean) * share;
            }
        }
        variances.iter().sum::<f32>().is_finite().then_some(Self { windows, means, variances })
    }

    /// The most columns whose covariance there are enough windows for.
    pub(super) fn largest_block(&self) -> usize {
        self.windows.len() / 2
    }

    /// The covariance of some columns, with its diagonal raised so far that chance correlations in the sample do
    /// little harm, and a column that the samples left silent takes no great error.
    pub(super) fn covariance(&self, columns: &[usize]) -> Vec<f32> {
        let (size, count) = (columns.len(), self.windows.len() as f32);
        let typical = columns.iter().map(|&column| self.variances[column]).sum::<f32>() / size as f32;
        let unit = (typical * count).max(f32::MIN_POSITIVE).sqrt().recip();
        let means: Vec<_> = columns.iter().map(|&column| self.means[column]).collect();
        let mut centered = Vec::with_capacity(self.windows.len() * size);
        for window in &self.windows {
            centered.extend(columns.iter().zip(&means).map(|(&column, mean)| (window[column] - mean) * unit));
        }
        let mut covariance = kernels::gram(&centered, size);
        let doubt = 0.4 * size as f32 / count;
        covariance.iter_mut().step_by(size + 1).for_each(|variance| *variance += doubt * *variance + 0.01);
        covariance
    }
}
