//! Fixed-point arithmetic. [`Codes`] are what the plan stores; [`Wide`] values live between two roundings.

mod binary;
mod codes;
mod inverse;
mod lookup;
mod rescale;
mod table;
mod wide;

use quant::{Quantization, Width};

pub(super) use self::codes::{Codes, code_type};
pub(super) use self::rescale::{Channel, narrow_channels};
pub(crate) use self::rescale::{LONGEST_SHIFT, rescale};
pub(super) use self::wide::Wide;
use super::site::Site;
use super::value::Storage;

impl<'e> Site<'_, 'e> {
    /// The result's quantization, unless the node is computed in float: as it is when an operand is one.
    pub(super) fn fixed_point(&self) -> Option<Quantization> {
        let reads_float =
            self.operands.iter().any(|operand| matches!(operand.storage(), Some(Storage::Float(_))));
        match self.storage {
            Storage::Quantized(result) if !reads_float => Some(result),
            _ => None,
        }
    }

    /// An operand in its own quantization.
    pub(super) fn codes(&self, index: usize, result: Quantization) -> Codes<'e> {
        self.operands[index].codes(result.width, f64::INFINITY, result)
    }

    /// An operand in `width`, over its own range.
    pub(super) fn codes_of_width(&self, index: usize, width: Width, result: Quantization) -> Codes<'e> {
        let x = self.operands[index].codes(width, f64::INFINITY, result);
        let own = x.quantization;
        match (own.width, width) {
            (Width::Int8, Width::Int16) => x.convert(Quantization::new(width, own.scale, 0)),
            (Width::Int16, Width::Int8) => {
                x.convert(Quantization::covering(width, own.real(own.min), own.real(own.max)))
            }
            (Width::Int8, Width::Int8) | (Width::Int16, Width::Int16) => x,
        }
    }
}
