//! Building TOSA graphs with handles that read like the formula.
//!
//! This crate is a part of tosaic, and its interface follows tosaic's needs.

mod branches;
mod fold;
mod linear;
mod movement;
mod pointwise;
mod rescale;

use std::cell::{Ref, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use graph::Origin;
pub use linear::accumulator;
pub use movement::{MAX_RANK, moving_blocks};
pub use pointwise::Operand;
pub use rescale::{LONGEST_SHIFT, Multiplier, rescale, rescale_with};
use tosa::{DType, Graph, Op, Operator, Tensor, TensorId};

/// A TOSA graph under construction.
#[derive(Default)]
pub struct Emitter {
    graph: RefCell<Graph>,
    name: RefCell<String>,
    origin: RefCell<Arc<Origin>>,
    /// For each tensor that was added before the origin was last set.
    origins: RefCell<Vec<Arc<Origin>>>,
    /// Zero points, shifts and other single numbers recur in almost every operator.
    numbers: RefCell<HashMap<(DType, usize, u64), TensorId>>,
}

/// A TOSA graph, and the layers that it was made from.
#[derive(Clone, Debug, Default)]
pub struct Emitted {
    pub graph: Graph,
    /// The layer that each tensor was made for, by the tensor's name.
    pub origins: HashMap<String, Arc<Origin>>,
}

impl Emitted {
    /// An origin without a name if the tensor has none.
    pub fn origin(&self, tensor: &str) -> Arc<Origin> {
        self.origins.get(tensor).cloned().unwrap_or_default()
    }
}

/// A tensor of the graph under construction.
#[derive(Clone, Copy)]
pub struct Val<'e> {
    emitter: &'e Emitter,
    id: TensorId,
}

impl Emitter {
    /// Sets the layer that the tensors are made for from now on, and names them after it.
    pub fn set_origin(&self, origin: &Arc<Origin>) {
        let last = self.origin.replace(origin.clone());
        self.origins.borrow_mut().resize(self.graph.borrow().tensor_count(), last);
        self.set_name(&origin.node);
    }

    /// Names the tensors that are added from now on.
    pub fn set_name(&self, name: &str) {
        name.clone_into(&mut self.name.borrow_mut());
    }

    pub fn val(&self, id: TensorId) -> Val<'_> {
        Val { emitter: self, id }
    }

    pub fn input(&self, name: &str, dtype: DType, shape: &[usize]) -> Val<'_> {
        self.val(self.graph.borrow_mut().add_input(name, dtype, shape))
    }

    /// Makes `value` the next output, under `name`. Vela wants each output to be an operator's own result.
    pub fn output<'e>(&'e self, name: &str, value: Val<'e>) -> Val<'e> {
        let computed = value.producer().is_some_and(|operator| !operator.op.is_constant());
        let taken = self.graph.borrow().outputs().contains(&value.id);
        let value = if computed && !taken { value } else { value.unary(Op::Identity) };
        let mut graph = self.graph.borrow_mut();
        graph.rename(value.id, name);
        graph.add_output(value.id);
        value
    }

    pub fn add<'e>(&'e self, op: Op, inputs: &[Val<'e>], dtype: DType, shape: &[usize]) -> Val<'e> {
        let ids: Vec<_> = inputs.iter().map(|input| input.id).collect();
        let folded = fold::fold(&self.graph.borrow(), &op, &ids, dtype, shape);
        folded.map_or_else(|| self.add_unfolded(op, inputs, dtype, shape), |value| self.constant(value))
    }

    /// As [`Self::add`], but the operator stays even if all of its operands are constants.
    pub fn add_unfolded<'e>(&'e self, op: Op, inputs: &[Val<'e>], dtype: DType, shape: &[usize]) -> Val<'e> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.id).collect();
        self.val(self.graph.borrow_mut().add(&self.name.borrow(), op, &inputs, dtype, shape))
    }

    /// An operator with regions, or with several results of these types and shapes.
    pub fn add_several<'e>(
        &'e self,
        op: Op,
        inputs: &[Val<'e>],
        regions: Vec<Graph>,
        results: &[(DType, Vec<usize>)],
    ) -> Vec<Val<'e>> {
        let (name, inputs) = (self.name.borrow(), inputs.iter().map(|input| input.id).collect::<Vec<_>>());
        let results: Vec<_> =
            results.iter().map(|(dtype, shape)| (name.as_str(), *dtype, &shape[..])).collect();
        let regions = regions.into_iter().map(Arc::new).collect();
        let outputs = self.graph.borrow_mut().add_several(op, &inputs, regions, &results);
        outputs.into_iter().map(|id| self.val(id)).collect()
    }

    /// Declares a variable, and gives what it holds when a run begins.
    pub fn variable(&self, name: &str, initial: Tensor) -> Val<'_> {
        let mut graph = self.graph.borrow_mut();
        let variable = graph.add_variable(name, initial.dtype(), initial.clone().shape(), Some(initial));
        self.val(graph.add_read(name, variable))
    }

    /// Writes `value` to the variable that [`Self::variable`] gave `read` for.
    pub fn write(&self, read: Val<'_>, value: Val<'_>) {
        let variable = read.producer().expect("a variable is read by an operator").inputs[0];
        self.graph.borrow_mut().add_write(variable, value.id);
    }

    pub fn infer_shape(&self, op: &Op, inputs: &[Val<'_>]) -> Vec<usize> {
        let inputs: Vec<_> = inputs.iter().map(|input| input.id).collect();
        self.graph.borrow().infer_shape(op, &inputs).expect("the operands suit the operator")
    }

    pub fn constant(&self, value: Tensor) -> Val<'_> {
        self.val(self.graph.borrow_mut().add_constant(&self.name.borrow(), value))
    }

    /// A constant of one element and the given rank. A zero point has rank 1.
    pub fn number(&self, dtype: DType, rank: usize, value: f64) -> Val<'_> {
        let mut numbers = self.numbers.borrow_mut();
        let make = || self.constant(Tensor::filled(dtype, &vec![1; rank], value)).id;
        self.val(*numbers.entry((dtype, rank, value.to_bits())).or_insert_with(make))
    }

    /// A CONST_SHAPE.
    pub fn shape(&self, values: impl IntoIterator<Item = i64>) -> Val<'_> {
        self.val(self.graph.borrow_mut().add_shape(&self.name.borrow(), values))
    }

    fn sizes(&self, sizes: &[usize]) -> Val<'_> {
        self.shape(sizes.iter().map(|&size| size as i64))
    }

    /// The graph, without what no output needs.
    pub fn finish(self) -> Emitted {
        let graph = self.graph.into_inner();
        let origins =
            self.origins.into_inner().into_iter().chain(std::iter::repeat(self.origin.into_inner()));
        let origins = graph.tensors().map(|(_, tensor)| tensor.name.clone()).zip(origins).collect();
        Emitted { graph: graph.pruned(), origins }
    }
}

impl<'e> Val<'e> {
    pub fn rename(self, name: &str) {
        self.emitter.graph.borrow_mut().rename(self.id, name);
    }

    pub fn emitter(self) -> &'e Emitter {
        self.emitter
    }

    fn graph(self) -> Ref<'e, Graph> {
        self.emitter.graph.borrow()
    }

    /// What `look` finds out about this tensor in the graph so far.
    pub fn inspect<T>(self, look: impl FnOnce(&Graph, TensorId) -> T) -> T {
        look(&self.graph(), self.id)
    }

    pub fn name(self) -> String {
        self.graph()[self.id].name.clone()
    }

    pub fn dtype(self) -> DType {
        self.graph()[self.id].dtype
    }

    pub fn shape(self) -> Vec<usize> {
        self.graph()[self.id].shape.clone()
    }

    pub fn rank(self) -> usize {
        self.graph()[self.id].shape.len()
    }

    pub fn size(self) -> usize {
        self.graph()[self.id].count()
    }

    pub fn producer(self) -> Option<Operator> {
        self.graph().producer(self.id).cloned()
    }

    pub fn as_constant(self) -> Option<Tensor> {
        self.graph().constant(self.id).cloned()
    }

    /// A constant of one element, with this tensor's type and rank.
    pub fn like(self, value: f64) -> Self {
        self.emitter.number(self.dtype(), self.rank(), value)
    }

    /// A zero point of this tensor's type.
    pub fn zero_point(self, value: i32) -> Self {
        self.emitter.number(self.dtype(), 1, value.into())
    }
}
