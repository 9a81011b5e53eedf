//! Following axes through permutes and reshapes.

use graph::{Op, Val, inverse, permuted};
use itertools::Itertools;

/// The axes whose length is not 1.
pub(crate) fn varying_axes(shape: &[usize]) -> Vec<usize> {
    shape.iter().positions(|&length| length != 1).collect()
}

/// For each axis of the result, the operand's axis that it is, if `op` keeps every axis whole. A reshape's
/// axes of length 1 come from nowhere.
pub(crate) fn axis_sources(op: &Op, operand_shape: &[usize]) -> Option<Vec<Option<usize>>> {
    match op {
        Op::Permute(order) => Some(order.iter().copied().map(Some).collect()),
        Op::Reshape(shape) => {
            let axes = varying_axes(operand_shape);
            let whole = permuted(operand_shape, &axes) == permuted(shape, &varying_axes(shape));
            let mut axes = axes.into_iter();
            whole.then(|| shape.iter().map(|&length| if length == 1 { None } else { axes.next() }).collect())
        }
        _ => None,
    }
}

/// A value that broadcasts to a larger one, and follows it through its movements.
pub(crate) trait Carried: Sized {
    /// The counterpart for the result of the permute or reshape `moved`, of what fits its operand.
    fn carried_down(self, moved: Self) -> Option<Self>;

    /// The counterpart for the operand of the permute or reshape `moved`, of what fits its result.
    fn carried_up(self, moved: Self) -> Option<Self>;
}

impl Carried for Val<'_> {
    fn carried_down(self, moved: Self) -> Option<Self> {
        match moved.op() {
            Op::Permute(order) => Some(self.permute(&order)),
            Op::Reshape(shape) => Some(regroup(self, &moved.operands()[0].shape(), &shape)),
            _ => None,
        }
    }

    fn carried_up(self, moved: Self) -> Option<Self> {
        match moved.op() {
            Op::Permute(order) => Some(self.permute(&inverse(&order))),
            Op::Reshape(shape) => Some(regroup(self, &shape, &moved.operands()[0].shape())),
            _ => None,
        }
    }
}

/// `x` broadcasts to `from`, and the result likewise to `to`. A reshape turns runs of axes into other runs,
/// and `x` grows to its full length only in those that it varies along.
fn regroup<'b>(x: Val<'b>, from: &[usize], to: &[usize]) -> Val<'b> {
    let (mut filled, mut shape) = (x.shape(), vec![1; to.len()]);
    let size = |lengths: &[usize]| lengths.iter().product::<usize>();
    let (mut old, mut new) = (0..0, 0..0);
    while old.end < from.len() {
        (old, new) = (old.end..old.end + 1, new.end..new.end);
        while size(&from[old.clone()]) != size(&to[new.clone()]) {
            let shorter = if size(&from[old.clone()]) < size(&to[new.clone()]) { &mut old } else { &mut new };
            shorter.end += 1;
        }
        if size(&filled[old.clone()]) > 1 {
            filled[old.clone()].copy_from_slice(&from[old.clone()]);
            shape[new.clone()].copy_from_slice(&to[new.clone()]);
        }
    }
    x.broadcast_to(&filled).reshape(&shape)
}
