//! What each insertion would do to the rounding of a value and of the weights that read it.

use graph::{Interval, Tensor};
use itertools::{Itertools, izip};
use kernels::Rotation;

use super::insert::{BLOCK, Insertion};
use super::layer::{Gain, Layer, column_sizes};

/// How far a scaling goes from evening out the weights towards evening out the value.
const STRENGTHS: [f32; 4] = [0.0, 0.25, 0.5, 0.75];
const MOST_GAIN: f32 = 64.0;

/// What some samples showed of a value that linear layers read.
#[derive(Clone)]
pub(super) struct Site {
    rows: f64,
    channels: Vec<Channel>,
    /// Of the value after a Hadamard layer.
    mixed: Interval,
}

#[derive(Clone, Copy)]
struct Channel {
    low: f32,
    high: f32,
    sum: f64,
    squares: f64,
}

/// The factors by which an insertion changes two harms.
#[derive(Clone, Copy)]
pub(super) struct Effect {
    pub value: f64,
    pub weights: f64,
}

impl Site {
    pub(super) fn of(value: &Tensor) -> Self {
        let (values, width) = (value.as_floats().unwrap_or_default(), value.shape()[value.shape().len() - 1]);
        let mut channels =
            vec![Channel { low: f32::INFINITY, high: f32::NEG_INFINITY, sum: 0.0, squares: 0.0 }; width];
        for row in values.chunks(width) {
            for (channel, &x) in izip!(&mut channels, row) {
                *channel =
                    channel.merged(Channel { low: x, high: x, sum: x.into(), squares: f64::from(x * x) });
            }
        }
        let mut mixed = values.to_vec();
        Rotation::new(BLOCK).apply(&mut mixed, 1);
        Self {
            rows: (values.len() / width) as f64,
            channels,
            mixed: Interval::around(mixed.into_iter().map(f64::from)),
        }
    }

    /// What all the `parts` of the data showed, with room for what later data will.
    ///
    /// After an activation, a channel may be silent until one rare input wakes it. So every channel is taken to reach
    /// as far as the quiet channels of one half of the data did in the other.
    pub(super) fn foreseen(parts: Vec<Self>) -> Option<Self> {
        let (even, odd): (Vec<_>, Vec<_>) =
            parts.into_iter().enumerate().partition(|(place, _)| place % 2 == 0);
        let [a, b] = [even, odd].map(|half| half.into_iter().map(|(_, part)| part).reduce(Self::merged));
        let a = a?;
        let Some(b) = &b else { return Some(a) };
        let mut all = a.clone().merged(b.clone());
        let means = all.means();
        let surprise = |reach: fn(&Channel, f32) -> f32| {
            let [a, b] = [&a, b]
                .map(|half| izip!(&half.channels, &means).map(|(it, &mean)| reach(it, mean)).collect_vec());
            let of_quiet = |seen: &[f32], later: &[f32]| {
                let usual = median(seen);
                izip!(seen, later)
                    .filter(|&(&seen, _)| seen <= usual)
                    .fold(0.0, |most, (_, later)| later.max(most))
            };
            of_quiet(&a, &b).max(of_quiet(&b, &a))
        };
        let (down, up) = (surprise(|it, mean| mean - it.low), surprise(|it, mean| it.high - mean));
        for (channel, mean) in izip!(&mut all.channels, &means) {
            (channel.low, channel.high) = (channel.low.min(mean - down), channel.high.max(mean + up));
        }
        Some(all)
    }

    fn means(&self) -> Vec<f32> {
        self.channels.iter().map(|channel| (channel.sum / self.rows) as f32).collect()
    }

    fn merged(self, other: Self) -> Self {
        let channels = izip!(self.channels, other.channels).map(|(a, b)| a.merged(b)).collect();
        Self { rows: self.rows + other.rows, channels, mixed: self.mixed.hull(other.mixed) }
    }

    /// The insertions that fit, each with its effect.
    pub(super) fn options(&self, readers: &[Layer<'_>]) -> Vec<(Insertion, Effect)> {
        let (width, weights) = (
            self.channels.len(),
            readers.iter().flat_map(|it| it.some_rows()).flatten().copied().collect_vec(),
        );
        let means = self.means();
        let variances = self
            .channels
            .iter()
            .map(|it| (it.squares / self.rows - (it.sum / self.rows).powi(2)).max(0.0) as f32)
            .collect_vec();
        let columns = column_sizes(weights.chunks(width), width);
        // Rounding noise goes with the square of a step, which goes with the value's span or a row's largest weight.
        let noise = |span: f64, weights: &[f32], factors: &[f32]| {
            let largest = |row: &[f32]| {
                izip!(row, factors).fold(0.0, |top, (weight, factor)| (weight / factor).abs().max(top))
            };
            let total = |terms: &mut dyn Iterator<Item = f32>| terms.map(f64::from).sum::<f64>();
            Effect {
                value: span
                    * span
                    * total(&mut izip!(&columns, factors).map(|(column, factor)| (column / factor).powi(2))),
                weights: total(&mut weights.chunks(width).map(|row| largest(row).powi(2)))
                    * total(
                        &mut izip!(&variances, factors).map(|(variance, factor)| variance * factor * factor),
                    ),
            }
        };
        let span = |means: &[f32], factors: &[f32]| {
            let ends = izip!(&self.channels, means, factors)
                .flat_map(|(it, mean, factor)| [it.low, it.high].map(|end| (end - mean) * factor));
            Interval::around(ends.map(f64::from)).span()
        };
        let ones = vec![1.0; width];
        let plain = noise(span(&vec![0.0; width], &ones), &weights, &ones);

        // One sample alone foresees nothing, and a silent channel would get any gain.
        let peaks = at_least(
            0.5,
            izip!(&self.channels, &means).map(|(it, mean)| (it.high - mean).max(mean - it.low)).collect(),
        );
        let sizes = at_least(MOST_GAIN.recip(), columns.clone());
        let scalings = STRENGTHS.map(|strength| {
            let ideal = izip!(&peaks, &sizes)
                .map(|(peak, size)| size.powf(1.0 - strength) / peak.powf(strength))
                .collect_vec();
            let middle = median(&ideal);
            let gains = ideal.iter().map(|factor| Gain::near(factor / middle, MOST_GAIN)).collect_vec();
            let factors = gains.iter().map(|gain| gain.factor()).collect_vec();
            (
                Insertion::Scaling { means: means.clone(), gains },
                noise(span(&means, &factors), &weights, &factors),
            )
        });
        let mut mixed = weights.clone();
        Rotation::new(BLOCK).apply(&mut mixed, 1);
        let all =
            scalings.into_iter().chain([(Insertion::Hadamard, noise(self.mixed.span(), &mixed, &ones))]);
        let relative =
            |it: Effect| Effect { value: it.value / plain.value, weights: it.weights / plain.weights };
        all.filter(|(insertion, _)| insertion.fits(readers))
            .map(|(insertion, noise)| (insertion, relative(noise)))
            .collect()
    }
}

impl Channel {
    fn merged(self, other: Self) -> Self {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        Self { low, high, sum: self.sum + other.sum, squares: self.squares + other.squares }
    }
}

fn median(values: &[f32]) -> f32 {
    *values.to_vec().select_nth_unstable_by(values.len() / 2, f32::total_cmp).1
}

/// With none below this share of their median.
fn at_least(share: f32, values: Vec<f32>) -> Vec<f32> {
    let floor = (share * median(&values)).max(f32::MIN_POSITIVE);
    values.into_iter().map(|value| value.max(floor)).collect()
}

#[test]
fn a_quiet_channel_gets_the_room_that_others_of_its_kind_needed() {
    let sample = |awake: usize| {
        let loudness = |channel| if channel == awake { 8.0 } else { 0.0 };
        Site::of(&Tensor::floats(&[1, BLOCK], (0..BLOCK).map(loudness).collect()))
    };
    let room = |awake: [usize; 2]| Site::foreseen(awake.map(sample).to_vec()).unwrap().channels[9].high;
    // A channel that wakes in one of two samples is 4 above its mean.
    assert_eq!([[0, 0], [0, 1]].map(room), [0.0, 4.0]);
}
