//! Functions of one quantized tensor, as TABLE or as something cheaper.

use emit::Multiplier;
use graph::Function;
use itertools::Itertools;
use quant::{Quantization, Width};
use tosa::Tensor;

use super::codes::{Codes, code_type};
use super::pieces::{fit_pieces, table_codes};
use super::wide::Wide;

impl<'e> Codes<'e> {
    /// `function` of each real, rounded once. With it comes its worst error in steps, if that is more than tables
    /// should leave.
    pub(crate) fn map(self, function: &Function, result: Quantization) -> (Self, Option<f64>) {
        let value = |x| function.stored_value(x);
        if let Some(cheaper) = self.map_linearly(&value, result) {
            return (cheaper, None);
        }
        match (self.quantization.width, result.width) {
            (Width::Int8, Width::Int8) => (self.table8(value, result), None),
            (Width::Int8, Width::Int16) => (self.split_table(value, result).narrow(result), None),
            (Width::Int16, _) => {
                // A narrow range would leave most of the knots unused.
                let own = self.quantization;
                let spread = (Width::Int16.max_code() / own.max.max(-own.min).max(1)).max(1);
                let (min, max) = (own.min * spread, own.max * spread);
                let wider = Quantization::new(Width::Int16, own.scale / f64::from(spread), 0);
                let fine =
                    Quantization::covering(Width::Int16, result.real(result.min), result.real(result.max));
                let fine = if result.width == Width::Int16 { result } else { fine };
                let tolerance = lut::TOLERANCE.max(result.scale / fine.scale / 2.0);
                let pieces = fit_pieces(function, Quantization { min, max, ..wider }, fine, tolerance);
                let missed = pieces.falls_short && pieces.worst_error > tolerance;
                let y = self.convert(wider).in_pieces(&pieces).scaled(fine.scale).narrow(result);
                (y, missed.then(|| pieces.worst_error * fine.scale / result.scale))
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

    /// An int8 function of an int8 tensor.
    pub(crate) fn table8(self, function: impl Fn(f64) -> f64, result: Quantization) -> Self {
        self.entries(lut::int8(function, table_codes(self.quantization), table_codes(result)).entries, result)
    }

    fn entries(self, entries: Vec<i8>, result: Quantization) -> Self {
        Self::new(self.val.table(Tensor::new(&[entries.len()], entries)), result)
    }

    /// A 16-bit function of an int8 tensor, from one table for the high bytes and one for the low.
    pub(super) fn split_table(self, function: impl Fn(f64) -> f64, result: Quantization) -> Wide<'e> {
        let entries = (i8::MIN..=i8::MAX)
            .map(|code| result.code(function(self.quantization.real(code.into()))))
            .collect_vec();
        let byte = |pick: fn(i32) -> i32, weight: f64, zero_point| {
            let bytes = entries.iter().map(|&entry| pick(entry) as i8).collect();
            self.entries(bytes, Quantization::new(Width::Int8, result.scale * weight, zero_point))
                .widen(result.scale)
        };
        let sum = byte(|entry| entry >> 8, 256.0, 0).plus(byte(|entry| (entry & 255) - 128, 1.0, -128));
        Wide { bound: 32768.0, ..sum }
    }
}
