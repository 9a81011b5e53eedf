//! Convolutions of more bits than TOSA's: 16-bit weights and wide operands, from int8 kernels and int16 tensors.

use emit::{Val, accumulator, rescale};
use graph::Window;
use itertools::{Itertools, izip};
use quant::{Quantization, Weights, Width};
use tosa::{DType, Tensor};

use super::Lowering;
use super::operation::Operation;
use super::window::Sliding;
use crate::fixed::{Codes, LIMIT, WIDE_BOUND, Wide, WideValue};

/// How much finer than the coarsest a channel's steps may be.
const MOST_FINER_BITS: f64 = 8.0;
/// A channel whose codes add up to less would need a larger factor than a RESCALE of int48 has.
const LEAST_WEIGHT: f64 = 16.0;
/// Room for the rounding of each part's multiplier, which has 16 bits.
const ROOM: f64 = 0.999;

impl<'e> Operation<'_, 'e> {
    /// With 16-bit weights. Each group reads its channels twice, the second time scaled down to meet the fine codes, so
    /// that one accumulator takes both. That rounding costs about as much as the operand's own.
    pub(super) fn with_fine_weights(
        &self,
        windows: &[Window],
        groups: usize,
        weights: &Weights,
        result: Quantization,
    ) -> Lowering<Val<'e>> {
        let x = self.codes(0, result);
        let (mut shape, scale) = (x.val.shape(), x.quantization.scale);
        let inputs = shape[shape.len() - 1] / groups;
        // An NPU joins single channels slowly, and TOSA has depthwise convolutions only of those.
        if inputs == 1 || x.quantization.width == Width::Int8 {
            let sums = self.sum_of_parts(&[x], x.range(), (0.0, true), windows, groups, weights)?;
            return Ok(sums.narrow(result).val);
        }
        let rows = Codes { val: x.val.reshape(&[x.val.size() / inputs, inputs]), ..x };
        let small = rows.convert(Quantization::new(Width::Int16, scale * Weights::FINE_STEPS, 0));
        *shape.last_mut().expect("the operand has channels") *= 2;
        let doubled = Codes { val: Val::concat(&[rows.val, small.val], 1).reshape(&shape), ..x };
        let codes = weights.codes.chunks(inputs).interleave(weights.fine_codes.chunks(inputs)).flatten();
        let weights = Weights { codes: codes.copied().collect(), fine_codes: Vec::new(), ..weights.clone() };
        self.with_stored_weights(doubled, windows, groups, &weights, result)
    }

    pub(super) fn wide_convolution(
        &self,
        x: WideValue<'e>,
        windows: &[Window],
        groups: usize,
        weights: &Weights,
    ) -> Lowering<WideValue<'e>> {
        self.check_windows(windows, "use two smaller windows, and export again")?;
        // Padding has no offset, so the bias can take it only where there is none.
        let x = if Window::are_unpadded(windows) { x } else { x.plain() };
        self.sum_of_parts(&x.halves(), x.steps.range(), (x.offset, x.is_signed), windows, groups, weights)
    }

    /// The convolution of an operand that is `offset` plus the sum of `parts`, which is within `±range`. Each channel
    /// gets the finest scale that its weights allow.
    fn sum_of_parts(
        &self,
        parts: &[Codes<'e>],
        range: f64,
        (offset, is_signed): (f64, bool),
        windows: &[Window],
        groups: usize,
        weights: &Weights,
    ) -> Lowering<WideValue<'e>> {
        let (emitter, outputs) = (self.context.emitter, weights.scales.len());
        let (depth, reals) = (weights.codes.len() / outputs, weights.reals().collect_vec());
        let bias = izip!(reals.chunks(depth), &weights.bias)
            .map(|(row, bias)| bias + offset * row.iter().sum::<f64>());
        let shared = bias.clone().fold(f64::INFINITY, f64::min);
        let bias = bias.map(|bias| bias - shared).collect_vec();

        // The parts are rounded one by one, and the fine codes may point the other way.
        let reach = |(row, scale, bias): (&[f64], &f64, &f64)| {
            let slack = if weights.fine_codes.is_empty() { 0.0 } else { *scale };
            let weight: f64 = row.iter().filter(|&&w| w != 0.0).map(|w| w.abs() + slack).sum();
            range * weight.max(LEAST_WEIGHT * scale) + bias
        };
        let reaches = izip!(reals.chunks(depth), &weights.scales, &bias).map(reach).collect_vec();
        let widest = reaches.iter().copied().fold(f64::from(f32::MIN_POSITIVE), f64::max);
        let finer =
            reaches.iter().map(|reach| (widest / reach).log2().floor().min(MOST_FINER_BITS)).collect_vec();
        // Steps finer than the operand's would gain nothing.
        let coarsest = parts.iter().map(|part| part.range()).fold(range, f64::max);
        let limit = if parts[0].quantization.width == Width::Int8 { WIDE_BOUND } else { LIMIT };
        let scale = widest * coarsest / range / (ROOM * limit);
        let steps = finer.iter().map(|bits| scale / bits.exp2()).collect_vec();

        let mut terms = Vec::new();
        let kernels = [(&weights.codes, 1.0), (&weights.fine_codes, Weights::FINE_STEPS.recip())];
        for (x, (codes, share)) in
            parts.iter().cartesian_product(kernels).filter(|(_, kernel)| !kernel.0.is_empty())
        {
            let (sums, Quantization { zero_point, .. }) = (accumulator(x.val.dtype()), x.quantization);
            self.check_accumulator(sums, depth as f64 * -f64::from(i8::MIN) * x.reach())?;
            let factor = |(row, scale, step): (&[i8], &f64, &f64)| match row.iter().any(|&code| code != 0) {
                true => x.quantization.scale * scale * share / step,
                false => 1.0,
            };
            let factors = izip!(codes.chunks(depth), &weights.scales, &steps).map(factor).collect_vec();
            let input = Sliding::new(x.val, windows, zero_point.into());
            terms.push(self.by_group(&input, groups, |input, start, count| {
                let kernel = Tensor::new(&[count, depth], codes[start * depth..][..count * depth].to_vec());
                let no_bias = emitter.constant(Tensor::filled(sums, &[count], 0.0));
                let sums = input.convolve(zero_point, emitter.constant(kernel), 0, no_bias);
                rescale(sums, 0, &factors[start..][..count], DType::Int32, 0)
            }));
        }
        let by_channel = |values: Vec<f64>| {
            let shape = [vec![1; terms[0].rank() - 1], vec![outputs]].concat();
            let is_needed = values.iter().any(|&x| x != 0.0);
            is_needed.then(|| emitter.constant(Tensor::from_floats(DType::Int32, &shape, values)))
        };
        let bias = by_channel(izip!(bias, &steps).map(|(bias, step)| (bias / step).round()).collect());
        let val = terms[1..].iter().copied().chain(bias).fold(terms[0], |sum, term| sum + term);
        Ok(WideValue {
            steps: Wide { val, scale, bound: widest / scale / ROOM },
            offset: shared,
            is_signed: is_signed || reals.iter().any(|&w| w < 0.0),
            finer: by_channel(finer),
        })
    }
}
