//! Products of two computed matrices.

use emit::{Val, accumulator};
use quant::{Quantization, Width};

use super::Lowering;
use super::operation::Operation;
use crate::fixed::{Codes, Wide};
use crate::target::WideProducts;
use crate::value::Storage;

impl<'e> Operation<'_, 'e> {
    pub(super) fn matmul(&self) -> Lowering<Val<'e>> {
        let Some(result) = self.fixed_point() else {
            return Ok(self.rounded(self.multiply([(self.float(0), 0), (self.float(1), 0)])));
        };
        let is_wide = |storage| matches!(storage, Storage::Quantized(own) if own.width == Width::Int16);
        let [left, right] = [0, 1].map(|index| self.operands[index].storage().is_some_and(is_wide));
        let width = match (self.context.target.wide_products(), left, right) {
            (WideProducts::ByBytes, true, _) | (WideProducts::Rebuilt, true, false) => {
                return self.matmul_by_bytes(result);
            }
            (WideProducts::ByBytes, false, _) | (_, false, false) => Width::Int8,
            (WideProducts::Native | WideProducts::Rebuilt, ..) => Width::Int16,
        };
        let [a, b] = [0, 1].map(|index| self.codes_of_width(index, width, result));
        Ok(self.sums(a, b)?.narrow(result).val)
    }

    /// An int16 matrix times an int8 one, as two int8 products: of its coarse part, and of what that leaves.
    fn matmul_by_bytes(&self, result: Quantization) -> Lowering<Val<'e>> {
        let (a, b) = (self.codes(0, result), self.codes_of_width(1, Width::Int8, result));
        let coarse = a.convert(Quantization::new(Width::Int8, a.range() / 127.0, 0));
        let [whole, taken] = Wide::summands([a, coarse], 2.0);
        let rest =
            whole.minus(taken).narrow(Quantization::new(Width::Int8, coarse.quantization.scale / 254.0, 0));
        Ok(self.sums(coarse, b)?.plus(self.sums(rest, b)?).narrow(result).val)
    }

    /// The accumulators, which are int48 for int16 operands.
    fn sums(&self, a: Codes<'e>, b: Codes<'e>) -> Lowering<Wide<'e>> {
        let bound = a.val.shape()[a.val.rank() - 1] as f64 * a.reach() * b.reach();
        self.check_accumulator(accumulator(a.val.dtype()), bound)?;
        let val = self.multiply([a, b].map(|x| (x.val, x.quantization.zero_point)));
        Ok(Wide { val, scale: a.quantization.scale * b.quantization.scale, bound })
    }

    /// MATMUL of two operands and their zero points. It has one batch axis, which does not broadcast.
    fn multiply(&self, [(a, a_zero), (b, b_zero)]: [(Val<'e>, i32); 2]) -> Val<'e> {
        let result = &self.node.ty.shape;
        let (batch, columns) = (&result[..result.len() - 2], result[result.len() - 1]);
        let depth = a.shape()[a.rank() - 1];
        // Where `b` stays the same over the last batch axes, those are simply more rows of `a`.
        let kept = b.shape()[..batch.len()].iter().rposition(|&length| length > 1).map_or(0, |axis| axis + 1);
        let count: usize = batch[..kept].iter().product();
        let filled = |x: Val<'e>, axes: usize| x.broadcast_to(&[&batch[..axes], &x.shape()[axes..]].concat());
        let (a, b) = (filled(a, batch.len()), filled(b, kept));
        let rows = a.size() / count / depth;
        a.reshape(&[count, rows, depth]).matmul(b.reshape(&[count, depth, columns]), [a_zero, b_zero])
    }
}
