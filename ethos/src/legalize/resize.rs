//! Resizes, from slices and from convolutions.

use emit::{Val, rescale};
use itertools::Itertools;
use tosa::{DType, Op, ResizeMode, Tensor};

use super::{indexing, matmul};
use crate::analysis::resize::Axis;
use crate::limits::{AXIS, RESIZE_FACTORS};
use crate::rewrite::Match;

/// Of an image that TOSA resizes.
const LONGEST_SIDE: usize = 16383;

impl Axis {
    /// For each output, the two inputs around it, and its distance from the first in units.
    fn taps(self, inputs: usize, outputs: usize) -> impl Iterator<Item = ([usize; 2], i64)> {
        (0..outputs as i64).map(move |output| {
            let position = output * self.step + self.offset;
            let low = position.div_euclid(self.unit);
            ([low, low + 1].map(|at| at.clamp(0, inputs as i64 - 1) as usize), position.rem_euclid(self.unit))
        })
    }

    fn nearest(self, inputs: usize, outputs: usize) -> Vec<usize> {
        self.taps(inputs, outputs)
            .map(|(around, distance)| around[usize::from(2 * distance >= self.unit)])
            .collect()
    }

    /// What each output's weights add up to: the unit, unless that is more than a byte holds.
    fn total(self) -> i64 {
        self.unit.min(u8::MAX.into())
    }

    /// The last axis of `x` interpolated to `outputs` positions, times [`Self::total`].
    fn interpolate(self, x: Val<'_>, outputs: usize) -> Val<'_> {
        let inputs = x.shape()[x.rank() - 1];
        let zero_point = (i64::from(i8::MAX) - self.total()).min(0);
        let mut weights = vec![zero_point; outputs * inputs];
        for (row, ([low, high], distance)) in weights.chunks_mut(inputs).zip(self.taps(inputs, outputs)) {
            let share = (2 * distance * self.total() + self.unit) / (2 * self.unit);
            row[low] += self.total() - share;
            row[high] += share;
        }
        let weights = x.emitter().constant(Tensor::from_ints(DType::Int8, &[outputs, inputs], weights));
        matmul::by_convolution(x, weights, zero_point as i32)
    }
}

pub(super) fn rebuild<'e>(matched: &Match<'e>) -> Option<Val<'e>> {
    let values = |operand: usize| match matched.inputs[operand].producer()?.op {
        Op::ConstShape(values) => Some(values),
        _ => None,
    };
    let axes = Axis::pair([&values(1)?, &values(2)?, &values(3)?]);
    if matched.op == (Op::Resize { mode: ResizeMode::Nearest }) {
        nearest(matched, axes)
    } else {
        bilinear(matched, axes)
    }
}

fn nearest<'e>(matched: &Match<'e>, axes: [Axis; 2]) -> Option<Val<'e>> {
    let (x, shape) = (matched.inputs[0], matched.inputs[0].shape());
    let [rows, columns] = [1, 2].map(|axis| axes[axis - 1].nearest(shape[axis], matched.shape[axis]));
    let factor = matched.shape[1] / shape[1];
    let is_repeated = |indices: &[usize], length: usize| {
        length > 1 && indices.iter().copied().eq((0..length * factor).map(|output| output / factor))
    };
    let is_small = matched.shape[0] * matched.shape[1] <= LONGEST_SIDE && shape[3] <= AXIS;
    if is_small
        && RESIZE_FACTORS.contains(&factor)
        && is_repeated(&rows, shape[1])
        && is_repeated(&columns, shape[2])
    {
        let Axis { unit, step, offset, border } = Axis::repeating(factor);
        let [scale, offset, border] =
            [&[unit, step][..], &[offset], &[border]].map(|values| matched.emitter.shape(values.repeat(2)));
        let stacked = |shape: &[usize]| [1, shape[0] * shape[1], shape[2], shape[3]];
        let operands = [x.reshape(&stacked(&shape)), scale, offset, border];
        return Some(matched.with_operands(&operands, &stacked(&matched.shape)).reshape(&matched.shape));
    }
    // A slice of columns is the narrowest copy, so it goes where there are the fewest rows.
    let mut steps = [(1, rows), (2, columns)];
    steps.rotate_left(usize::from(matched.shape[1] > shape[1]));
    steps.iter().try_fold(x, |x, (axis, indices)| indexing::pick(x, *axis, indices))
}

/// One convolution for each axis, by its interpolation matrix, with int16 between them.
fn bilinear<'e>(matched: &Match<'e>, [down, across]: [Axis; 2]) -> Option<Val<'e>> {
    let x = matched.inputs[0];
    let (&batch, &height, &width, &channels) = matched.shape.iter().collect_tuple()?;
    let planes = batch * channels;
    // An int8 times a byte fits int16, so nothing is lost.
    let divisor = if x.dtype() == DType::Int8 { 1.0 } else { down.total() as f64 };
    let tall = down.interpolate(x.transpose(&[0, 3, 2, 1]), height);
    let tall = rescale(tall, 0, &[divisor.recip()], DType::Int16, 0).reshape(&[planes, x.shape()[2], height]);
    let factor = divisor * (down.unit * across.unit) as f64 / (down.total() * across.total()) as f64;
    let result = matched.finish_scaled(across.interpolate(tall.transpose(&[0, 2, 1]), width), factor)?;
    Some(result.reshape(&[batch, channels, height, width]).transpose(&[0, 2, 3, 1]))
}
