//! The range that loses the least of a value, by clipping its tails and by rounding the rest.

use graph::Interval;
use graph::masks::HUGE;

use super::extremes::Extremes;
use crate::Width;

/// How much a squared rounding error counts beside a clipping error. Measured on whole models.
const ROUNDING_WEIGHT: f64 = 1.5;

/// Real tails fall faster than exponentially, so the gaps between past records overstate the next.
const THINNING: f64 = 0.6;

impl Extremes {
    /// The range with the least expected error from rounding and clipping together, where nothing beyond
    /// `relevant` matters. It is wider than what was seen if the samples differ much and the value is small.
    pub(crate) fn least_error_range(&self, width: Width, relevant: Interval, may_clip: bool) -> Interval {
        let (reach, seen) = (self.reach(), self.extent().clamped(relevant));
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
        Interval::new(-end(-1.0, -reach.low, -relevant.low), end(1.0, reach.high, relevant.high))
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
    fn new(extremes: &Extremes, sign: f32) -> Self {
        let sides = || extremes.batches.iter().map(|batch| if sign < 0.0 { &batch.low } else { &batch.high });
        let mut sums = vec![0.0; extremes.channels];
        let mut rows = 0.0;
        for row in sides().flat_map(|cells| cells.chunks(extremes.channels)) {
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
