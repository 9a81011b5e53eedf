//! The statistics of what a weight is multiplied by, from a sample of its patches.

use graph::{ValueId, ValueMap};

/// The sampled patches of one weight, with each column's statistics.
pub(super) struct Patches<'a> {
    patches: Vec<&'a [f32]>,
    pub means: Vec<f32>,
    pub variances: Vec<f32>,
}

impl<'a> Patches<'a> {
    /// Fewer patches than this say more about themselves than about the data.
    const FEWEST: usize = 8;

    /// From what calibration kept for `users`. `None` if that is too little, or not finite.
    pub(super) fn new(kept: &'a ValueMap<Vec<Vec<f32>>>, users: &[ValueId], length: usize) -> Option<Self> {
        let batches = users.iter().flat_map(|&user| &kept[user]);
        let patches: Vec<_> = batches.flat_map(|batch| batch.chunks_exact(length.max(1))).collect();
        if patches.len() < Self::FEWEST {
            return None;
        }
        let share = (patches.len() as f32).recip();
        let (mut means, mut variances) = (vec![0.0; length], vec![0.0; length]);
        for patch in &patches {
            means.iter_mut().zip(*patch).for_each(|(mean, x)| *mean += x * share);
        }
        for patch in &patches {
            for (variance, x, mean) in itertools::izip!(&mut variances, *patch, &means) {
                *variance += (x - mean) * (x - mean) * share;
            }
        }
        variances.iter().sum::<f32>().is_finite().then_some(Self { patches, means, variances })
    }

    /// The most columns whose covariance there are enough patches for.
    pub(super) fn largest_block(&self) -> usize {
        self.patches.len() / 2
    }

    /// The covariance of some columns, with its diagonal raised so far that chance correlations in the sample do
    /// little harm, and a column that the samples left silent takes no great error.
    pub(super) fn covariance(&self, columns: &[usize]) -> Vec<f32> {
        let (size, count) = (columns.len(), self.patches.len() as f32);
        let typical = columns.iter().map(|&column| self.variances[column]).sum::<f32>() / size as f32;
        let unit = (typical * count).max(f32::MIN_POSITIVE).sqrt().recip();
        let means: Vec<_> = columns.iter().map(|&column| self.means[column]).collect();
        let mut centered = Vec::with_capacity(self.patches.len() * size);
        for patch in &self.patches {
            centered.extend(columns.iter().zip(&means).map(|(&column, mean)| (patch[column] - mean) * unit));
        }
        let mut covariance = kernels::gram(&centered, size);
        let doubt = 0.4 * size as f32 / count;
        covariance.iter_mut().step_by(size + 1).for_each(|variance| *variance += doubt * *variance + 0.01);
        covariance
    }
}
