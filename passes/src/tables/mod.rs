//! Each largest pointwise function of one tensor becomes one operator, which rounds once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use graph::{Chain, Comparison, DType, Function, Graph, Grid, Node, Op, Step, ValueId, ValueMap};

use crate::patterns::Pattern;

/// The most nodes that one function takes in, which keeps the time linear.
const MAX_NODES: usize = 256;

/// Takes a simplified graph, for an integer target.
pub(crate) fn fuse_tables(graph: &Graph) -> Graph {
    let regions = Regions::of(graph);
    let mut moved = ValueMap::default();
    graph.rewrite(|builder, id, operands| {
        let value = match regions.function(id) {
            Some((variable, chain)) => {
                let (x, dtype) = (builder.val(moved[variable]), graph[id].ty.dtype);
                let function = Function::Chain(Arc::new(rounded_first(chain, x.grid())));
                // The function works in the wider type, since its values may not fit float16.
                if dtype == DType::F32 { x.cast(dtype).map(function) } else { x.map(function).cast(dtype) }
            }
            None => builder.add(graph[id].op.clone(), operands),
        };
        moved.push(value.id());
        Some(value)
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Scalar,
    /// A function of this value alone, which may be the value itself.
    FunctionOf(ValueId),
}

struct Regions<'g> {
    graph: &'g Graph,
    roles: ValueMap<Role>,
    /// The values that must exist as tensors, since something other than a later step reads them.
    exposed: ValueMap<bool>,
}

impl<'g> Regions<'g> {
    fn of(graph: &'g Graph) -> Self {
        let mut regions = Self { graph, roles: ValueMap::default(), exposed: graph.table(false) };
        let mut pinned = ValueMap::default();
        for (id, node) in graph.nodes() {
            let moves = node.op.only_moves() || matches!(node.op, Op::Pad { .. });
            pinned.push(matches!(node.op, Op::FakeQuant(_)) || moves && pinned[node.operands[0]]);
            let role = regions.role(node, &pinned).unwrap_or(Role::FunctionOf(id));
            regions.roles.push(role);
        }
        graph.leaving().for_each(|(_, id)| regions.exposed[id] = true);
        for (id, node) in graph.nodes().rev() {
            // A function's result is a float, and the last rounding stays outside to give it its scale.
            let ends_no_function = matches!(node.op, Op::FakeQuant(_)) || !node.ty.dtype.is_float();
            if !regions.is_step(id) || (regions.exposed[id] && ends_no_function) {
                node.operands.iter().for_each(|&operand| regions.exposed[operand] = true);
            }
        }
        regions
    }

    fn role(&self, node: &Node, pinned: &ValueMap<bool>) -> Option<Role> {
        if node.ty.dtype.is_integer() {
            return None;
        }
        match &node.op {
            Op::Constant(_) => return (node.ty.size() == 1).then_some(Role::Scalar),
            Op::FakeQuant(_) if self.roles[node.operands[0]] == Role::Scalar => {}
            Op::Cast(_) => {}
            op => drop(Step::of(op, &vec![0; node.operands.len()])?),
        }
        let mut roles =
            node.operands.iter().map(|&operand| self.roles[operand]).filter(|&role| role != Role::Scalar);
        let Some(role @ Role::FunctionOf(root)) = roles.next() else { return Some(Role::Scalar) };
        // The first rounding gives the variable its scale, and so is no step.
        let first_rounding = matches!(node.op, Op::FakeQuant(_)) && !pinned[root];
        let shared = roles.all(|other| other == role);
        (shared && self.graph[root].ty.dtype.is_float() && !first_rounding).then_some(role)
    }

    fn is_step(&self, id: ValueId) -> bool {
        matches!(self.roles[id], Role::FunctionOf(root) if root != id)
    }

    /// The function that gives `id` from the nearest tensor that exists anyway, unless it is one already.
    fn function(&self, id: ValueId) -> Option<(ValueId, Chain)> {
        let node = &self.graph[id];
        if !self.is_step(id)
            || !self.exposed[id]
            || !node.ty.dtype.is_float()
            || matches!(node.op, Op::FakeQuant(_))
        {
            return None;
        }
        let (mut inside, mut scalars, mut frontier) = (Vec::new(), BTreeSet::new(), BTreeSet::from([id]));
        let variable = loop {
            let next = frontier.pop_last().filter(|_| inside.len() < MAX_NODES)?;
            let exists = self.exposed[next] && self.graph[next].ty.dtype.is_float();
            if !self.is_step(next) || (next != id && frontier.is_empty() && exists) {
                break next;
            }
            inside.push(next);
            for &operand in &self.graph[next].operands {
                if self.roles[operand] == Role::Scalar { &mut scalars } else { &mut frontier }
                    .insert(operand);
            }
        };
        if inside.len() == 1 && matches!(node.op, Op::Map(_)) {
            return None;
        }
        Some((variable, self.chain(variable, scalars, inside.into_iter().rev())?))
    }

    fn chain(
        &self,
        variable: ValueId,
        scalars: BTreeSet<ValueId>,
        nodes: impl Iterator<Item = ValueId>,
    ) -> Option<Chain> {
        let mut steps = vec![Step::Variable];
        let mut places = BTreeMap::from([(variable, 0)]);
        for id in scalars {
            places.insert(id, steps.len());
            steps.push(Step::Constant(self.scalar(id)?.values().next()?));
        }
        for id in nodes {
            let node = &self.graph[id];
            let operands: Vec<_> = node.operands.iter().map(|operand| places[operand]).collect();
            match node.op {
                Op::Cast(DType::Bool) => {
                    steps.extend([
                        Step::Constant(0.0),
                        Step::Compare(Comparison::Ne, operands[0], steps.len()),
                    ]);
                }
                // A bool is 0 or 1 already, and codes are coarser than any float.
                Op::Cast(_) => {
                    places.insert(id, operands[0]);
                    continue;
                }
                ref op => steps.push(Step::of(op, &operands)?),
            }
            places.insert(id, steps.len() - 1);
        }
        (steps.len() > 1).then_some(Chain { steps })
    }

    fn scalar(&self, id: ValueId) -> Option<graph::Tensor> {
        let node = &self.graph[id];
        let operands: Vec<_> =
            node.operands.iter().map(|&operand| self.scalar(operand)).collect::<Option<_>>()?;
        node.op.evaluate(&operands.iter().collect::<Vec<_>>()).ok()
    }
}

/// A comparison with a point of the variable's own grid must see the float32 that PyTorch saw, to the last bit.
fn rounded_first(chain: Chain, grid: Option<Grid>) -> Chain {
    let compares = chain.steps.iter().any(|step| matches!(step, Step::Compare(..)));
    let Some(grid) = grid.filter(|_| compares) else { return chain };
    let later = |step: &Step| match step.operator() {
        Some((op, operands)) => Step::of(&op, &operands.iter().map(|at| at + 1).collect::<Vec<_>>()),
        None => Some(step.clone()),
    };
    let rest = chain.steps[1..].iter().filter_map(later);
    Chain { steps: [Step::Variable, Step::FakeQuant(grid, 0)].into_iter().chain(rest).collect() }
}

#[cfg(test)]
mod tests;
