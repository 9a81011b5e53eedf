//! Nearest and linear resizes.

use emit::{Val, accumulator};
use graph::{Interpolation, Sampling, Tap};
use itertools::Itertools;
use tosa::{DType, Op, ResizeMode, Tensor};

use super::indexing::gather;
use super::operation::Operation;
use crate::fixed::{Channel, Wide, narrow_channels};
use crate::value::Storage;

/// The steps into which an integer interpolation divides the distance between two elements.
const WEIGHT_STEPS: f64 = 4096.0;

impl<'e> Operation<'_, 'e> {
    pub(super) fn resize(&self, interpolation: Interpolation, samplings: &[Sampling]) -> Val<'e> {
        let shape = self.operands[0].shape();
        let first = shape.len() - 1 - samplings.len();
        let taps = (first..)
            .zip(samplings)
            .map(|(axis, sampling)| sampling.taps(interpolation, shape[axis]))
            .collect_vec();
        let rasters = (first..).zip(&taps).map(|(axis, taps)| Raster::find(interpolation, shape[axis], taps));
        let rasters = match rasters.collect::<Option<Vec<_>>>().as_deref() {
            Some(&[x]) => Some([Raster::SAME, x]),
            Some(&[y, x]) => Some([y, x]),
            _ => None,
        };
        match (rasters, interpolation) {
            (Some(rasters), _) => self.natively(interpolation, first, rasters),
            (None, Interpolation::Nearest) => self.in_own_storage(|x| {
                (first..).zip(&taps).fold(x, |x, (axis, taps)| pick(x, axis, taps, |tap| tap.low))
            }),
            (None, Interpolation::Linear) => {
                let [x] = self.summands([0], 1.0);
                self.total((first..).zip(&taps).fold(x, |x, (axis, taps)| interpolate(x, axis, taps)))
            }
        }
    }

    fn natively(&self, interpolation: Interpolation, first: usize, [y, x]: [Raster; 2]) -> Val<'e> {
        let storage = self.operands[0].storage().unwrap_or(self.storage);
        let input = self.operands[0].stored_as(storage);
        let ([batch, ..], channels) = (input.around_shape(first), input.shape()[input.rank() - 1]);
        let emitter = self.context.emitter;
        let operands = [
            input.reshape(&[batch, y.input, x.input, channels]),
            emitter.shape([y.numerator, y.denominator, x.numerator, x.denominator]),
            emitter.shape([y.offset, x.offset]),
            emitter.shape([y.border(), x.border()]),
        ];
        let resize = |mode, dtype| {
            emitter.add(Op::Resize { mode }, &operands, dtype, &[batch, y.output, x.output, channels])
        };
        let resized = match (interpolation, storage) {
            (Interpolation::Nearest, _) => resize(ResizeMode::Nearest, input.dtype()),
            (Interpolation::Linear, Storage::Quantized(own)) => {
                // The sums still hold the zero point, so they go back to the input's own codes.
                let area = (y.numerator * x.numerator) as f64;
                let channel = Channel { scale: area.recip(), bound: area * -f64::from(own.width.min_code()) };
                let sums = resize(ResizeMode::Bilinear, accumulator(input.dtype()));
                narrow_channels(sums, &[channel], quant::Quantization::new(own.width, 1.0, 0)).val
            }
            (Interpolation::Linear, _) => resize(ResizeMode::Bilinear, input.dtype()),
        };
        self.context.computed(resized, storage).stored_as(self.storage)
    }
}

/// One axis of a TOSA RESIZE: output `i` reads at `(i * denominator + offset) / numerator`.
#[derive(Clone, Copy)]
struct Raster {
    input: usize,
    output: usize,
    numerator: i64,
    denominator: i64,
    offset: i64,
}

impl Raster {
    const SAME: Self = Self { input: 1, output: 1, numerator: 1, denominator: 1, offset: 0 };

    /// A raster within TOSA's limits that reads what `taps` do.
    fn find(interpolation: Interpolation, input: usize, taps: &[Tap]) -> Option<Self> {
        let output = taps.len();
        let raster = |to: usize, from: usize, factor: i64, offset: fn(i64, i64) -> i64| {
            let common = gcd(to, from).max(1);
            let [numerator, denominator] = [to, from].map(|length| (length / common) as i64 * factor);
            Self { input, output, numerator, denominator, offset: offset(numerator, denominator) }
        };
        let candidates = [
            raster(1, 1, 1, |_, _| 0),
            raster(output, input, 2, |numerator, denominator| (denominator - numerator) / 2),
            raster(output - 1, input - 1, 1, |_, _| 0),
            raster(output, input, 2, |numerator, _| -numerator / 2),
        ];
        candidates.into_iter().find(|raster| raster.is_allowed() && raster.reads(interpolation, taps))
    }

    fn border(self) -> i64 {
        (self.output as i64 - 1) * self.denominator - (self.input as i64 - 1) * self.numerator + self.offset
    }

    fn is_allowed(self) -> bool {
        let Self { numerator, denominator, .. } = self;
        self.input.max(self.output) < 16384
            && (1..=2048.min(256 * denominator)).contains(&numerator)
            && (1..16 * numerator).contains(&denominator)
            && (-numerator..16 * numerator).contains(&self.offset)
            && (-16 * numerator..numerator).contains(&self.border())
    }

    fn reads(self, interpolation: Interpolation, taps: &[Tap]) -> bool {
        (0..).zip(taps).all(|(index, tap): (i64, _)| {
            let at = (index * self.denominator + self.offset) as f64 / self.numerator as f64;
            let at = at.clamp(0.0, self.input as f64 - 1.0);
            match interpolation {
                Interpolation::Nearest => (at + 0.5) as usize == tap.low,
                // The taps are worked out in float32.
                Interpolation::Linear => {
                    (tap.low as f64 + f64::from(tap.weight) - at).abs() <= (at + 1.0) * 5e-7
                }
            }
        })
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// A constant with one number for each tap, along `axis` of a tensor like `x`.
fn per_tap<'e>(
    x: Val<'e>,
    dtype: DType,
    axis: usize,
    numbers: impl ExactSizeIterator<Item = f64>,
) -> Val<'e> {
    let mut shape = vec![1; x.rank()];
    shape[axis] = numbers.len();
    x.emitter().constant(Tensor::from_floats(dtype, &shape, numbers))
}

fn pick<'e>(x: Val<'e>, axis: usize, taps: &[Tap], position: impl Fn(&Tap) -> usize) -> Val<'e> {
    gather(x, axis, per_tap(x, DType::Int32, axis, taps.iter().map(|tap| position(tap) as f64)))
}

fn interpolate<'e>(x: Wide<'e>, axis: usize, taps: &[Tap]) -> Wide<'e> {
    let (x, steps) =
        if x.val.dtype().is_float() { (x, 1.0) } else { (x.with_room(WEIGHT_STEPS), WEIGHT_STEPS) };
    let weights = per_tap(x.val, x.val.dtype(), axis, taps.iter().map(|tap| f64::from(tap.weight) * steps));
    let (low, high) = (pick(x.val, axis, taps, |tap| tap.low), pick(x.val, axis, taps, |tap| tap.high));
    Wide { scale: x.scale / steps, ..x.with(low * (steps - weights) + high * weights, steps) }
}
