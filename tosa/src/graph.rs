//! Graphs, and how to build one.

use std::collections::{HashMap, HashSet};
use std::ops::Index;
use std::sync::Arc;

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
    /// Its result, or the first of several.
    pub output: TensorId,
    /// The graphs that COND_IF and WHILE_LOOP run. They see nothing of the graph around them but its variables.
    pub regions: Vec<Arc<Graph>>,
    later_outputs: Vec<TensorId>,
}

impl Operator {
    /// All of its results. Only the Fourier transforms, COND_IF and WHILE_LOOP have more than one.
    pub fn outputs(&self) -> impl Iterator<Item = TensorId> + Clone {
        std::iter::once(self.output).chain(self.later_outputs.iter().copied())
    }

    fn writes_a_variable(&self) -> bool {
        let mut nested = self.regions.iter().flat_map(|region| &region.operators);
        self.op == Op::VariableWrite || nested.any(Self::writes_a_variable)
    }
}

/// A tensor that keeps its value from one run to the next.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Variable {
    /// A graph and its regions share the variables of one name.
    pub name: String,
    /// What VARIABLE_READ takes and VARIABLE_WRITE gives. It has the variable's type and shape.
    pub tensor: TensorId,
    /// Without a first value, it must be written before it is read.
    pub initial: Option<Tensor>,
}

/// Operators in the order that they run. Every tensor is a graph input, a variable or a result of exactly one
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
    variables: Vec<Variable>,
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
        self.add_several(op, inputs, Vec::new(), &[(name, dtype, shape)])[0]
    }

    /// Like [`Graph::add`], for an operator with regions or with several results, each a name, a type and a shape.
    ///
    /// # Panics
    /// If an operand is not a tensor of this graph, or there is no result.
    pub fn add_several(
        &mut self,
        op: Op,
        inputs: &[TensorId],
        regions: Vec<Arc<Self>>,
        results: &[(&str, DType, &[usize])],
    ) -> Vec<TensorId> {
        self.assert_own(inputs);
        let place = Some(self.operators.len());
        let outputs: Vec<_> =
            results.iter().map(|&(name, dtype, shape)| self.declare(name, dtype, shape, place)).collect();
        let (output, later_outputs) = (outputs[0], outputs[1..].to_vec());
        self.operators.push(Operator { op, inputs: inputs.to_vec(), output, regions, later_outputs });
        outputs
    }

    /// Declares a variable, and gives the tensor that stands for it.
    pub fn add_variable(
        &mut self,
        name: &str,
        dtype: DType,
        shape: &[usize],
        initial: Option<Tensor>,
    ) -> TensorId {
        let tensor = self.declare(name, dtype, shape, None);
        self.variables.push(Variable { name: name.to_owned(), tensor, initial });
        tensor
    }

    /// Appends a VARIABLE_READ, whose result has this name.
    ///
    /// # Panics
    /// If `variable` is not a tensor of this graph.
    pub fn add_read(&mut self, name: &str, variable: TensorId) -> TensorId {
        let TensorInfo { dtype, shape, .. } = self[variable].clone();
        self.add(name, Op::VariableRead, &[variable], dtype, &shape)
    }

    /// Appends a VARIABLE_WRITE.
    ///
    /// # Panics
    /// If `variable` is not a variable of this graph, or `value` not one of its tensors.
    pub fn add_write(&mut self, variable: TensorId, value: TensorId) {
        self.assert_own(&[value]);
        assert!(self.variable(variable).is_some(), "only a variable can be written");
        let (regions, later_outputs) = Default::default();
        self.operators.push(Operator {
            op: Op::VariableWrite,
            inputs: vec![value],
            output: variable,
            regions,
            later_outputs,
        });
    }

    fn assert_own(&self, operands: &[TensorId]) {
        assert!(operands.iter().all(|id| id.index() < self.tensors.len()), "an operand is of another graph");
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

    /// The variables that this graph declares, without those that only its regions do.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The variable that a tensor stands for, if any.
    pub fn variable(&self, id: TensorId) -> Option<&Variable> {
        let place = self.variables.binary_search_by_key(&id, |variable| variable.tensor).ok()?;
        Some(&self.variables[place])
    }

    /// This graph, and then the regions of its operators at every depth.
    pub fn with_regions(&self) -> Vec<&Self> {
        let regions = self.operators.iter().flat_map(|operator| &operator.regions);
        std::iter::once(self).chain(regions.flat_map(|region| region.with_regions())).collect()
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

    /// The operator that gives a tensor; `None` for an input or a variable.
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

    /// A copy without the operators that no output or variable depends on. Inputs and names stay; ids change.
    #[must_use]
    pub fn pruned(&self) -> Self {
        self.pruned_to(&self.outputs)
    }

    /// Like [`Graph::pruned`], with these tensors as the outputs.
    #[must_use]
    pub fn pruned_to(&self, outputs: &[TensorId]) -> Self {
        let mut used = vec![false; self.tensors.len()];
        outputs.iter().for_each(|id| used[id.index()] = true);
        let mut needed = Vec::new();
        for operator in self.operators.iter().rev() {
            if operator.outputs().any(|id| used[id.index()]) || operator.writes_a_variable() {
                operator.inputs.iter().for_each(|id| used[id.index()] = true);
                needed.push(operator);
            }
        }
        let (mut copy, mut moved) = (Self::new(), HashMap::new());
        for &id in &self.inputs {
            let TensorInfo { name, dtype, shape } = &self[id];
            moved.insert(id, copy.add_input(name, *dtype, shape));
        }
        copy.copy_variables(self, &mut moved);
        needed.into_iter().rev().for_each(|operator| copy.copy_operator(self, operator, &mut moved));
        copy.outputs = outputs.iter().map(|id| moved[id]).collect();
        copy
    }

    /// Declares the variables of `source`, and notes their tensors in `moved`. Not a stable interface.
    #[doc(hidden)]
    pub fn copy_variables(&mut self, source: &Self, moved: &mut HashMap<TensorId, TensorId>) {
        for Variable { name, tensor, initial } in &source.variables {
            let TensorInfo { dtype, shape, .. } = &source[*tensor];
            moved.insert(*tensor, self.add_variable(name, *dtype, shape, initial.clone()));
        }
    }

    /// Appends an operator of `source`. `moved` has its operands here, and gets its results. Not a stable interface.
    #[doc(hidden)]
    pub fn copy_operator(
        &mut self,
        source: &Self,
        operator: &Operator,
        moved: &mut HashMap<TensorId, TensorId>,
    ) {
        let inputs: Vec<_> = operator.inputs.iter().map(|id| moved[id]).collect();
        if source.variable(operator.output).is_some() {
            return self.add_write(moved[&operator.output], inputs[0]);
        }
        let results: Vec<_> =
            operator.outputs().map(|id| &source[id]).map(|it| (&*it.name, it.dtype, &*it.shape)).collect();
        let outputs = self.add_several(operator.op.clone(), &inputs, operator.regions.clone(), &results);
        moved.extend(operator.outputs().zip(outputs));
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
                    && same(&ours.later_outputs, &theirs.later_outputs)
                    && ours.regions == theirs.regions
            })
            && self.variables.len() == other.variables.len()
            && self.variables.iter().zip(&other.variables).all(|(ours, theirs)| {
                (&ours.name, &ours.initial) == (&theirs.name, &theirs.initial)
                    && same(&[ours.tensor], &[theirs.tensor])
            })
    }
}
