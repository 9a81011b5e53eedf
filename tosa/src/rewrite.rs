//! Making a new graph from an old one.

use crate::{Graph, Operator, TensorId};

/// A new graph under construction, and which of its tensors stands for each of the old graph's.
///
/// ```
/// # use tosaic_tosa::{DType, Graph, Op, Rewrite};
/// # let mut old = Graph::new();
/// # let x = old.add_input("x", DType::Fp32, &[4]);
/// # let same = old.add("same", Op::Identity, &[x], DType::Fp32, &[4]);
/// # let y = old.add("y", Op::Exp, &[same], DType::Fp32, &[4]);
/// # old.add_output(y);
/// let mut rewrite = Rewrite::new(&old);
/// for operator in old.operators() {
///     match operator.op {
///         Op::Identity => rewrite.replace(operator.output, rewrite.get(operator.inputs[0])),
///         _ => _ = rewrite.keep(operator),
///     }
/// }
/// assert_eq!(rewrite.finish().operators().len(), 1);
/// ```
#[derive(Debug)]
pub struct Rewrite<'old> {
    /// The new graph, to add operators to.
    pub graph: Graph,
    old: &'old Graph,
    successors: Vec<Option<TensorId>>,
}

impl<'old> Rewrite<'old> {
    /// Starts with the inputs of `old`.
    pub fn new(old: &'old Graph) -> Self {
        let mut rewrite = Self { graph: Graph::new(), old, successors: vec![None; old.tensor_count()] };
        for &id in old.inputs() {
            let input = rewrite.graph.add_input(&old[id].name, old[id].dtype, &old[id].shape);
            rewrite.replace(id, input);
        }
        rewrite
    }

    /// The new tensor that stands for an old one.
    ///
    /// # Panics
    /// If its operator has been neither kept nor replaced.
    pub fn get(&self, old: TensorId) -> TensorId {
        self.successors[old.index()].expect("an operator is kept or replaced before its readers")
    }

    /// The new tensors that stand for an old operator's operands.
    pub fn inputs(&self, operator: &Operator) -> Vec<TensorId> {
        operator.inputs.iter().map(|&id| self.get(id)).collect()
    }

    /// Copies an old operator, and returns its new result.
    pub fn keep(&mut self, operator: &Operator) -> TensorId {
        let (info, inputs) = (&self.old[operator.output], self.inputs(operator));
        let output = self.graph.add(&info.name, operator.op.clone(), &inputs, info.dtype, &info.shape);
        self.replace(operator.output, output);
        output
    }

    /// From now on, `new` stands for `old`.
    pub fn replace(&mut self, old: TensorId, new: TensorId) {
        self.successors[old.index()] = Some(new);
    }

    /// The new graph, with the old one's outputs and without unused operators.
    pub fn finish(self) -> Graph {
        self.with_outputs().pruned()
    }

    fn with_outputs(mut self) -> Graph {
        for &id in self.old.outputs() {
            self.graph.add_output(self.get(id));
        }
        self.graph
    }
}

impl Graph {
    /// A copy without the operators that no output depends on. Inputs and names stay; ids change.
    #[must_use]
    pub fn pruned(&self) -> Self {
        let mut used = vec![false; self.tensor_count()];
        self.outputs().iter().for_each(|id| used[id.index()] = true);
        for operator in self.operators().iter().rev() {
            if used[operator.output.index()] {
                operator.inputs.iter().for_each(|id| used[id.index()] = true);
            }
        }
        let mut rewrite = Rewrite::new(self);
        for operator in self.operators().iter().filter(|operator| used[operator.output.index()]) {
            rewrite.keep(operator);
        }
        rewrite.with_outputs()
    }
}
