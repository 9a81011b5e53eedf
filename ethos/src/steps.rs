//! A graph as the operations that the NPU runs in turn, and the tensors that it stores between them.

use std::collections::HashMap;
use std::sync::Arc;

use emit::Emitted;
use graph::Origin;
use itertools::Itertools;
use tosa::{Graph, Op, Operator, TensorId};

use crate::analysis::flow::{is_dropped, is_pointwise, tensor_operands};
use crate::analysis::fusion::Fusion;
use crate::cost::Image;
use crate::legalize::windows::Window;
use crate::limits::BRICK;

pub(crate) struct Step<'g> {
    /// With the views that it reads through, and the stages that finish it.
    pub(crate) operators: Vec<&'g Operator>,
    /// The stored tensors that it reads.
    pub(crate) inputs: Vec<TensorId>,
    pub(crate) output: TensorId,
    /// How many rows it reads for one of its own, if Vela can run it so.
    pub(crate) rows: Option<usize>,
    /// Whether it reads through no slice and no other shape.
    pub(crate) reads_plainly: bool,
    /// Whether its result can take the place of an operand.
    pub(crate) is_pointwise: bool,
}

pub(crate) struct Steps<'g> {
    emitted: &'g Emitted,
    pub(crate) graph: &'g Graph,
    pub(crate) fusion: Fusion<'g>,
    pub(crate) all: Vec<Step<'g>>,
    /// Each has the name of the model's node, and after `#` its number if it is not that node's first.
    pub(crate) names: Vec<String>,
}

impl<'g> Steps<'g> {
    pub(crate) fn of(emitted: &'g Emitted) -> Self {
        let graph = &emitted.graph;
        let fusion = Fusion::among(graph, graph.operators());
        let mut steps = Self { emitted, graph, fusion, all: Vec::new(), names: Vec::new() };
        let operators = graph.operators().iter().filter(|operator| !operator.op.is_constant()).collect_vec();
        let all =
            operators.split_inclusive(|last| steps.is_stored(last)).map(|run| steps.step(run)).collect();
        steps.all = all;
        let mut counts = HashMap::<String, usize>::new();
        let name = |at| {
            let node = steps.origin(at).node.clone();
            match *counts.entry(node.clone()).and_modify(|count| *count += 1).or_insert(1) {
                1 => node,
                count => format!("{node}#{count}"),
            }
        };
        steps.names = (0..steps.all.len()).map(name).collect();
        steps
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }

    pub(crate) fn origin(&self, step: usize) -> Arc<Origin> {
        let operators = &self.all[step].operators;
        let head = operators.iter().find(|it| !self.is_view(it)).unwrap_or(&operators[0]);
        self.emitted.origin(&self.graph[head.output].name)
    }

    /// Whether its reader takes the elements of its operand, from where they are.
    pub(crate) fn is_view(&self, operator: &Operator) -> bool {
        is_dropped(operator)
            || self.fusion.widens(operator)
            || operator.op == Op::Slice && self.fusion.is_read_in_place(operator.output)
    }

    fn is_stored(&self, operator: &Operator) -> bool {
        let is_finished =
            self.fusion.sole_reader(operator.output).is_some_and(|next| self.fusion.finishes(next));
        !self.is_view(operator) && !is_finished
    }

    /// The stored tensor that `id` is a view of, or else `id`.
    pub(crate) fn storage(&self, id: TensorId) -> TensorId {
        self.graph.producer(id).filter(|it| self.is_view(it)).map_or(id, |view| self.storage(view.inputs[0]))
    }

    fn step(&self, operators: &[&'g Operator]) -> Step<'g> {
        let working = || operators.iter().filter(|it| !self.is_view(it));
        let is_given =
            |&id: &TensorId| self.graph.constant(id).is_none() && operators.iter().all(|it| it.output != id);
        let inputs =
            working().flat_map(|it| tensor_operands(it)).map(|&id| self.storage(id)).filter(is_given);
        let head = working().next();
        let is_pointwise = head.is_some_and(|it| is_pointwise(&it.op));
        let is_copy =
            head.is_some_and(|it| matches!(it.op, Op::Rescale { .. } | Op::Clamp { .. } | Op::Table));
        let window = head.and_then(|it| self.window(it)).map(|window| window.extent(0).max(window.stride[0]));
        let is_plain = operators.iter().all(|it| !matches!(it.op, Op::Reshape | Op::Slice));
        Step {
            operators: operators.to_vec(),
            inputs: inputs.unique().collect(),
            output: operators[operators.len() - 1].output,
            rows: window.or((is_pointwise || is_copy).then_some(1)),
            reads_plainly: is_plain,
            is_pointwise,
        }
    }

    pub(crate) fn window(&self, operator: &Operator) -> Option<Window> {
        Window::new(&operator.op, operator.inputs.get(1).map_or(&[], |&weights| &self.graph[weights].shape))
    }

    /// The rows, the columns and the channels. Further axes count as rows.
    pub(crate) fn image(&self, id: TensorId) -> [usize; 3] {
        let Image { rows, columns, channels, .. } = Image::new(&self.graph[id].shape, 8);
        [rows, columns, channels]
    }

    /// A pixel takes whole bricks, unless the caller sees it, or another shape does.
    pub(crate) fn pixel_bytes(&self, id: TensorId) -> u64 {
        let is_port = self.graph.producer(id).is_none() || self.graph.outputs().contains(&id);
        let is_dense = is_port || self.fusion.readers(id).iter().any(|reader| is_dropped(reader));
        let channels = self.image(id)[2].next_multiple_of(if is_dense { 1 } else { BRICK });
        self.graph[id].dtype.bytes(channels) as u64
    }

    pub(crate) fn bytes(&self, id: TensorId) -> u64 {
        let [rows, columns, _] = self.image(id);
        (rows * columns) as u64 * self.pixel_bytes(id)
    }
}
