//! The core of layer, group, instance and RMS norm.

use emit::{LONGEST_SHIFT, Val};
use graph::Reduction;
use quant::{Quantization, Width};
use tosa::Op;

use super::operation::Operation;
use crate::fixed::{Codes, Lookup, Wide};
use crate::reductions::fold_axes;

impl<'e> Operation<'_, 'e> {
    pub(super) fn normalize(&self, axes: &[usize], centered: bool, epsilon: f64) -> Val<'e> {
        let count: f64 = axes.iter().map(|&axis| self.node.ty.shape[axis] as f64).product();
        let Some(result) = self.fixed_point() else {
            let mean = |x| fold_axes(x, Reduction::Sum, axes) * count.recip();
            let x = self.float32(0);
            let x = if centered { x - mean(x) } else { x };
            return self.rounded(x * (mean(x * x) + epsilon).unary(Op::Rsqrt));
        };

        let x = self.codes(0, result);
        let (rows, lookup) = (Rows { axes, count, centered, epsilon }, self.lookup(result.width));
        let (deviation, factor) = match x.quantization.width {
            Width::Int8 => rows.of_int8(x, result.width, lookup),
            Width::Int16 => rows.of_int16(x, lookup),
        };
        // No element exceeds the root of the count, but for the roundings above.
        deviation.times_rows(factor, 2.0 * count.sqrt(), result).val
    }
}

/// The sum of a row's squares stays within half a bit of this, but for their roundings.
const LARGEST_SUM: f64 = (1 << 30) as f64;
/// This many steps are added to that sum. They leave its inverse root 16 bits in every row.
const LEAST_SUM: f64 = 64.0;
/// The most steps by which its roundings make a row's coarse variance too low.
const COARSE_ERROR: f64 = 3.5;

#[derive(Clone, Copy)]
struct Rows<'a> {
    axes: &'a [usize],
    count: f64,
    centered: bool,
    epsilon: f64,
}

impl Rows<'_> {
    fn mean(self, x: Wide<'_>) -> Wide<'_> {
        x.sum(self.axes).scaled(self.count.recip())
    }

    /// The deviations, and the factor of each row. Vela fuses only operands of one width, so `x` and its mean are
    /// both int16, which leaves seven fraction bits.
    fn of_int8(self, x: Codes<'_>, result: Width, lookup: Lookup) -> (Wide<'_>, Wide<'_>) {
        let step = x.quantization.scale;
        let fine = Quantization::new(Width::Int16, step / 128.0, 0);
        let deviation = match self.centered.then(|| self.mean(x.wide())) {
            Some(mean) => x.convert(fine).wide().minus(mean.narrow(fine).wide()).narrow(fine),
            None => x.convert(fine),
        };
        let variance = self.mean(deviation.wide().times(deviation.wide(), self.count));
        let epsilon = self.epsilon.max(variance.scale);
        let factor = variance.plus_constant(epsilon).rsqrt(epsilon, lookup);
        let factor = match result {
            // A row that deviates by under a quarter of a step holds nothing but rounding noise.
            Width::Int8 => factor.in_16_bits(epsilon.sqrt().recip().min(4.0 / step)),
            Width::Int16 => factor,
        };
        (deviation.wide(), factor)
    }

    /// The rows of an int16 tensor can differ in size by all of 16 bits, and their sums of squares by more than an
    /// int32 holds. So each row first gets a gain of its own, which the norm then takes out again.
    fn of_int16(self, x: Codes<'_>, lookup: Lookup) -> (Wide<'_>, Wide<'_>) {
        let step = x.quantization.scale;
        let ceiling = x.range().powi(2) + self.epsilon;
        let mean = self.centered.then(|| self.mean(x.wide()));
        let gain = self.gain(x, mean, ceiling);
        let amplified = x.wide().times(Wide { bound: i8::MAX.into(), ..gain.wide() }, 1.0);
        let deviation = mean.map_or(amplified, |mean| {
            const FRACTION_BITS: u32 = 8;
            let fine = mean.at_scale(step / f64::from(1 << FRACTION_BITS));
            amplified.minus(amplified.with(fine.val.mul_shifted(gain.wide().val, FRACTION_BITS), 1.0))
        });

        let shift = (self.count * ceiling / (step * step * LARGEST_SUM)).log2().round().max(0.0);
        let scale = step * step * shift.exp2() / self.count;
        let squares = deviation.val.mul_shifted(deviation.val, shift.min(LONGEST_SHIFT.into()) as u32);
        let places = (LARGEST_SUM * scale / self.epsilon).log2().floor().clamp(0.0, 31.0);
        let epsilon = (gain.wide().val * gain.wide().val)
            .mul_shifted((self.epsilon / scale * places.exp2()).round(), places as u32);
        let val = fold_axes(squares, Reduction::Sum, self.axes) + epsilon + LEAST_SUM;
        let variance = Wide { val, scale, bound: i32::MAX.into() };
        (deviation, variance.rsqrt((LEAST_SUM + 1.0) * scale, lookup))
    }

    /// For each row, a whole number that keeps its variance and epsilon within `ceiling`. It is read off the upper
    /// halves of the squares, which an NPU makes and sums in 16 bits.
    fn gain<'e>(self, x: Codes<'e>, mean: Option<Wide<'e>>, ceiling: f64) -> Codes<'e> {
        let upper = Quantization::new(Width::Int16, x.range() * x.quantization.scale, 0);
        let square = |x: Codes<'e>| x.wide().times(x.wide(), 1.0).narrow(upper).wide();
        let power = self.mean(square(x));
        let variance =
            mean.map_or(power, |mean| power.narrow(upper).wide().minus(square(mean.narrow(x.quantization))));
        let coarse = Quantization::new(Width::Int8, upper.scale, Width::Int8.min_code());
        let gain = |variance: f64| match coarse.code(variance) < coarse.max {
            true => (ceiling / (variance + COARSE_ERROR * coarse.scale + self.epsilon)).sqrt().floor(),
            // A row this loud has digits enough.
            false => 1.0,
        };
        let whole = |width| Quantization::new(width, 1.0, 0);
        variance.narrow(coarse).table8(gain, whole(Width::Int8)).convert(whole(Width::Int16))
    }
}
