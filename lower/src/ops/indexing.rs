//! Reading and writing at indices.

use emit::Val;
use graph::{inverse, permuted};
use itertools::Itertools;
use tosa::{DType, NanMode, Op, Tensor};

use super::operation::Operation;

/// Constant indices in at most this many runs become slices, which every NPU has.
const MOST_RUNS: usize = 16;

impl<'e> Operation<'_, 'e> {
    fn indices(&self) -> Val<'e> {
        self.operands[1].stored_as(self.context.integers())
    }

    pub(super) fn gather(&self, axis: usize) -> Val<'e> {
        gather(self.operand(0), axis, self.indices())
    }

    /// TOSA's SCATTER is unpredictable if an index repeats, so each place looks for its updates instead.
    pub(super) fn scatter(&self, axis: usize, accumulate: bool) -> Val<'e> {
        let indices = self.indices();
        let rows = Rows::new(&self.node.ty.shape, axis, &indices.shape());
        let [batch, count, _] = rows.fold_shape(&indices.shape());
        let length = self.node.ty.shape[axis];
        // As in a key-value cache. With no transpose around it, Vela can update the tensor in place.
        if count == 1 && !accumulate {
            let line = (0..indices.rank()).map(|at| if at == axis { length } else { 1 }).collect_vec();
            return iota(indices, &line, 0).equal(indices).select(self.operand(2), self.operand(0));
        }
        let places = iota(indices, &[1, length, 1], 0);
        let hits = places.equal(rows.fold(indices).reshape(&[batch, 1, count]));
        if accumulate {
            let [x, updates] = self.summands([0, 2], count as f64 + 1.0);
            let folded = rows.fold(updates.val);
            let spread = folded.reshape(&[batch, 1, count, folded.shape()[2]]);
            let added = hits.reshape(&[batch, length, count, 1]).select(spread, 0.0);
            let added =
                added.reduce(Op::ReduceSum { axis: 2 }, 2).reshape(&rows.fold_shape(&self.node.ty.shape));
            return self.total(x.with(x.val + rows.unfold(added), count as f64 + 1.0));
        }
        let (x, updates) = (rows.fold(self.operand(0)), rows.fold(self.operand(2)));
        // The updates follow the old values, so the largest candidate is the last update that hits.
        let candidates = hits.select(iota(indices, &[1, 1, count], length), places);
        let sources = candidates.reduce(Op::ReduceMax { axis: 2, nan_mode: NanMode::Propagate }, 2);
        rows.unfold(gather(Val::concat(&[x, updates], 1), 1, sources))
    }
}

/// `first` and the numbers after it, in the type of `like`.
fn iota<'e>(like: Val<'e>, shape: &[usize], first: usize) -> Val<'e> {
    let numbers = (first..).take(shape.iter().product()).map(|number| number as f64);
    like.emitter().constant(Tensor::from_floats(like.dtype(), shape, numbers))
}

/// The core operator of that name. The indices are int32, or whole floats.
pub(super) fn gather<'e>(x: Val<'e>, axis: usize, indices: Val<'e>) -> Val<'e> {
    if let Some(runs) = runs(indices, axis, x.shape()[axis]) {
        return Val::concat(
            &runs.iter().map(|&(start, length)| x.slice(axis, start, length)).collect_vec(),
            axis,
        );
    }
    if x.dtype() == DType::Bool {
        let dtype = if indices.dtype().is_float() { DType::Fp32 } else { DType::Int8 };
        let picked = gather(x.select(x.emitter().number(dtype, x.rank(), 1.0), 0.0), axis, indices);
        return if dtype.is_float() { picked.greater(0.0) } else { picked.cast(DType::Bool) };
    }
    let rows = Rows::new(&x.shape(), axis, &indices.shape());
    let [batch, count, _] = rows.fold_shape(&indices.shape());
    let operands = [rows.fold(x), rows.fold(indices).reshape(&[batch, count]).cast(DType::Int32)];
    rows.unfold(x.emitter().add(Op::Gather, &operands, x.dtype(), &[batch, count, operands[0].shape()[2]]))
}

/// Constant indices along `axis` alone, as a few runs of a start and a length.
fn runs(indices: Val<'_>, axis: usize, length: usize) -> Option<Vec<(usize, usize)>> {
    let positions = indices.as_constant()?.to_ints();
    let runs = positions.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0] as usize, run.len())).collect_vec();
    let inside = positions.iter().all(|position| (0..length as i64).contains(position));
    (inside && indices.size() == indices.shape()[axis] && runs.len() <= MOST_RUNS).then_some(runs)
}

/// The view that TOSA indexes in: `[axes on which the indices vary, the indexed axis, all other axes]`.
struct Rows {
    shape: Vec<usize>,
    order: Vec<usize>,
    /// The place of the indexed axis in `order`.
    middle: usize,
}

impl Rows {
    fn new(shape: &[usize], axis: usize, indices: &[usize]) -> Self {
        let (varying, rest): (Vec<_>, Vec<_>) =
            (0..shape.len()).filter(|&other| other != axis).partition(|&other| indices[other] > 1);
        Self { shape: shape.to_vec(), middle: varying.len(), order: [varying, vec![axis], rest].concat() }
    }

    fn fold_shape(&self, shape: &[usize]) -> [usize; 3] {
        let size = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).product();
        [
            size(&self.order[..self.middle]),
            shape[self.order[self.middle]],
            size(&self.order[self.middle + 1..]),
        ]
    }

    fn fold<'e>(&self, x: Val<'e>) -> Val<'e> {
        x.transpose(&self.order).reshape(&self.fold_shape(&x.shape()))
    }

    fn unfold<'e>(&self, x: Val<'e>) -> Val<'e> {
        let mut shape = permuted(&self.shape, &self.order);
        shape[self.middle] = x.shape()[1];
        x.reshape(&shape).transpose(&inverse(&self.order))
    }
}
