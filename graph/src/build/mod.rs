//! Building graphs with handles that read like the formula.

mod arithmetic;
mod movement;
mod padded;

use std::cell::{Ref, RefCell};
use std::sync::Arc;

pub use arithmetic::Operand;

use crate::{
    CpuChoice, DType, Graph, Node, Op, Origin, Port, Revision, Tensor, Type, TypeError, ValueId, ValueMap,
};

/// A graph under construction.
///
/// Handles cannot return errors from `a + b`, so the builder keeps the first broken rule until it is taken,
/// and hands out a stand-in for the value that it could not make.
#[derive(Default)]
pub struct Builder {
    graph: RefCell<Graph>,
    origin: RefCell<Arc<Origin>>,
    error: RefCell<Option<TypeError>>,
    cpu: CpuChoice,
    /// The outputs that count rows, each after the value that it was made from. They come last.
    counts: RefCell<Vec<(ValueId, Port)>>,
}

/// A value of the graph under construction.
#[derive(Clone, Copy)]
pub struct Val<'b> {
    builder: &'b Builder,
    id: ValueId,
}

impl PartialEq for Val<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Builder {
    pub fn new(revision: Revision) -> Self {
        Self { graph: Graph::new(revision).into(), ..Self::default() }
    }

    #[must_use]
    pub fn with_cpu(self, cpu: CpuChoice) -> Self {
        Self { cpu, ..self }
    }

    /// Whether the layer that is being built may run on the CPU, and so may use a [`Routine`](crate::Routine).
    pub fn is_for_cpu(&self) -> bool {
        self.cpu.auto || self.cpu.names(&self.origin())
    }

    pub fn revision(&self) -> Revision {
        self.graph().revision
    }

    /// Sets the origin of the nodes that are added from now on.
    pub fn set_origin(&self, origin: &Arc<Origin>) {
        self.origin.replace(origin.clone());
    }

    pub fn origin(&self) -> Arc<Origin> {
        self.origin.borrow().clone()
    }

    pub fn add<'b>(&'b self, op: Op, operands: &[Val<'b>]) -> Val<'b> {
        let ids: Vec<_> = operands.iter().map(|operand| operand.id).collect();
        let added = self.graph.borrow_mut().add(op, &ids, self.origin());
        added.map(|id| self.val(id)).unwrap_or_else(|error| {
            self.error.borrow_mut().get_or_insert(error);
            operands.first().copied().unwrap_or_else(|| self.scalar(DType::F32, 0.0))
        })
    }

    /// Adds an input node and its port.
    pub fn input(&self, name: &str, ty: Type) -> Val<'_> {
        let input = self.add(Op::Input(ty), &[]);
        self.graph.borrow_mut().inputs.push(Port { name: name.to_owned(), value: input.id });
        input
    }

    pub fn output(&self, name: &str, value: Val<'_>) {
        self.graph.borrow_mut().outputs.push(Port { name: name.to_owned(), value: value.id });
    }

    pub fn constant(&self, tensor: Tensor) -> Val<'_> {
        self.add(Op::Constant(tensor), &[])
    }

    /// A constant of rank 0.
    pub fn scalar(&self, dtype: DType, value: f64) -> Val<'_> {
        self.constant(Tensor::full(dtype, &[], value))
    }

    /// Notes that `value` takes the place of `old`, a node of the graph that is being rewritten.
    pub fn replaces(&self, value: ValueId, old: &Node) {
        if let Some(key) = &old.key {
            self.graph.borrow_mut().inherit_key(value, key);
        }
    }

    pub fn val(&self, id: ValueId) -> Val<'_> {
        Val { builder: self, id }
    }

    /// The graph so far. No node can be added while it is borrowed.
    pub fn graph(&self) -> Ref<'_, Graph> {
        self.graph.borrow()
    }

    /// The first rule that was broken since the last call.
    pub fn take_error(&self) -> Option<TypeError> {
        self.error.take()
    }

    pub fn finish(self) -> Result<Graph, TypeError> {
        let mut graph = self.graph.into_inner();
        graph.lengths.iter_mut().for_each(|length| length.count += graph.outputs.len());
        graph.outputs.extend(self.counts.into_inner().into_iter().map(|(_, port)| port));
        self.error.into_inner().map_or(Ok(graph), Err)
    }
}

impl<'b> Val<'b> {
    pub fn id(self) -> ValueId {
        self.id
    }

    pub fn builder(self) -> &'b Builder {
        self.builder
    }

    /// This value, unless the graph is to be the first release's. A later rule begins with `node.value.if_current()?`.
    pub fn if_current(self) -> Option<Self> {
        self.builder.revision().is_current().then_some(self)
    }

    fn node(self) -> Ref<'b, Node> {
        Ref::map(self.builder.graph(), |graph| &graph[self.id])
    }

    pub fn op(self) -> Op {
        self.node().op.clone()
    }

    pub fn operands(self) -> Vec<Self> {
        self.node().operands.iter().map(|&id| self.builder.val(id)).collect()
    }

    pub fn origin(self) -> Arc<Origin> {
        self.node().origin.clone()
    }

    pub fn ty(self) -> Type {
        self.node().ty.clone()
    }

    pub fn dtype(self) -> DType {
        self.node().ty.dtype
    }

    pub fn shape(self) -> Vec<usize> {
        self.node().ty.shape.clone()
    }

    pub fn rank(self) -> usize {
        self.node().ty.rank()
    }

    pub fn size(self) -> usize {
        self.node().ty.size()
    }

    /// The tensor, if this value is a constant node.
    pub fn as_constant(self) -> Option<Tensor> {
        self.builder.graph().constant(self.id).cloned()
    }

    /// Adds an operator whose only operand is this value.
    pub fn apply(self, op: Op) -> Self {
        self.builder.add(op, &[self])
    }
}

impl Graph {
    /// A new graph, made node by node and then pruned.
    ///
    /// `rule` gets each node's id in this graph and its operands in the new one. It returns the value that
    /// takes the node's place, or `None` to copy the node. New nodes inherit the old one's origin, and its
    /// replacement its key.
    ///
    /// # Panics
    /// If the rule builds an ill-typed node, which is a fault of the pass and never of its input.
    #[must_use]
    pub fn rewrite(
        &self,
        mut rule: impl for<'b> FnMut(&'b Builder, ValueId, &[Val<'b>]) -> Option<Val<'b>>,
    ) -> Self {
        let builder = Builder::new(self.revision);
        let mut moved = ValueMap::default();
        for (id, node) in self.nodes() {
            let operands: Vec<_> = node.operands.iter().map(|&operand| builder.val(moved[operand])).collect();
            builder.set_origin(&node.origin);
            let value =
                rule(&builder, id, &operands).unwrap_or_else(|| builder.add(node.op.clone(), &operands));
            assert_eq!(value.ty(), node.ty, "a rewrite of {} changed its type", node.origin);
            builder.replaces(value.id, node);
            moved.push(value.id);
        }
        let graph = builder.finish().expect("a rewrite builds well-typed nodes");
        graph.with_ports_of(self, |id| moved[id]).pruned()
    }
}
