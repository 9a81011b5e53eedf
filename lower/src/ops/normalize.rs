//! The core of layer, group, instance and RMS norm.

use emit::Val;
use graph::Reduction;
use quant::{Quantization, Width};
use tosa::Op;

use super::operation::Operation;
use crate::fixed::{Codes, Wide};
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
        let step = x.quantization.scale;
        let mean = |x: Wide<'e>| x.sum(axes).scaled(count.recip());
        let deviation = deviation(x, centered.then(|| mean(x.wide())));
        let variance = mean(deviation.wide().times(deviation.wide(), count));
        let epsilon = epsilon.max(variance.scale);
        let factor = variance.plus_constant(epsilon).rsqrt(epsilon, self.lookup(result.width));
        let factor = match (x.quantization.width, result.width) {
            // A row that deviates by under a quarter of a step holds nothing but rounding noise.
            (Width::Int8, Width::Int8) => factor.in_16_bits(epsilon.sqrt().recip().min(4.0 / step)),
            // The rows of an int16 tensor can differ in size by all of 16 bits.
            (Width::Int16, _) | (_, Width::Int16) => factor,
        };
        // No element exceeds the root of the count, but for the roundings above.
        deviation.wide().times_rows(factor, 2.0 * count.sqrt(), result).val
    }
}

#[derive(Clone, Copy)]
enum Deviation<'e> {
    Narrow(Codes<'e>),
    Wide(Wide<'e>),
}

impl<'e> Deviation<'e> {
    fn wide(self) -> Wide<'e> {
        match self {
            Self::Narrow(codes) => codes.wide(),
            Self::Wide(wide) => wide,
        }
    }
}

/// `x`, less its mean if there is one. Vela fuses only operands of one width, so both are int16, which leaves
/// int8 seven fraction bits.
fn deviation<'e>(x: Codes<'e>, mean: Option<Wide<'e>>) -> Deviation<'e> {
    let fine = Quantization::new(Width::Int16, x.quantization.scale / 128.0, 0);
    match (x.quantization.width, mean) {
        (Width::Int8, None) => Deviation::Narrow(x.convert(fine)),
        (Width::Int8, Some(mean)) => {
            Deviation::Narrow(x.convert(fine).wide().minus(mean.narrow(fine).wide()).narrow(fine))
        }
        (Width::Int16, None) => Deviation::Narrow(x),
        (Width::Int16, Some(mean)) => Deviation::Wide(x.wide().minus(mean.narrow(x.quantization).wide())),
    }
}
