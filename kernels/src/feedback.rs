//! Rounding a row of weights so that later roundings make up for earlier ones.
//!
//! With `H` the covariance of a layer's inputs, the rounding errors `e` of one output channel's weights cost
//! `eᵀHe`. Factored as `H = LDLᵀ`, that is `Σ dₖ (eₖ + Σⱼ₌ₖ₊₁ Lⱼₖ eⱼ)²`. So the weights are rounded from the
//! last to the first, each to the integer that makes its own term least. This is Babai's nearest plane, known
//! for neural networks as GPTQ or LDLQ.

use crate::dispatch::{Isa, vectorized};
use crate::product::lanes;

/// The matrix `XᵀX`, row by row, for a matrix `X` whose rows have `size` elements.
pub fn gram(rows: &[f32], size: usize) -> Vec<f32> {
    let mut gram = vec![0.0; size * size];
    vectorized!(|isa| match size {
        16.. => gram_in_tiles::<4, 16>(isa, rows, size, &mut gram),
        8.. => gram_in_tiles::<4, 8>(isa, rows, size, &mut gram),
        _ => gram_in_tiles::<1, 1>(isa, rows, size, &mut gram),
    });
    for row in 0..size {
        (0..row).for_each(|column| gram[row * size + column] = gram[column * size + row]);
    }
    gram
}

/// Fills the upper triangle at least. The last tiles overlap those before them, so that none is cut short.
#[inline(always)]
fn gram_in_tiles<const M: usize, const N: usize>(isa: Isa, rows: &[f32], size: usize, gram: &mut [f32]) {
    for top in (0..size).step_by(M).map(|top| top.min(size - M)) {
        for left in (top..size).step_by(N).map(|left| left.min(size - N)) {
            let mut sums = [[0.0; N]; M];
            for row in rows.chunks_exact(size) {
                let (factors, terms) = (lanes::<M>(row, top), lanes::<N>(row, left));
                for line in 0..M {
                    isa.accumulate(&mut sums[line], factors[line], terms);
                }
            }
            for (line, sums) in sums.iter().enumerate() {
                gram[(top + line) * size + left..][..N].copy_from_slice(sums);
            }
        }
    }
}

/// Weights with a row for each output channel, and the codes that they may have.
#[derive(Clone, Copy)]
pub struct Rounding<'a> {
    pub weights: &'a [f32],
    /// As many again. Where this is zero, so is the code.
    pub kept: &'a [f32],
    /// What each row is first multiplied by.
    pub inverse_scales: &'a [f32],
    /// The largest magnitude of a code.
    pub limit: f32,
    /// By how many steps a weight is moved towards zero before it is rounded, since small codes compress better.
    pub shrink: f32,
}

/// How the rounding error of each weight is passed to the weights before it.
pub struct Feedback {
    size: usize,
    /// `Lᵀ`, above the diagonal.
    factors: Vec<f32>,
}

impl Feedback {
    /// How many output channels are rounded side by side.
    const LANES: usize = 64;

    /// Factors a positive definite matrix of `size` rows.
    pub fn new(mut covariance: Vec<f32>, size: usize) -> Self {
        vectorized!(|isa| for pivot in 0..size {
            let (row, below) = covariance[pivot * size..].split_at_mut(size);
            let inverse = row[pivot].recip();
            for (line, other) in (pivot + 1..).zip(below.chunks_exact_mut(size)) {
                let factor = -row[line] * inverse;
                // Starting on a whole vector spoils only the lower triangle, which is never read.
                let first = size.saturating_sub((size - line).next_multiple_of(8));
                for (x, &y) in other[first..].iter_mut().zip(&row[first..]) {
                    *x = isa.mul_add(factor, y, *x);
                }
            }
            row.iter_mut().for_each(|x| *x *= inverse);
        });
        Self { size, factors: covariance }
    }

    /// Rounds the given `columns` into `codes`, which lie as the weights do.
    pub fn round(&self, all: Rounding<'_>, columns: &[usize], codes: &mut [i8]) {
        let size = Self::LANES * (all.weights.len() / all.inverse_scales.len());
        let bands =
            all.weights.chunks(size).zip(all.kept.chunks(size)).zip(all.inverse_scales.chunks(Self::LANES));
        vectorized!(
            |isa| for (((weights, kept), inverse_scales), codes) in bands.zip(codes.chunks_mut(size)) {
                let band = Rounding { weights, kept, inverse_scales, ..all };
                match inverse_scales.len() {
                    1 => self.round_band::<1>(isa, band, columns, codes),
                    _ => self.round_band::<{ Self::LANES }>(isa, band, columns, codes),
                }
            }
        );
    }

    #[inline(always)]
    fn round_band<const N: usize>(&self, isa: Isa, band: Rounding<'_>, columns: &[usize], codes: &mut [i8]) {
        let Rounding { weights, kept, inverse_scales, limit, shrink } = band;
        let depth = weights.len() / inverse_scales.len();
        let mut limits = vec![[limit; N]; self.size];
        let has_zeros =
            |row: &[f32]| columns.iter().fold(false, |found, &column| found | (row[column] == 0.0));
        for (lane, row) in kept.chunks(depth).enumerate().filter(|(_, row)| has_zeros(row)) {
            let zeros = limits.iter_mut().zip(columns).filter(|&(_, &column)| row[column] == 0.0);
            zeros.for_each(|(limits, _)| limits[lane] = 0.0);
        }
        // Each weight in steps, until it is rounded; then its error.
        let mut errors = vec![[0.0; N]; self.size];
        for (lane, (row, inverse_scale)) in weights.chunks(depth).zip(inverse_scales).enumerate() {
            errors
                .iter_mut()
                .zip(columns)
                .for_each(|(steps, &column)| steps[lane] = row[column] * inverse_scale);
        }
        let mut rounded = vec![[0; N]; self.size];
        for k in (0..self.size).rev() {
            let mut targets = errors[k];
            for (&factor, errors) in
                self.factors[k * self.size..][..self.size].iter().zip(&errors).skip(k + 1)
            {
                isa.accumulate(&mut targets, factor, errors);
            }
            for lane in 0..N {
                let (target, limit) = (targets[lane], limits[k][lane]);
                let (code, integer) =
                    nearest((target - target.max(-shrink).min(shrink)).max(-limit).min(limit));
                errors[k][lane] -= code;
                rounded[k][lane] = integer;
            }
        }
        for (lane, row) in codes.chunks_mut(depth).enumerate() {
            rounded.iter().zip(columns).for_each(|(rounded, &column)| row[column] = rounded[lane]);
        }
    }
}

/// The nearest integer, for a number that fits an `i8`. Unlike a cast, this vectorises: the sum has no bits
/// left for a fraction, so its lowest ones are the integer.
#[inline(always)]
fn nearest(x: f32) -> (f32, i8) {
    const SHIFTER: f32 = (3 << 22) as f32;
    let shifted = x + SHIFTER;
    (shifted - SHIFTER, shifted.to_bits() as i8)
}
