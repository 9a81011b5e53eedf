//! Functions of one quantized tensor, as TABLE or as something cheaper.

use emit::Multiplier;
use itertools::Itertools;
use quant::{Quantization, Width};
use tosa::Tensor;

use super::codes::{Codes, code_type};
use super::wide::Wide;

/// An int16 TABLE has a knot at every 128th code, and as many steps between two results.
pub(super) const KNOT_SPACING: i32 = 128;

fn table_codes(Quantization { scale, zero_point, min, max, .. }: Quantization) -> lut::Codes {
    lut::Codes { scale, zero_point, min, max }
}

impl<'e> Codes<'e> {
    /// `function` of each real, rounded once.
    pub(crate) fn map(self, function: impl Fn(f64) -> f64, result: Quantization) -> Self {
        if let Some(cheaper) = self.map_linearly(&function, result) {
            return cheaper;
        }
        let (from, to) = (table_codes(self.quantization), table_codes(result));
        match (self.quantization.width, result.width) {
            (Width::Int8, Width::Int8) => self.table8(lut::int8(function, from, to).entries, result),
            (Width::Int8, Width::Int16) => self.split_table(function, result).narrow(result),
            (Width::Int16, _) => {
                // A narrow range would leave most of the knots unused.
                let own = self.quantization;
                let spread = (Width::Int16.max_code() / own.max.max(-own.min).max(1)).max(1);
                let (min, max) = (own.min * spread, own.max * spread);
                let wider = Quantization::new(Width::Int16, own.scale / f64::from(spread), 0);
                let fine =
                    Quantization::covering(Width::Int16, result.real(result.min), result.real(result.max));
                let fine = if result.width == Width::Int16 { result } else { fine };
                let knots =
                    lut::int16(function, lut::Codes { min, max, ..table_codes(wider) }, table_codes(fine));
                self.convert(wider).table16(knots.entries, fine.scale).narrow(result)
            }
        }
    }

    /// The function as nothing at all, a CLAMP, or a RESCALE, if that is as near on every code as a table.
    fn map_linearly(self, function: &impl Fn(f64) -> f64, result: Quantization) -> Option<Self> {
        let own = self.quantization;
        let exact = |code: i32| function(own.real(code)) / result.scale + f64::from(result.zero_point);
        let [low, high] = [own.min, own.max].map(|code| result.code(function(own.real(code))));
        let slope = exact(own.zero_point + 1) - exact(own.zero_point);
        let offset = result.code(function(0.0));
        let unchanged = (own.width == result.width).then_some((1.0, own.zero_point));
        let rescaled = ((1e-9..1e3).contains(&slope) && (result.width == Width::Int8 || offset == 0))
            .then_some((slope, offset));

        [unchanged, rescaled].into_iter().flatten().find_map(|(factor, zero_point)| {
            let multiplier = Multiplier::new(factor, code_type(own.width));
            let line = |code: i32| {
                let code = multiplier.apply((code - own.zero_point).into()) + i64::from(zero_point);
                code.clamp(result.width.min_code().into(), result.width.max_code().into()) as i32
            };
            let is_near = |code| {
                let wanted = exact(code).clamp(result.min.into(), result.max.into());
                (f64::from(line(code).clamp(low, high)) - wanted).abs() <= 0.5 + 1e-6
            };
            (low <= high && (own.min..=own.max).all(is_near)).then(|| {
                let val = self.convert(Quantization::new(result.width, own.scale / factor, zero_point)).val;
                let is_inside = low <= line(own.min) && line(own.max) <= high;
                Self::new(if is_inside { val } else { val.clamp(low.into(), high.into()) }, result)
            })
        })
    }

    fn table8(self, entries: Vec<i8>, result: Quantization) -> Self {
        Self::new(self.val.table(Tensor::new(&[entries.len()], entries)), result)
    }

    /// `scale` is that of the knots.
    pub(super) fn table16(self, knots: Vec<i16>, scale: f64) -> Wide<'e> {
        let val = self.val.table(Tensor::new(&[knots.len()], knots));
        Wide { val, scale: scale / f64::from(KNOT_SPACING), bound: f64::from(KNOT_SPACING << 15) }
    }

    /// A 16-bit function of an int8 tensor, from one table for the high bytes and one for the low.
    pub(super) fn split_table(self, function: impl Fn(f64) -> f64, result: Quantization) -> Wide<'e> {
        let entries = (i8::MIN..=i8::MAX)
            .map(|code| result.code(function(self.quantization.real(code.into()))))
            .collect_vec();
        let byte = |pick: fn(i32) -> i32, weight: f64, zero_point| {
            let bytes = entries.iter().map(|&entry| pick(entry) as i8).collect();
            self.table8(bytes, Quantization::new(Width::Int8, result.scale * weight, zero_point))
                .widen(result.scale)
        };
        let sum = byte(|entry| entry >> 8, 256.0, 0).plus(byte(|entry| (entry & 255) - 128, 1.0, -128));
        Wide { bound: 32768.0, ..sum }
    }
}
