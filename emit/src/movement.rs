//! Operators on handles that move elements. Each adds nothing where it would move nothing.
//!
//! A reshape of a reshape reads the first one's operand. So a tensor may have any rank on the way, as long as
//! each of its readers reshapes it: nothing then needs it, and it is dropped.

use itertools::Itertools;
use tosa::{DType, Level, Op, Tensor};

use super::Val;

pub const MAX_RANK: usize = Level::EIGHT_K.max_rank;
const MAX_PARTS: usize = Level::EIGHT_K.max_tensor_list;

impl<'e> Val<'e> {
    /// The tensor that this one is a reshape of, or else this one.
    pub fn before_reshape(self) -> Self {
        let reshape = self.producer().filter(|operator| operator.op == Op::Reshape);
        reshape.map_or(self, |operator| self.emitter.val(operator.inputs[0]))
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        let source = self.before_reshape();
        if self.shape() == shape {
            self
        } else if source.shape() == shape {
            source
        } else if let Some(constant) = source.as_constant() {
            self.emitter.constant(constant.reshape(shape))
        } else {
            self.emitter.add(Op::Reshape, &[source, self.emitter.sizes(shape)], self.dtype(), shape)
        }
    }

    /// Applies `work` along `axis`, which it gets with the tensor: in a view of rank 3, where the rank leaves
    /// fewer than `spare` axes of room.
    pub fn along(self, axis: usize, spare: usize, work: impl FnOnce(Self, usize) -> Self) -> Self {
        let mut shape = self.shape();
        if shape.len() + spare <= MAX_RANK {
            return work(self, axis);
        }
        let result = work(self.around(axis), 1);
        shape[axis] = result.shape()[1];
        result.reshape(&shape)
    }

    /// Reshaped to three axes: all before `axis`, that one, and all after it.
    pub fn around(self, axis: usize) -> Self {
        self.reshape(&self.around_shape(axis))
    }

    /// Axis `i` of the result is axis `order[i]` of this tensor.
    pub fn transpose(self, order: &[usize]) -> Self {
        let shape = self.shape();
        let result: Vec<_> = order.iter().map(|&axis| shape[axis]).collect();
        let (blocks, block_order) = moving_blocks(&shape, order);
        if block_order.is_sorted() {
            self.reshape(&result)
        } else if shape.len() <= 4 {
            self.emitter.add(Op::Transpose { perms: order.to_vec() }, &[self], self.dtype(), &result)
        } else if blocks.len() <= MAX_RANK {
            let moved: Vec<_> = block_order.iter().map(|&block| blocks[block]).collect();
            let op = Op::Transpose { perms: block_order };
            self.emitter.add(op, &[self.reshape(&blocks)], self.dtype(), &moved).reshape(&result)
        } else {
            // Bringing the first misplaced block to its place moves four blocks at most.
            let place = block_order.iter().enumerate().take_while(|&(place, &block)| place == block).count();
            let block = block_order[place];
            let mut first: Vec<_> = (0..blocks.len()).filter(|&other| other != block).collect();
            first.insert(place, block);
            let rest: Vec<_> =
                block_order.iter().filter_map(|block| first.iter().position(|at| at == block)).collect();
            self.reshape(&blocks).transpose(&first).transpose(&rest).reshape(&result)
        }
    }

    /// A box of `size` from `start`.
    pub fn crop(self, start: &[usize], size: &[usize]) -> Self {
        if self.shape() == size {
            return self;
        }
        // No SLICE takes int48, which a bias may be.
        if let (DType::Int48, Some(bias), &[start], &[count]) =
            (self.dtype(), self.as_constant(), start, size)
        {
            return self.emitter.constant(Tensor::from_ints(
                DType::Int48,
                size,
                bias.to_ints().drain(start..start + count),
            ));
        }
        if self.rank() > MAX_RANK {
            return (0..self.rank()).fold(self, |x, axis| x.slice(axis, start[axis], size[axis]));
        }
        let operands = [self, self.emitter.sizes(start), self.emitter.sizes(size)];
        self.emitter.add(Op::Slice, &operands, self.dtype(), size)
    }

    pub fn slice(self, axis: usize, start: usize, length: usize) -> Self {
        self.along(axis, 0, |x, axis| {
            let (mut starts, mut size) = (vec![0; x.rank()], x.shape());
            (starts[axis], size[axis]) = (start, length);
            x.crop(&starts, &size)
        })
    }

    /// `length` positions, `step` apart. SLICE has no step, so this takes one column of rows of `step`.
    pub fn stride(self, axis: usize, start: usize, length: usize, step: usize) -> Self {
        if step == 1 || length == 1 {
            return self.slice(axis, start, length);
        }
        let mut shape = self.shape();
        let padded = self.pad_axis(axis, [0, (length * step).saturating_sub(shape[axis])], 0.0);
        let first_row = start.min(padded.shape()[axis] - length * step);
        let [outer, _, inner] = self.around_shape(axis);
        let rows = padded.slice(axis, first_row, length * step).reshape(&[outer, length, step, inner]);
        shape[axis] = length;
        rows.slice(2, start - first_row, 1).reshape(&shape)
    }

    /// The shape of [`Self::around`].
    pub fn around_shape(self, axis: usize) -> [usize; 3] {
        let shape = self.shape();
        [shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()]
    }

    pub fn pad(self, amounts: &[[usize; 2]], value: f64) -> Self {
        if amounts.iter().all(|&amount| amount == [0, 0]) {
            return self;
        }
        if self.rank() > MAX_RANK {
            return amounts
                .iter()
                .enumerate()
                .fold(self, |x, (axis, &amount)| x.pad_axis(axis, amount, value));
        }
        let shape = self
            .shape()
            .iter()
            .zip(amounts)
            .map(|(length, [before, after])| before + length + after)
            .collect_vec();
        let operands =
            [self, self.emitter.sizes(amounts.as_flattened()), self.emitter.number(self.dtype(), 1, value)];
        self.emitter.add(Op::Pad, &operands, self.dtype(), &shape)
    }

    pub fn pad_axis(self, axis: usize, amount: [usize; 2], value: f64) -> Self {
        self.along(axis, 0, |x, axis| {
            let mut amounts = vec![[0, 0]; x.rank()];
            amounts[axis] = amount;
            x.pad(&amounts, value)
        })
    }

    pub fn tile(self, copies: &[usize]) -> Self {
        if copies.iter().all(|&copies| copies == 1) {
            return self;
        }
        if self.rank() > MAX_RANK {
            let tile_axis = |x: Self, (axis, &copies)| x.along(axis, 0, |x, _| x.tile(&[1, copies, 1]));
            return copies.iter().enumerate().fold(self, tile_axis);
        }
        let shape = self.shape().iter().zip(copies).map(|(length, copies)| length * copies).collect_vec();
        self.emitter.add(Op::Tile, &[self, self.emitter.sizes(copies)], self.dtype(), &shape)
    }

    /// Repeated along its axes of length 1 to fill `shape`.
    pub fn broadcast_to(self, shape: &[usize]) -> Self {
        self.tile(&shape.iter().zip(self.shape()).map(|(to, from)| to / from).collect_vec())
    }

    pub fn reverse(self, axis: usize) -> Self {
        self.along(axis, 0, |x, axis| x.unary(Op::Reverse { axis }))
    }

    /// Joins at least one tensor along `axis`.
    pub fn concat(parts: &[Self], axis: usize) -> Self {
        let first = parts[0];
        let mut shape = first.shape();
        shape[axis] = parts.iter().map(|part| part.shape()[axis]).sum();
        if parts.len() == 1 {
            first
        } else if parts.len() > MAX_PARTS {
            Self::concat(&parts.chunks(MAX_PARTS).map(|parts| Self::concat(parts, axis)).collect_vec(), axis)
        } else if shape.len() > MAX_RANK {
            Self::concat(&parts.iter().map(|part| part.around(axis)).collect_vec(), 1).reshape(&shape)
        } else {
            first.emitter.add(Op::Concat { axis }, parts, first.dtype(), &shape)
        }
    }
}

/// A transpose at its least rank: the lengths of the runs of axes that move together, and their new order.
pub fn moving_blocks(shape: &[usize], order: &[usize]) -> (Vec<usize>, Vec<usize>) {
    let order = order.iter().copied().filter(|&axis| shape[axis] > 1).collect_vec();
    let runs =
        order.chunk_by(|&a, &b| a < b && shape[a + 1..b].iter().all(|&length| length == 1)).collect_vec();
    let sorted = runs.iter().sorted().collect_vec();
    let blocks = sorted.iter().map(|run| run.iter().map(|&axis| shape[axis]).product()).collect();
    (blocks, runs.iter().filter_map(|run| sorted.iter().position(|&other| other == run)).collect())
}

#[test]
fn a_part_of_an_int48_bias_is_a_constant() {
    let emitter = super::Emitter::default();
    let bias = emitter.constant(Tensor::from_ints(DType::Int48, &[3], [1, 1 << 40, 3]));
    assert_eq!(bias.slice(0, 1, 2).as_constant().unwrap().to_ints(), [1 << 40, 3]);
}
