//! The extremes of a value.
//!
//! Only a value's tails decide its range. So the elements are dealt out in turn to a row of cells, and each cell
//! keeps its lowest and highest. Outliers are few, so they land in different cells and are all still there.
//! Unlike a histogram this is vectorised, needs no first pass for its bins, and tells the channels apart.

use graph::masks::HUGE;
use graph::{Interval, Type};
use itertools::izip;
use kernels::fold_extremes;
use ndarray::{Array2, Axis};

/// How many elements of a large tensor share a cell.
const FOLD: usize = 256;
const CELLS: std::ops::RangeInclusive<usize> = 256..=4096;

/// The extremes over the samples of one batch.
#[derive(Clone, Debug)]
pub(crate) struct Cells {
    pub(super) low: Vec<f32>,
    pub(super) high: Vec<f32>,
    /// The elements of infinite or huge magnitude, which the cells leave out.
    beyond: Interval,
}

/// How many channels are told apart in a value of this type.
fn channels(ty: &Type) -> usize {
    ty.shape.last().copied().filter(|length| (1..=*CELLS.end()).contains(length)).unwrap_or(1)
}

impl Cells {
    pub(crate) fn new(ty: &Type) -> Self {
        let wanted = (ty.size() / FOLD).clamp(*CELLS.start(), *CELLS.end());
        let count = wanted.next_multiple_of(channels(ty)).min(ty.size());
        Self { low: vec![HUGE as f32; count], high: vec![-HUGE as f32; count], beyond: Interval::EMPTY }
    }

    pub(crate) fn record(&mut self, values: &[f32]) {
        let (mut low, mut high) = (self.low.clone(), self.high.clone());
        fold_extremes(values, &mut low, &mut high);
        let is_huge = |x: &f32| x.abs() > HUGE as f32;
        if low.iter().chain(&high).any(is_huge) {
            let huge = values.iter().filter(|x| is_huge(x));
            self.beyond = self.beyond.hull(Interval::around(huge.map(|&x| f64::from(x) * f64::INFINITY)));
            let rest: Vec<_> = values.iter().map(|x| if is_huge(x) { f32::NAN } else { *x }).collect();
            fold_extremes(&rest, &mut self.low, &mut self.high);
        } else {
            (self.low, self.high) = (low, high);
        }
    }

    fn extent(&self) -> Interval {
        let low = self.low.iter().copied().fold(f32::INFINITY, f32::min);
        Interval::new(low.into(), self.high.iter().copied().fold(f32::NEG_INFINITY, f32::max).into())
    }
}

/// A value's extremes over all the samples.
#[derive(Clone, Debug)]
pub(crate) struct Extremes {
    pub(super) batches: Vec<Cells>,
    pub(super) channels: usize,
    /// The number of elements seen.
    pub(super) count: f64,
}

impl Extremes {
    pub(crate) fn new(ty: &Type, batches: Vec<Cells>, samples: usize) -> Self {
        Self { batches, channels: channels(ty), count: ty.size() as f64 * samples as f64 }
    }

    /// From the lowest to the highest element that is not huge.
    pub(crate) fn extent(&self) -> Interval {
        self.batches.iter().map(Cells::extent).fold(Interval::EMPTY, Interval::hull)
    }

    /// As [`Self::extent`], but infinite on a side that had huge elements.
    pub(crate) fn reach(&self) -> Interval {
        self.batches.iter().map(|batch| batch.beyond).fold(self.extent(), Interval::hull)
    }

    /// How much of the value's range each channel needs, up to 1; `None` with too few samples to tell.
    ///
    /// The mean and spread of the batches' peaks say more about unseen samples than the one highest peak does.
    /// With `hard`, a channel's fraction also covers that peak.
    pub(crate) fn channel_fractions(&self, hard: bool) -> Option<Vec<f32>> {
        const FEWEST_BATCHES: usize = 8;
        const FEWEST_PER_CHANNEL: f64 = 256.0;
        if self.batches.len() < FEWEST_BATCHES
            || self.count < FEWEST_PER_CHANNEL * self.channels as f64
            || !self.reach().is_bounded()
        {
            return None;
        }
        let mut peaks = Array2::zeros((self.batches.len(), self.channels));
        for (batch, mut peaks) in self.batches.iter().zip(peaks.rows_mut()) {
            let peaks = peaks.as_slice_mut()?;
            for (low, high) in batch.low.chunks(self.channels).zip(batch.high.chunks(self.channels)) {
                izip!(&mut *peaks, low, high).for_each(|(peak, low, high)| *peak = high.max(-low).max(*peak));
            }
        }
        let highest = peaks.fold_axis(Axis(0), 0.0, |&top, peak: &f32| peak.max(top));
        let top = highest.fold(f32::MIN_POSITIVE, |top, peak| peak.max(top));
        let mut likely = peaks.mean_axis(Axis(0))? + 3.0 * peaks.std_axis(Axis(0), 1.0);
        if hard {
            likely.zip_mut_with(&highest, |likely, &peak| *likely = likely.clamp(peak, top));
        }
        let widest = likely.fold(f32::MIN_POSITIVE, |widest, peak| peak.max(widest));
        Some(likely.iter().map(|peak| peak / widest).collect())
    }

    /// Rows of cells, each a whole number of times as long as there are channels.
    pub(crate) fn cells_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.batches.iter_mut().flat_map(|batch| [&mut batch.low[..], &mut batch.high[..]])
    }

    /// Those of the two extremes that several cells hold.
    pub(crate) fn recurring(&self) -> impl Iterator<Item = f64> {
        let cells = || self.batches.iter().flat_map(|batch| batch.low.iter().zip(&batch.high));
        let recurs = move |&end: &f64| {
            cells().filter(|&(&low, &high)| f64::from(low) == end || f64::from(high) == end).nth(1).is_some()
        };
        let Interval { low, high } = self.extent();
        [high, low].into_iter().filter(recurs)
    }

    /// Whether all the elements that were kept are whole numbers. If they are all one number, that is chance.
    pub(crate) fn are_whole(&self) -> bool {
        let mut cells = self.batches.iter().flat_map(|batch| batch.low.iter().chain(&batch.high));
        cells.all(|x| x.fract() == 0.0) && self.extent().low < self.extent().high
    }
}
