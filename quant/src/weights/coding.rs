//! How finely a layer's weights are rounded, and what each choice would cost.

use itertools::Itertools;

use super::rounding::Matrix;

/// What the quantizer chose for a layer, in place of the width in the options.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Coding {
    Bits(u32),
    /// In steps of this share of each row's root mean square, whatever number of codes that takes. An NPU's weights
    /// are compressed, so they cost what their entropy is, and not a whole number of bits.
    Steps {
        share: f32,
        /// Whether the two smallest of every four weights are set to zero.
        is_pruned: bool,
    },
}

/// What a coding gives, as far as the weights alone tell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    pub coding: Option<Coding>,
    /// In any unit that is the same for all of a layer's offers.
    pub noise: f64,
    /// For each weight, after compression.
    pub bits: f64,
    pub is_sparse: bool,
}

impl Offer {
    /// For weights of this width, without a look at them. Trained ones compress by about a bit.
    pub(crate) fn typical(bits: u32) -> Self {
        Self { coding: None, noise: 0.0, bits: f64::from(bits - 1), is_sparse: false }
    }
}

/// The shares that are tried go down from 2, with so many in an octave.
const SHARES_PER_OCTAVE: u8 = 6;
const OCTAVES: u8 = 7;
/// About so many weights stand for a layer.
const SAMPLE: usize = 8192;

/// By how many steps to move a weight towards zero. Vela's Golomb-Rice codes grow by a bit for every so many steps
/// of magnitude, and this is where the bits saved are worth as much as those that a coarser step would save.
pub(super) fn shrink(share: f32) -> f32 {
    (share / 9.0).min(0.2)
}

/// The offers for a layer: first that of plain 8 bits, then coarser and coarser ones.
pub(super) fn offers(matrix: &Matrix<'_>) -> Vec<Offer> {
    let stride = (matrix.values.len() / SAMPLE).clamp(1, (matrix.rows().len() / 8).max(1));
    let values = &matrix.rows().step_by(stride).flatten().copied().collect_vec();
    let sample = Matrix { values, ..*matrix };
    let (pruned, arrives_sparse) = (sample.pruned(), sample.is_sparse());
    let offer = |coding, scales: Vec<f64>, kept: &[f32], shrink: f32| {
        let (mut codes, mut noise) = (Vec::with_capacity(values.len()), 0.0);
        for (row, kept, scale) in itertools::izip!(sample.rows(), kept.chunks(sample.depth), scales) {
            let scale = (scale as f32).max(f32::MIN_POSITIVE);
            for (weight, kept) in row.iter().zip(kept) {
                let code = (kept / scale + (0.5 - shrink).copysign(*kept)) as i8;
                noise += f64::from((weight - f32::from(code) * scale).powi(2));
                codes.push(code);
            }
        }
        let is_pruned = matches!(coding, Some(Coding::Steps { is_pruned: true, .. }));
        Offer { coding, noise, bits: bits_of(&codes), is_sparse: arrives_sparse || is_pruned }
    };
    let shares = (0..=SHARES_PER_OCTAVE * OCTAVES)
        .rev()
        .map(|at| libm::exp2f(1.0 - f32::from(at) / f32::from(SHARES_PER_OCTAVE)));
    let forms = [Some((false, values)), pruned.as_ref().filter(|_| !arrives_sparse).map(|kept| (true, kept))];
    let stepped = forms.into_iter().flatten().cartesian_product(shares).map(|((is_pruned, kept), share)| {
        offer(Some(Coding::Steps { share, is_pruned }), sample.steps(share), kept, shrink(share))
    });
    [offer(None, sample.scales(127.0), values, 0.0)].into_iter().chain(stepped).collect()
}

/// The entropy of one code, which is about what it takes after compression.
pub(crate) fn bits_of(codes: &[i8]) -> f64 {
    let mut counts = [0usize; 256];
    codes.iter().for_each(|&code| counts[usize::from(code.cast_unsigned())] += 1);
    let shares = counts.into_iter().filter(|&count| count > 0).map(|count| count as f64 / codes.len() as f64);
    shares.map(|share| -share * share.log2()).sum()
}
