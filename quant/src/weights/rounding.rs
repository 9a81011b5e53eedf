//! Choosing a weight's scales and codes.

use kernels::{Feedback, Rounding};

use super::patches::Patches;
use crate::Weights;

/// A weight as a matrix with one row for each output channel.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    pub values: &'a [f32],
    pub depth: usize,
    /// The input channels of one group: a row holds so many for each tap.
    pub width: usize,
    pub groups: usize,
}

impl Matrix<'_> {
    pub(super) fn rows(&self) -> std::slice::Chunks<'_, f32> {
        self.values.chunks(self.depth)
    }

    /// The scale of each row, for codes up to `limit`. With few codes, it pays to clip the largest weights.
    pub(super) fn scales(&self, limit: f32) -> Vec<f64> {
        let shrinkings = if limit < 63.0 { 8u8 } else { 0 };
        let scale = |row: &[f32]| {
            // Magnitudes compare as their bits do, and that loop vectorises.
            let full = f32::from_bits(row.iter().fold(0, |top, w| w.abs().to_bits().max(top))) / limit;
            if shrinkings == 0 || full == 0.0 {
                return full;
            }
            let error = |scale: f32| {
                let steps = row.iter().map(|w| (w / scale).abs());
                steps.map(|x| (x - f32::from((x.min(limit) + 0.5) as u8)).powi(2)).sum::<f32>()
                    * (scale / full).powi(2)
            };
            let trials = (0..=shrinkings).map(|trial| full * (1.0 - 0.05 * f32::from(trial)));
            trials
                .map(|scale| (error(scale), scale))
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .map_or(full, |best| best.1)
        };
        self.rows().map(scale).map(f64::from).collect()
    }

    /// For each row, this share of its root mean square, or the finest scale that int8 allows.
    pub(super) fn steps(&self, share: f32) -> Vec<f64> {
        let step = |row: &[f32]| {
            share * (ndarray::aview1(row).dot(&ndarray::aview1(row)) / self.depth as f32).sqrt()
        };
        self.rows().zip(self.scales(127.0)).map(|(row, finest)| finest.max(step(row).into())).collect()
    }

    /// The weights with the two smallest of every four input channels set to zero, if those come in fours.
    pub(super) fn pruned(&self) -> Option<Vec<f32>> {
        let mut kept = self.width.is_multiple_of(4).then(|| self.values.to_vec())?;
        for four in kept.chunks_mut(4) {
            let mut order = [0, 1, 2, 3];
            order.sort_by_key(|&at| four[at].abs().to_bits());
            order[..2].iter().for_each(|&at| four[at] = 0.0);
        }
        Some(kept)
    }

    pub(super) fn is_sparse(&self) -> bool {
        let has_two_zeros = |four: &[f32]| four.iter().filter(|&&weight| weight == 0.0).count() >= 2;
        self.width.is_multiple_of(4) && self.values.chunks(4).all(has_two_zeros)
    }

    pub(super) fn nearest_codes(&self, scales: &[f64], limits: [f64; 2]) -> Vec<i8> {
        let mut codes = Vec::with_capacity(self.values.len());
        for (row, scale) in self.rows().zip(scales) {
            codes.extend(
                row.iter().map(|&w| (f64::from(w) / scale).clamp(limits[0], limits[1]).round() as i8),
            );
        }
        codes
    }

    /// What the nearest `codes` leave. Empty if that is nothing, as in a row of one weight.
    pub(super) fn fine_codes(&self, codes: &[i8], scales: &[f64]) -> Vec<i8> {
        let rest = |(at, (&w, &code)): (usize, (&f32, &i8))| {
            ((f64::from(w) / scales[at / self.depth] - f64::from(code)) * Weights::FINE_STEPS).round() as i8
        };
        let fine: Vec<_> = self.values.iter().zip(codes).enumerate().map(rest).collect();
        if fine.iter().all(|&code| code == 0) { Vec::new() } else { fine }
    }

    /// The codes with the least error at the layer's output, found in blocks of at most `block` columns. They are
    /// zero where `kept` is.
    pub(super) fn fitted_codes(
        &self,
        scales: &[f64],
        (kept, limit, shrink): (&[f32], f32, f32),
        patches: &Patches<'_>,
        block: usize,
    ) -> Vec<i8> {
        let inverse_scales: Vec<_> = scales.iter().map(|scale| scale.recip() as f32).collect();
        let (taps, outputs) = (self.depth / self.width, scales.len() / self.groups);
        // Neighbouring pixels are the most alike, so a block takes all the taps of its channels.
        let mut columns: Vec<_> = (0..self.depth).map(|at| at % taps * self.width + at / taps).collect();
        let unit = if taps <= block { taps } else { 1 };
        let size = (self.depth / unit).div_ceil((self.depth / unit).div_ceil(block / unit)) * unit;
        let mut codes = vec![0; self.values.len()];
        for (group, codes) in codes.chunks_mut(outputs * self.depth).enumerate() {
            let [weights, kept] = [self.values, kept].map(|all| &all[group * codes.len()..][..codes.len()]);
            let inverse_scales = &inverse_scales[group * outputs..][..outputs];
            let variance = |column: usize| patches.variances[self.place(group, column)];
            for columns in columns.chunks_mut(size) {
                // Nothing makes up for the first columns' errors, so those should be the quietest.
                columns.sort_by_cached_key(|&column| variance(column).to_bits());
                let places: Vec<_> = columns.iter().map(|&column| self.place(group, column)).collect();
                let feedback = Feedback::new(patches.covariance(&places), places.len());
                feedback.round(Rounding { weights, kept, inverse_scales, limit, shrink }, columns, codes);
            }
        }
        codes
    }

    /// By how much the rounding moves the mean of each output channel.
    pub(super) fn mean_shifts(&self, codes: &[i8], scales: &[f64], patches: &Patches<'_>) -> Vec<f64> {
        let outputs = scales.len() / self.groups;
        let mut means = Vec::new();
        let mut terms = vec![0.0; self.depth];
        let rows = itertools::izip!(self.rows(), codes.chunks(self.depth), scales).enumerate();
        let shifts = rows.map(|(output, (row, codes, &scale))| {
            if output % outputs == 0 {
                means = (0..self.depth)
                    .map(|column| patches.means[self.place(output / outputs, column)])
                    .collect();
            }
            for (term, w, &code, mean) in itertools::izip!(&mut terms, row, codes, &means) {
                *term = (f32::from(code) * scale as f32 - w) * mean;
            }
            f64::from(ndarray::aview1(&terms).sum())
        });
        shifts.collect()
    }

    /// Where a patch holds the input that one group's column is multiplied by.
    fn place(&self, group: usize, column: usize) -> usize {
        (column / self.width * self.groups + group) * self.width + column % self.width
    }
}
