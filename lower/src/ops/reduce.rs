//! Reductions, running reductions and argmax.

use emit::Val;
use graph::{Reduction, Window};
use tosa::{DType, Feature, NanMode, Op};

use super::Lowering;
use super::operation::Operation;
use super::pool::average;
use crate::fixed::{Codes, Wide};
use crate::reductions::{fold_axes, running};
use crate::value::Storage;

impl<'e> Operation<'_, 'e> {
    pub(super) fn reduce(&self, reduction: Reduction, axes: &[usize]) -> Lowering<Val<'e>> {
        let shape = self.operands[0].shape();
        let count = axes.iter().map(|&axis| shape[axis] as f64).product();
        Ok(match reduction {
            Reduction::Max | Reduction::Min => self.in_own_storage(|x| fold_axes(x, reduction, axes)),
            Reduction::Product => self.product(|x| fold_axes(x, reduction, axes))?,
            Reduction::Sum => self.sum(axes, count, 1.0),
            Reduction::Mean => self.sum(axes, count, count),
        })
    }

    pub(super) fn scan(&self, reduction: Reduction, axis: usize) -> Lowering<Val<'e>> {
        let count = self.node.ty.shape[axis] as f64;
        Ok(match reduction {
            Reduction::Max | Reduction::Min => self.in_own_storage(|x| running(x, reduction, axis)),
            Reduction::Product => self.product(|x| running(x, reduction, axis))?,
            Reduction::Sum | Reduction::Mean => {
                let [x] = self.summands([0], count);
                self.total(x.with(running(x.val, Reduction::Sum, axis), count))
            }
        })
    }

    /// Picks elements of the operand as it is stored, and converts only those.
    pub(super) fn in_own_storage(&self, pick: impl FnOnce(Val<'e>) -> Val<'e>) -> Val<'e> {
        let storage = self.operands[0].storage().unwrap_or(self.storage);
        self.context.computed(pick(self.operands[0].stored_as(storage)), storage).stored_as(self.storage)
    }

    fn product(&self, multiply: impl FnOnce(Val<'e>) -> Val<'e>) -> Lowering<Val<'e>> {
        match self.storage {
            Storage::Int32 => Ok(self.wrapped(multiply(self.operand(0)), f64::INFINITY)),
            _ if self.fixed_point().is_some() => {
                Err(self.refusal("has no fixed-point form as a product").into())
            }
            _ => Ok(self.rounded(multiply(self.float32(0)))),
        }
    }

    fn sum(&self, axes: &[usize], count: f64, divisor: f64) -> Val<'e> {
        if let (Some(result), Some(windows)) =
            (self.fixed_point(), self.spatial_windows(axes).filter(|_| divisor == count))
        {
            let x = self.codes(0, result);
            let [batch, _, _] = x.val.around_shape(axes[0]);
            let [_, _, channels] = x.val.around_shape(axes[axes.len() - 1]);
            let image = x.val.reshape(&[batch, windows[0].kernel, windows[1].kernel, channels]);
            return average(Codes { val: image, ..x }, &windows, result, self.takes_shortcuts).val;
        }
        let [x] = self.summands([0], count);
        let sum = x.with(fold_axes(x.val, Reduction::Sum, axes), count);
        self.total(sum.scaled(divisor.recip()))
    }

    /// One or two neighbouring axes before the channels, as windows. An NPU averages those
    /// without first widening the whole tensor to int32.
    fn spatial_windows(&self, axes: &[usize]) -> Option<[Window; 2]> {
        let shape = self.operands[0].shape();
        let kernel = match *axes {
            [axis] => [1, shape[axis]],
            [first, second] if second == first + 1 => [shape[first], shape[second]],
            _ => return None,
        };
        let has_channels = shape[axes[axes.len() - 1] + 1..].iter().any(|&length| length > 1);
        let suits = self.takes_shortcuts && has_channels && kernel.iter().all(|&k| k <= 256);
        suits.then(|| kernel.map(|kernel| Window { kernel, ..Window::POINT }))
    }

    /// Operands in one type that `count` of them can be added in: float32, or int32 at a common scale.
    pub(super) fn summands<const N: usize>(&self, indices: [usize; N], count: f64) -> [Wide<'e>; N] {
        let plain = |val| Wide { val, scale: 1.0, bound: f64::INFINITY };
        match (self.fixed_point(), self.storage) {
            (Some(result), _) => Wide::summands(indices.map(|index| self.codes(index, result)), count),
            (None, Storage::Int32) => indices.map(|index| plain(self.operand(index))),
            (None, _) => indices.map(|index| plain(self.float32(index))),
        }
    }

    /// A sum of [`Self::summands`], stored as the result.
    pub(super) fn total(&self, sum: Wide<'e>) -> Val<'e> {
        match self.fixed_point() {
            Some(result) => sum.narrow(result).val,
            None if self.node.ty.dtype.is_integer() => self.wrapped(sum.val, sum.bound),
            None if sum.scale == 1.0 => self.rounded(sum.val),
            None => self.rounded(sum.val * sum.scale),
        }
    }

    pub(super) fn argmax(&self, axis: usize) -> Val<'e> {
        let x = self.operands[0].stored_as(self.operands[0].storage().unwrap_or(self.context.integers()));
        // The first place of a flag comes as that of its number, for which int8 is enough.
        let cast = x.before_reshape().producer().filter(|it| it.op == Op::Cast && x.dtype() == DType::Int32);
        let flags =
            cast.map(|it| self.context.emitter.val(it.inputs[0])).filter(|it| it.dtype() == DType::Bool);
        let x = flags.map_or(x, |flags| flags.cast(DType::Int8).reshape(&x.shape()));
        x.along(axis, 0, |x, axis| {
            let is_native = x.dtype() != DType::Int32
                && (x.dtype() != DType::Int16 || self.context.target.has(Feature::Int16));
            let x = if is_native {
                x
            } else {
                let x = x.cast(DType::Int32);
                x.equal(fold_axes(x, Reduction::Max, &[axis])).cast(DType::Int8)
            };
            let mut shape = x.shape();
            shape.remove(axis);
            let index = self.context.emitter.add(
                Op::ArgMax { axis, nan_mode: NanMode::Propagate },
                &[x],
                DType::Int32,
                &shape,
            );
            shape.insert(axis, 1);
            index.cast(self.storage.dtype()).reshape(&shape)
        })
    }
}
