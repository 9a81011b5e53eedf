//! Graphs, and how to build one.

use std::collections::{HashMap, HashSet};
use std::ops::Index;

use crate::tensor::element_count;
use crate::{DType, Op, Tensor};

/// A tensor of one [`Graph`]. Ids count up from zero, in the order that tensors were added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TensorId(u32);

impl TensorId {
    /// The place of this tensor in a side table of [`Graph::tensor_count`] entries.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a graph declares about a tensor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Unique in its graph.
    pub name: String,
    /// The type of the elements.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Vec<usize>,
}

impl TensorInfo {
    /// The number of elements.
    pub fn count(&self) -> usize {
        element_count(&self.shape)
    }

    /// The size of the elements in a file.
    pub fn bytes(&self) -> usize {
        self.dtype.bytes(self.count())
    }
}

/// One step of a graph.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Operator {
    /// What it does.
    pub op: Op,
    /// Its operands, in the order that [`Op`] lists.
    pub inputs: Vec<TensorId>,
    /// Its result.
    pub output: TensorId,
}

/// Operators in the order that they run. Every tensor is a graph input or the result of exactly one
/// operator, which comes before its readers. `graph[id]` is a tensor's [`TensorInfo`].
///
/// Names are unique: a tensor given a name that is taken gets `#` and a number appended.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    tensors: Vec<TensorInfo>,
    /// For each tensor, its place in `operators`.
    producers: Vec<Option<usize>>,
    names: HashSet<String>,
    operators: Vec<Operator>,
    inputs: Vec<TensorId>,
    outputs: Vec<TensorId>,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an input.
    pub fn add_input(&mut self, name: &str, dtype: DType, shape: &[usize]) -> TensorId {
        let id = self.declare(name, dtype, shape, None);
        self.inputs.push(id);
        id
    }

    /// Appends an operator whose result has this name, type and shape. Nothing is validated yet.
    ///
    /// # Panics
    /// If an operand is not a tensor of this graph.
    pub fn add(
        &mut self,
        name: &str,
        op: Op,
        inputs: &[TensorId],
        dtype: DType,
        shape: &[usize],
    ) -> TensorId {
        assert!(inputs.iter().all(|id| id.index() < self.tensors.len()), "an operand is of another graph");
        let output = self.declare(name, dtype, shape, Some(self.operators.len()));
        self.operators.push(Operator { op, inputs: inputs.to_vec(), output });
        output
    }

    /// Appends a CONST.
    pub fn add_constant(&mut self, name: &str, value: Tensor) -> TensorId {
        self.add(name, Op::Const(value.clone()), &[], value.dtype(), value.shape())
    }

    /// Appends a CONST_SHAPE.
    pub fn add_shape(&mut self, name: &str, values: impl IntoIterator<Item = i64>) -> TensorId {
        let values = Vec::from_iter(values);
        let shape = [values.len()];
        self.add(name, Op::ConstShape(values), &[], DType::Shape, &shape)
    }

    /// Appends a tensor to the outputs.
    pub fn add_output(&mut self, id: TensorId) {
        self.outputs.push(id);
    }

    /// Gives a tensor another name.
    pub fn rename(&mut self, id: TensorId, name: &str) {
        self.names.remove(&self.tensors[id.index()].name);
        self.tensors[id.index()].name = self.claim(name);
    }

    fn declare(&mut self, name: &str, dtype: DType, shape: &[usize], producer: Option<usize>) -> TensorId {
        let id = TensorId(self.tensors.len().try_into().expect("a graph has fewer than 2^32 tensors"));
        let name = self.claim(name);
        self.tensors.push(TensorInfo { name, dtype, shape: shape.to_vec() });
        self.producers.push(producer);
        id
    }

    fn claim(&mut self, name: &str) -> String {
        // Counting from the graph's size finds a free number at once, however often a name recurs.
        let mut number = self.tensors.len();
        let mut unique = name.to_owned();
        while !self.names.insert(unique.clone()) {
            unique = format!("{name}#{number}");
            number += 1;
        }
        unique
    }

    /// The inputs, in order.
    pub fn inputs(&self) -> &[TensorId] {
        &self.inputs
    }

    /// The outputs, in order.
    pub fn outputs(&self) -> &[TensorId] {
        &self.outputs
    }

    /// The operators, constants included, in the order that they run.
    pub fn operators(&self) -> &[Operator] {
        &self.operators
    }

    /// Every tensor, by rising id.
    pub fn tensors(&self) -> impl ExactSizeIterator<Item = (TensorId, &TensorInfo)> {
        self.tensors.iter().enumerate().map(|(index, info)| (TensorId(index as u32), info))
    }

    /// The number of tensors.
    pub fn tensor_count(&self) -> usize {
        self.tensors.len()
    }

    /// The operator that gives a tensor; `None` for an input.
    pub fn producer(&self, id: TensorId) -> Option<&Operator> {
        self.producers[id.index()].map(|index| &self.operators[index])
    }

    /// A tensor's value, if a CONST gives it.
    pub fn constant(&self, id: TensorId) -> Option<&Tensor> {
        if let Op::Const(value) = &self.producer(id)?.op { Some(value) } else { None }
    }

    /// A shape's values, if a CONST_SHAPE gives them.
    pub fn shape_constant(&self, id: TensorId) -> Option<&[i64]> {
        if let Op::ConstShape(values) = &self.producer(id)?.op { Some(values) } else { None }
    }

    /// How often each tensor is an operand or an output, by [`TensorId::index`].
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.tensors.len()];
        for id in self.operators.iter().flat_map(|operator| &operator.inputs).chain(&self.outputs) {
            counts[id.index()] += 1;
        }
        counts
    }

    /// A copy without the operators that no output depends on. Inputs and names stay; ids change.
    #[must_use]
    pub fn pruned(&self) -> Self {
        self.pruned_to(&self.outputs)
    }

    /// Like [`Graph::pruned`], with these tensors as the outputs.
    #[must_use]
    pub fn pruned_to(&self, outputs: &[TensorId]) -> Self {
        let mut used = vec![false; self.tensors.len()];
        outputs.iter().for_each(|id| used[id.index()] = true);
        for operator in self.operators.iter().rev() {
            if used[operator.output.index()] {
                operator.inputs.iter().for_each(|id| used[id.index()] = true);
            }
        }
        let (mut copy, mut moved) = (Self::new(), HashMap::new());
        for &id in &self.inputs {
            let TensorInfo { name, dtype, shape } = &self[id];
            moved.insert(id, copy.add_input(name, *dtype, shape));
        }
        for Operator { op, inputs, output } in self.operators.iter().filter(|it| used[it.output.index()]) {
            let TensorInfo { name, dtype, shape } = &self[*output];
            let inputs: Vec<_> = inputs.iter().map(|id| moved[id]).collect();
            moved.insert(*output, copy.add(name, op.clone(), &inputs, *dtype, shape));
        }
        copy.outputs = outputs.iter().map(|id| moved[id]).collect();
        copy
    }
}

impl Index<TensorId> for Graph {
    type Output = TensorInfo;

    fn index(&self, id: TensorId) -> &TensorInfo {
        &self.tensors[id.index()]
    }
}

/// Graphs are equal if they differ in nothing but their ids.
impl PartialEq for Graph {
    fn eq(&self, other: &Self) -> bool {
        let same = |ours: &[TensorId], theirs: &[TensorId]| {
            ours.iter().map(|&id| &self[id]).eq(theirs.iter().map(|&id| &other[id]))
        };
        same(&self.inputs, &other.inputs)
            && same(&self.outputs, &other.outputs)
            && self.operators.len() == other.operators.len()
            && self.operators.iter().zip(&other.operators).all(|(ours, theirs)| {
                ours.op == theirs.op
                    && same(&ours.inputs, &theirs.inputs)
                    && same(&[ours.output], &[theirs.output])
            })
    }
}
