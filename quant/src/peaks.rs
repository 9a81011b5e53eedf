//! The extremes of a value, and the range that loses the least of it.
//!
//! Only a value's tails decide its range. So the elements are dealt out in turn to a row of cells, and each cell
//! keeps its lowest and highest. Outliers are few, so they land in different cells and are all still there.
//! Unlike a histogram this is vectorised, needs no first pass for its bins, and tells the channels apart.

use graph::Type;
use itertools::izip;
use kernels::fold_extremes;
use ndarray::{Array2, Axis};

use crate::Width;
use crate::equalize::amplify;
use crate::interval::{HUGE, Interval};

/// How many elements of a large tensor share a cell.
const FOLD: usize = 256;
const CELLS: std::ops::RangeInclusive<usize> = 256..=4096;

/// How much a squared rounding error counts beside a clipping error. Measured on whole models.
const ROUNDING_WEIGHT: f64 = 1.5;
/// Real tails fall faster than exponentially, so the gaps between past records overstate the next.
const THINNING: f64 = 0.6;

/// The extremes over the samples of one batch.
#[derive(Clone, Debug)]
pub(crate) struct Cells {
    low: Vec<f32>,
    high: Vec<f32>,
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
pub(crate) struct Peaks {
    batches: Vec<Cells>,
    channels: usize,
    /// The number of elements seen.
    count: f64,
}

impl Peaks {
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

    /// How many times the span exceeds an ordinary peak. It is from 3 to 10 for noise, and large where outliers rule.
    pub(crate) fn crest(&self) -> f64 {
        let cells = self.batches.iter().flat_map(|batch| batch.low.iter().zip(&batch.high));
        let (total, count) = cells.fold((0.0, 0.0), |(total, count), (low, high)| {
            (total + high.max(-low).max(0.0), count + 1.0f64)
        });
        self.extent().span() * count / f64::from(total)
    }

    /// How much of the value's range each channel needs, up to 1; `None` with too few samples to tell.
    ///
    /// The mean and spread of the batches' peaks say more about unseen samples than the one highest peak does.
    /// With `hard`, a channel's share also covers that peak.
    pub(crate) fn channel_shares(&self, hard: bool) -> Option<Vec<f32>> {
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

    pub(crate) fn amplify(&mut self, gains: &[f32]) {
        for batch in &mut self.batches {
            amplify(&mut batch.low, gains);
            amplify(&mut batch.high, gains);
        }
    }

    /// Whether all the elements that were kept are whole numbers. If they are all one number, that is chance.
    pub(crate) fn are_whole(&self) -> bool {
        let mut cells = self.batches.iter().flat_map(|batch| batch.low.iter().chain(&batch.high));
        cells.all(|x| x.fract() == 0.0) && self.extent().low < self.extent().high
    }

    /// The range with the least expected error from rounding and clipping together, where nothing beyond
    /// `window` matters. It is wider than what was seen if the samples differ much and the value is small.
    pub(crate) fn least_error_range(&self, width: Width, window: Interval, may_clip: bool) -> Interval {
        let (reach, seen) = (self.reach(), self.extent().clamped(window));
        let span = match width {
            Width::Int8 => seen.span(),
            Width::Int16 => 2.0 * seen.magnitude(),
        };
        // Half the derivative, by the span, of the summed squared rounding errors.
        let price = ROUNDING_WEIGHT * self.count * span / (12.0 * 4f64.powi(width.bits() as i32));
        let end = |sign: f32, reach: f64, limit: f64| {
            if reach >= limit && limit < HUGE {
                return limit;
            }
            let tail = Tail::new(self, sign);
            let balanced = tail.balance(price);
            let end = if may_clip { balanced } else { balanced.max(tail.top) };
            // An infinity must at least keep its sign.
            let room = if span > 0.0 { span / 16.0 } else { 1.0 };
            if reach.is_infinite() { end.max(room) } else { end }.min(limit)
        };
        Interval::new(-end(-1.0, -reach.low, -window.low), end(1.0, reach.high, window.high))
    }
}

/// One side of a value, mirrored if it is the lower one.
struct Tail {
    /// The cells above `floor`.
    outliers: Vec<f64>,
    /// The highest that any channel usually gets. Below it outliers share cells, and would be undercounted.
    floor: f64,
    top: f64,
    /// The mean distance by which an unseen sample that beats `top` does so.
    decay: f64,
}

impl Tail {
    fn new(peaks: &Peaks, sign: f32) -> Self {
        let sides = || peaks.batches.iter().map(|batch| if sign < 0.0 { &batch.low } else { &batch.high });
        let mut sums = vec![0.0; peaks.channels];
        let mut rows = 0.0;
        for row in sides().flat_map(|cells| cells.chunks(peaks.channels)) {
            sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += (x * sign).max(0.0));
            rows += 1.0;
        }
        let floor = sums.iter().fold(0.0, |floor, sum| f32::max(floor, sum / rows));
        let outliers = sides().flatten().map(|x| x * sign).filter(|&x| x > floor).map(f64::from).collect();

        let top_of = |cells: &Vec<f32>| cells.iter().fold(0.0, |top, x| f32::max(top, x * sign)).into();
        let mut tops: Vec<f64> = sides().map(top_of).collect();
        tops.sort_unstable_by(|a, b| b.total_cmp(a));
        let (best, rest) = tops.split_at(tops.len().div_ceil(4));
        let decay =
            rest.first().map_or(0.0, |next| best.iter().sum::<f64>() / best.len() as f64 - next) * THINNING;
        Self { outliers, floor: f64::from(floor).min(tops[0]), top: tops[0], decay }
    }

    /// Half the rate at which the summed squared clipping errors fall as the range's end passes `end`. The
    /// next record, which as many samples again would probably bring, is counted among them.
    fn gain(&self, end: f64) -> f64 {
        let unseen = match end - self.top {
            _ if self.decay <= 0.0 => 0.0,
            past if past > 0.0 => self.decay * (-past / self.decay).exp(),
            past => self.decay - past,
        };
        unseen + self.outliers.iter().map(|x| (x - end).max(0.0)).sum::<f64>()
    }

    /// The end at which a wider range gains as much as it costs.
    fn balance(&self, price: f64) -> f64 {
        let (mut low, mut high) = (self.floor, self.top + 16.0 * self.decay);
        for _ in 0..24 {
            let middle = low.midpoint(high);
            *(if self.gain(middle) > price { &mut low } else { &mut high }) = middle;
        }
        high
    }
}
