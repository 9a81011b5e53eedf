//! Building TOSA graphs with handles that read like the formula.

mod fold;
mod linear;
mod movement;
mod pointwise;

use std::cell::{Ref, RefCell};
use std::collections::HashMap;

use tosa::{DType, Graph, Op, Operator, Tensor, TensorId};

pub(crate) use linear::accumulator;
pub(crate) use movement::{MAX_RANK, moving_blocks};
pub(crate) use pointwise::Operand;

/// A TOSA graph under construction.
#[derive(Default)]
pub(crate) struct Emitter {
    graph: RefCell<Graph>,
    name: RefCell<String>,
    /// Zero points, shifts and other single numbers recur in almost every operator.
    numbers: RefCell<HashMap<(DType, usize, u64), TensorId>>,
}

/// A tensor of the graph under construction.
#[derive(Clone, Copy)]
pub(crate) struct Val<'e> {
    emitter: &'e Emitter,
    id: TensorId,
}

impl Emitter {
    /// Names the tensors that are added from now on. The name leads back to the user's layer.
    pub(crate) fn set_name(&self, name: &str) {
        name.clone_into(&mut self.name.borrow_mut());
    }

    pub(crate) fn val(&self, id: TensorId) -> Val<'_> {
        Val { emitter: self, id }
    }

    pub(crate) fn input(&self, name: &str, dtype: DType, shape: &[usize]) -> Val<'_> {
        self.val(self.graph.borrow_mut().add_input(name, dtype, shape))
    }

    /// Makes `value` the next output, under `name`. Vela wants each output to be an operator's own result.
    pub(crate) fn output<'e>(&'e self, name: &str, value: Val<'e>) -> Val<'e> {
        let computed = value.producer().is_some_and(|operator| !operator.op.is_constant());
        let taken = self.graph.borrow().outputs().contains(&value.id);
        let value = if computed && !taken { value } else { value.unary(Op::Identity) };
        let mut graph = self.graph.borrow_mut();
        graph.rename(value.id, name);
        graph.add_output(value.id);
        value
    }

    pub(crate) fn add<'e>(&'e self, op: Op, inputs: &[Val<'e>], dtype: DType, shape: &[usize]) -> Val<'e> {
        let ids: Vec<_> = inputs.iter().map(|input| input.id).collect();
        let folded = fold::fold(&self.graph.borrow(), &op, &ids, dtype, shape);
        folded.map_or_else(|| self.add_unfolded(op, inputs, dtype, shape), |value| self.constant(value))
    }

    /// As [`Self::add`], but the operator stays even if all of its operands are constants.
    pub(crate) fn add_unfolded<'e>(
        &'e self,
        op: Op,
        inputs: &[Val<'e>],
        dtype: DType,
        shape: &[usize],
    ) -> Val<'e> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.id).collect();
        self.val(self.graph.borrow_mut().add(&self.name.borrow(), op, &inputs, dtype, shape))
    }

    #[cfg(test)]
    pub(crate) fn infer_shape(&self, op: &Op, inputs: &[Val<'_>]) -> Vec<usize> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.id).collect();
        self.graph.borrow().infer_shape(op, &inputs).expect("the operands suit the operator")
    }

    pub(crate) fn constant(&self, value: Tensor) -> Val<'_> {
        self.val(self.graph.borrow_mut().add_constant(&self.name.borrow(), value))
    }

    /// A constant of one element and the given rank. A zero point has rank 1.
    pub(crate) fn number(&self, dtype: DType, rank: usize, value: f64) -> Val<'_> {
        let mut numbers = self.numbers.borrow_mut();
        let make = || self.constant(Tensor::filled(dtype, &vec![1; rank], value)).id;
        self.val(*numbers.entry((dtype, rank, value.to_bits())).or_insert_with(make))
    }

    /// A CONST_SHAPE.
    pub(crate) fn shape(&self, values: impl IntoIterator<Item = i64>) -> Val<'_> {
        self.val(self.graph.borrow_mut().add_shape(&self.name.borrow(), values))
    }

    fn sizes(&self, sizes: &[usize]) -> Val<'_> {
        self.shape(sizes.iter().map(|&size| size as i64))
    }

    /// The graph, with whatever no output needs still in it.
    pub(crate) fn finish(self) -> Graph {
        self.graph.into_inner()
    }
}

impl<'e> Val<'e> {
    pub(crate) fn rename(self, name: &str) {
        self.emitter.graph.borrow_mut().rename(self.id, name);
    }

    pub(crate) fn emitter(self) -> &'e Emitter {
        self.emitter
    }

    fn graph(self) -> Ref<'e, Graph> {
        self.emitter.graph.borrow()
    }

    /// What `look` finds out about this tensor in the graph so far.
    pub(crate) fn inspect<T>(self, look: impl FnOnce(&Graph, TensorId) -> T) -> T {
        look(&self.graph(), self.id)
    }

    pub(crate) fn name(self) -> String {
        self.graph()[self.id].name.clone()
    }

    pub(crate) fn dtype(self) -> DType {
        self.graph()[self.id].dtype
    }

    pub(crate) fn shape(self) -> Vec<usize> {
        self.graph()[self.id].shape.clone()
    }

    pub(crate) fn rank(self) -> usize {
        self.graph()[self.id].shape.len()
    }

    pub(crate) fn size(self) -> usize {
        self.graph()[self.id].count()
    }

    pub(crate) fn producer(self) -> Option<Operator> {
        self.graph().producer(self.id).cloned()
    }

    pub(crate) fn as_constant(self) -> Option<Tensor> {
        self.graph().constant(self.id).cloned()
    }

    /// A constant of one element, with this tensor's type and rank.
    pub(crate) fn like(self, value: f64) -> Self {
        self.emitter.number(self.dtype(), self.rank(), value)
    }

    /// A zero point of this tensor's type.
    pub(crate) fn zero_point(self, value: i32) -> Self {
        self.emitter.number(self.dtype(), 1, value.into())
    }
}
