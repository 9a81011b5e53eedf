//! Choosing how each value lies in memory, so that few permutes are left.
//!
//! Permutes and reshapes are not carried out where they stand. Each value is a view of some computed tensor,
//! each operator works on that tensor as it lies if it can, and a permute appears only where one cannot.

mod operators;
#[cfg(test)]
mod tests;
mod view;

use std::collections::HashSet;

use graph::{Builder, Graph, Node, Op, Type, Val, ValueId, ValueMap, inverse, permuted};
use itertools::Itertools;
use operators::{reordered, wishes};
use view::{Digit, View};

use crate::patterns::Pattern;

/// How many of an operator's operands may suggest its order, which keeps a long concat's time linear.
const MAX_CANDIDATES: usize = 4;

/// The layout of the user's inputs and outputs that have four axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum IoLayout {
    #[default]
    #[strum(to_string = "nchw")]
    Torch,
    #[strum(to_string = "nhwc")]
    Nhwc,
}

impl IoLayout {
    /// The axes of a PyTorch tensor of `rank`, in the order that its port has them.
    pub fn order(self, rank: usize) -> Vec<usize> {
        match (self, rank) {
            (Self::Nhwc, 4) => vec![0, 2, 3, 1],
            _ => (0..rank).collect(),
        }
    }
}

/// Takes a simplified graph. Views that are emitted twice are left for simplification to merge.
pub(crate) fn lay_out(graph: &Graph, io: IoLayout) -> Graph {
    let graph = &with_port_layout(graph, io);
    let builder = Builder::new(graph.revision);
    let mut layout = Layout {
        graph,
        builder: &builder,
        views: ValueMap::default(),
        wishes: wishes(graph),
        emitted: HashSet::new(),
    };
    for (id, node) in graph.nodes() {
        builder.set_origin(&node.origin);
        let view = layout.view_of(id, node);
        builder.replaces(view.source, node);
        layout.views.push(view);
    }
    let mut ports = graph.table(None);
    for (_, id) in graph.entering().chain(graph.leaving()) {
        builder.set_origin(&graph[id].origin);
        ports[id] = Some(layout.as_written(id).id());
    }
    let laid_out = builder.finish().expect("layouts keep each node well-typed");
    laid_out.with_ports_of(graph, |id| ports[id].expect("each port was emitted"))
}

fn with_port_layout(graph: &Graph, io: IoLayout) -> Graph {
    let builder = Builder::new(graph.revision);
    let (mut ports, mut moved) = (ValueMap::default(), ValueMap::<Val<'_>>::default());
    for (id, node) in graph.nodes() {
        builder.set_origin(&node.origin);
        let is_user_input = graph.inputs.iter().any(|port| port.value == id);
        let order = if is_user_input { io } else { IoLayout::Torch }.order(node.ty.rank());
        let op = match &node.op {
            Op::Input(ty) => Op::Input(Type::new(ty.dtype, permuted(&ty.shape, &order))),
            op => op.clone(),
        };
        let value = builder.add(op, &node.operands.iter().map(|&operand| moved[operand]).collect::<Vec<_>>());
        builder.replaces(value.id(), node);
        ports.push(value.id());
        moved.push(value.permute(&inverse(&order)));
    }
    let output = |port: &graph::Port| {
        let value = moved[port.value];
        builder.set_origin(&value.origin());
        value.permute(&io.order(value.rank())).id()
    };
    let outputs: Vec<_> = graph.outputs.iter().map(output).collect();
    let inputs = graph.inputs.iter().map(|port| ports[port.value]);
    let (ends, moved) = (
        inputs.chain(outputs).collect_vec(),
        moved.iter().map(|(_, value)| value.id()).collect::<ValueMap<_>>(),
    );
    let mut graph = builder.finish().expect("ports keep their rank").with_ports_of(graph, |id| moved[id]);
    graph.inputs.iter_mut().chain(&mut graph.outputs).zip(ends).for_each(|(port, value)| port.value = value);
    graph
}

struct Layout<'g, 'b> {
    graph: &'g Graph,
    builder: &'b Builder,
    /// For each value of the old graph, in the new one.
    views: ValueMap<View>,
    wishes: ValueMap<Option<Vec<usize>>>,
    /// The permutes so far. Asking for one again is free, since simplification merges the two.
    emitted: HashSet<(ValueId, Vec<Digit>)>,
}

impl<'b> Layout<'_, 'b> {
    fn view_of(&mut self, id: ValueId, node: &Node) -> View {
        let special = match &node.op {
            Op::Reshape(shape) => Some(View { shape: shape.clone(), ..self.views[node.operands[0]].clone() }),
            Op::Permute(order) => Some(self.permute(&self.views[node.operands[0]].clone(), order)),
            Op::Convolution { windows, groups: 1 } if windows.is_empty() => self.linear(node),
            _ => self.elementwise(node).or_else(|| self.in_best_order(id, node)),
        };
        special.unwrap_or_else(|| {
            let operands: Vec<_> = node.operands.iter().map(|&operand| self.as_written(operand)).collect();
            View::of(self.builder.add(node.op.clone(), &operands))
        })
    }

    fn source(&self, view: &View) -> Val<'b> {
        self.builder.val(view.source)
    }

    fn emit(&mut self, view: &View) -> Val<'b> {
        self.emitted.insert((view.source, view.digits.clone()));
        view.emit(self.source(view))
    }

    fn as_written(&mut self, id: ValueId) -> Val<'b> {
        self.emit(&self.views[id].clone())
    }

    fn permute(&mut self, view: &View, order: &[usize]) -> View {
        view.permuted(order).unwrap_or_else(|| {
            let plain = View::of(self.emit(view));
            plain.permuted(order).expect("a plain view has any permutation")
        })
    }

    /// A pointwise operator whose operands lie alike needs no axes at all.
    fn elementwise(&self, node: &Node) -> Option<View> {
        if !node.op.is_pointwise() {
            return None;
        }
        let views = node.operands.iter().map(|&operand| &self.views[operand]);
        let model =
            views.clone().find(|view| view.shape == node.ty.shape && !self.source(view).holds_constant())?;
        let shape = self.source(model).shape();
        let alike = |view: &View| match self.source(view) {
            x if x.size() == 1 => Some(x.reshape(&vec![1; shape.len()])),
            x => (view.shape == model.shape && view.digits == model.digits).then(|| x.reshape(&shape)),
        };
        let operands: Vec<_> = views.map(alike).collect::<Option<_>>()?;
        Some(View { source: self.builder.add(node.op.clone(), &operands).id(), ..model.clone() })
    }

    fn in_best_order(&mut self, id: ValueId, node: &Node) -> Option<View> {
        let views: Vec<_> = node.operands.iter().map(|&operand| self.views[operand].clone()).collect();
        let mut computed: Vec<_> = views.iter().filter(|view| !self.source(view).holds_constant()).collect();
        computed.first()?;
        computed.sort_by_key(|view| std::cmp::Reverse(self.source(view).size()));
        reordered(self.graph, node, &(0..node.ty.rank()).collect::<Vec<_>>())?;

        let stored =
            computed.iter().take(MAX_CANDIDATES).map(|view| view.stored_order(&self.source(view).shape()));
        let cost = |order: &Vec<usize>| {
            let varying = |order: &[usize]| {
                order.iter().copied().filter(|&axis| node.ty.shape[axis] != 1).collect::<Vec<_>>()
            };
            let unwanted = self.wishes[id].as_ref().is_some_and(|wish| varying(wish) != varying(order));
            let moved = computed.iter().filter(|view| !self.is_at_hand(view, order));
            let sizes = moved.map(|view| self.source(view).size()).chain(unwanted.then_some(node.ty.size()));
            sizes.fold((0, 0), |(count, total), size| (count + 1, total + size))
        };
        let order = stored.chain(self.wishes[id].clone()).min_by_key(cost)?;

        let op = reordered(self.graph, node, &order)?;
        let mut in_order = |view| {
            let view = self.permute(view, &order);
            self.emit(&view)
        };
        let operands: Vec<_> = views.iter().map(&mut in_order).collect();
        View::of(self.builder.add(op, &operands)).permuted(&inverse(&order))
    }

    fn is_at_hand(&self, view: &View, order: &[usize]) -> bool {
        view.permuted(order)
            .is_some_and(|view| view.is_plain() || self.emitted.contains(&(view.source, view.digits)))
    }

    /// A linear layer takes its rows in any order, and its weight takes any order within a row.
    fn linear(&mut self, node: &Node) -> Option<View> {
        let view = self.views[node.operands[0]].clone();
        let (weight, bias) = (self.as_written(node.operands[1]), self.as_written(node.operands[2]));
        let [outputs, channels] = weight.shape()[..] else { return None };
        let source = self.source(&view);
        let halves = View { shape: vec![source.size() / channels, channels], ..view.clone() };
        let [rows, within] = <[_; 2]>::try_from(halves.axes()?).ok()?;
        let compact = within.iter().all(|digit| channels % (digit.stride * digit.length) == 0);
        if view.is_plain() || !compact || (within.len() > 1 && !weight.holds_constant()) {
            return None;
        }

        let mut stored: Vec<_> = (0..within.len()).collect();
        stored.sort_by_key(|&at| std::cmp::Reverse(within[at].stride));
        let shape: Vec<_> = [outputs].into_iter().chain(within.iter().map(|digit| digit.length)).collect();
        let order: Vec<_> = [0].into_iter().chain(stored.iter().map(|at| at + 1)).collect();
        let weight = weight.reshape(&shape).permute(&order).reshape(&[outputs, channels]);

        let x = if source.shape().last() == Some(&channels) { source } else { source.reshape(&halves.shape) };
        let result = self.builder.add(node.op.clone(), &[x, weight, bias]);
        let rows = rows.into_iter().map(|digit| Digit { stride: digit.stride / channels * outputs, ..digit });
        Some(View::new(
            result.id(),
            rows.chain([Digit { length: outputs, stride: 1 }]),
            node.ty.shape.clone(),
        ))
    }
}
