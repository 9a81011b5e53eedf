//! Convolutions and linear layers.

use emit::{Val, accumulator};
use ethos::Family;
use graph::Window;
use itertools::Itertools;
use quant::{Quantization, Weights, Width};
use tosa::{DType, Feature, Tensor};

use super::Lowering;
use super::operation::Operation;
use super::window::Sliding;
use crate::fixed::{Channel, Codes, Wide, narrow_channels, narrow_twice};

impl<'e> Operation<'_, 'e> {
    pub(super) fn convolution(
        &self,
        windows: &[Window],
        groups: usize,
        weights: Option<&Weights>,
    ) -> Lowering<Val<'e>> {
        self.check_windows(windows, "use two smaller convolutions, and export again")?;
        match (self.fixed_point(), weights) {
            (Some(result), Some(weights)) if weights.fine_codes.is_empty() => {
                self.with_stored_weights(self.codes(0, result), windows, groups, weights, result)
            }
            (Some(result), Some(weights)) => self.with_fine_weights(windows, groups, weights, result),
            (Some(result), None) => self.with_computed_weights(windows, groups, result),
            (None, _) => {
                let [x, weight, bias] = [0, 1, 2].map(|index| self.float(index));
                let sums = self.by_group(&Sliding::new(x, windows, 0.0), groups, |input, start, outputs| {
                    input.convolve(0, weight.slice(0, start, outputs), 0, bias.slice(0, start, outputs))
                });
                Ok(self.rounded(sums))
            }
        }
    }

    /// Calls `convolve` with each group's input, first output channel and number of outputs, and joins the
    /// results. TOSA knows no groups but those of a two-dimensional depthwise convolution.
    pub(super) fn by_group(
        &self,
        input: &Sliding<'e>,
        groups: usize,
        convolve: impl Fn(&Sliding<'e>, usize, usize) -> Val<'e>,
    ) -> Val<'e> {
        let (outputs, inputs) = (self.node.ty.shape[self.node.ty.rank() - 1], input.channels() / groups);
        if inputs == 1 && input.kernel().len() == 2 {
            return convolve(input, 0, outputs);
        }
        let outputs = outputs / groups;
        let group = |group| convolve(&input.channel_range(group * inputs, inputs), group * outputs, outputs);
        let parts = (0..groups).map(group).collect_vec();
        // The INT profile alone can give int16 results, but cannot join them.
        let dtype = parts[0].dtype();
        let is_joinable = groups == 1 || dtype != DType::Int16 || self.context.target.has(Feature::Int16);
        let joined = if is_joinable { dtype } else { DType::Int32 };
        Val::concat(&parts.iter().map(|part| part.cast(joined)).collect_vec(), input.input.rank() - 1)
            .cast(dtype)
    }

    pub(super) fn with_stored_weights(
        &self,
        x: Codes<'e>,
        windows: &[Window],
        groups: usize,
        weights: &Weights,
        result: Quantization,
    ) -> Lowering<Val<'e>> {
        let Codes { quantization, .. } = x;
        let is_affine = windows.is_empty() && weights.codes.len() == groups;
        let on_u85 = self.context.target.accelerator().is_some_and(|npu| npu.family == Family::U85);
        if is_affine && on_u85 && quantization.width == Width::Int16 {
            return Ok(self.scaled_and_shifted(x, weights, result).val);
        }
        let sums = accumulator(x.val.dtype());
        let depth = weights.codes.len() / weights.scales.len();
        let scales = weights.scales.iter().map(|scale| scale * quantization.scale).collect_vec();
        let bias = weights.bias.iter().zip(&scales).map(|(bias, scale)| (bias / scale).round()).collect_vec();
        let channels =
            itertools::izip!(weights.codes.chunks(depth), &scales, &bias).map(|(codes, &scale, bias)| {
                let weight: u64 = codes.iter().map(|code| u64::from(code.unsigned_abs())).sum();
                Channel { scale, bound: weight as f64 * x.reach() + bias.abs() }
            });
        let channels = channels.collect_vec();
        self.check_accumulator(sums, channels.iter().map(|channel| channel.bound).fold(0.0, f64::max))?;

        let emitter = self.context.emitter;
        let rounds_twice = self.context.rounds_as_tflite && self.context.target.has(Feature::DoubleRound);
        let narrow = if rounds_twice { narrow_twice } else { narrow_channels };
        let input = Sliding::new(x.val, windows, quantization.zero_point.into());
        Ok(self.by_group(&input, groups, |input, start, outputs| {
            let own = start..start + outputs;
            let codes = weights.codes[own.start * depth..own.end * depth].to_vec();
            let weight = emitter.constant(Tensor::new(&[outputs, depth], codes));
            let bias =
                emitter.constant(Tensor::from_floats(sums, &[outputs], bias[own.clone()].iter().copied()));
            narrow(input.convolve(quantization.zero_point, weight, 0, bias), &channels[own], result).val
        }))
    }

    /// One weight and one bias for each channel, as a MUL and an ADD. An Ethos-U85 runs those two as one pass,
    /// where a convolution reads its scales and biases again for every few pixels.
    fn scaled_and_shifted(&self, x: Codes<'e>, weights: &Weights, result: Quantization) -> Codes<'e> {
        let shape = [vec![1; x.val.rank() - 1], vec![weights.codes.len()]].concat();
        let constant = |values: Vec<f64>| {
            let tensor = graph::Tensor::floats(&shape, values.into_iter().map(|x| x as f32).collect());
            self.context.constant(tensor).codes(Width::Int16, f64::INFINITY, result)
        };
        let factors = weights.codes.iter().zip(&weights.scales).map(|(&code, scale)| f64::from(code) * scale);
        let shifts = constant(weights.bias.clone());
        // A larger product saturates the result, whatever is added.
        let largest = Codes { quantization: result, ..x }.range() + shifts.range();
        let products = x.wide().times(constant(factors.collect()).wide(), 1.0);
        let products = products.narrow(Quantization::covering(Width::Int16, -largest, largest));
        let [products, shifts] = Wide::summands([products, shifts], 2.0);
        products.plus(shifts).narrow(result)
    }

    /// The weight is an activation, with one scale. The bias has a scale of its own, so it is added afterwards.
    fn with_computed_weights(
        &self,
        windows: &[Window],
        groups: usize,
        result: Quantization,
    ) -> Lowering<Val<'e>> {
        let [x, weight] = [0, 1].map(|index| self.codes_of_width(index, Width::Int8, result));
        let depth = weight.val.size() / weight.val.shape()[0];
        let bound = depth as f64 * x.reach() * weight.reach();
        self.check_accumulator(DType::Int32, bound)?;

        let input = Sliding::new(x.val, windows, x.quantization.zero_point.into());
        let no_bias = self.context.emitter.number(DType::Int32, 1, 0.0);
        let val = self.by_group(&input, groups, |input, start, outputs| {
            let weights = weight.val.slice(0, start, outputs);
            input.convolve(x.quantization.zero_point, weights, weight.quantization.zero_point, no_bias)
        });
        let sums = Wide { val, scale: x.quantization.scale * weight.quantization.scale, bound };
        let bias = &self.operands[2];
        if bias.constant().and_then(graph::Tensor::uniform) == Some(0.0) {
            return Ok(sums.narrow(result).val);
        }
        let shape = [vec![1; val.rank() - 1], bias.shape()].concat();
        Ok(sums
            .plus(bias.reshape(&shape).codes(Width::Int16, f64::INFINITY, result).wide())
            .narrow(result)
            .val)
    }
}
