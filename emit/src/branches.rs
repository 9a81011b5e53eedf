//! COND_IF in place of the SELECTs that choose between two branches, so that only one branch is computed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use tosa::{Graph, Level, Op, Operator, TensorId, TensorInfo};

use super::Emitted;

const MAX_LIST: usize = Level::EIGHT_K.max_tensor_list;

/// Where an operator is to run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Outside,
    /// In the branch that the SELECTs have as this operand.
    Branch(usize),
}

impl Emitted {
    /// Each branching layer becomes a COND_IF, whose regions have all that only one of its branches needs.
    #[must_use]
    pub fn with_branches(mut self) -> Self {
        let mut tried = HashSet::new();
        // An inner layer comes first, and then moves as one operator.
        while let Some(choice) = Choice::first(&self, &tried) {
            tried.extend(choice.selects.iter().map(|select| self.graph[select.output].name.clone()));
            if let Some(graph) = choice.branched() {
                self.graph = graph;
            }
        }
        self
    }
}

/// The SELECTs of one layer, on one condition.
struct Choice<'g> {
    graph: &'g Graph,
    selects: Vec<&'g Operator>,
    /// Their results, and all that is computed from those.
    later: HashSet<TensorId>,
}

impl<'g> Choice<'g> {
    fn first(emitted: &'g Emitted, tried: &HashSet<String>) -> Option<Self> {
        let graph = &emitted.graph;
        let layer_and_condition = |operator: &Operator| {
            let name = &graph[operator.output].name;
            let condition = *operator
                .inputs
                .first()
                .filter(|&&id| operator.op == Op::Select && graph[id].count() == 1)?;
            let origin =
                emitted.origins.get(name).filter(|origin| origin.is_branching() && !tried.contains(name))?;
            let reshape = graph.producer(condition).filter(|source| source.op == Op::Reshape);
            Some((&origin.node, reshape.map_or(condition, |reshape| reshape.inputs[0])))
        };
        let first = graph.operators().iter().find_map(layer_and_condition)?;
        let (mut selects, mut later) = (Vec::new(), HashSet::new());
        for operator in graph.operators() {
            if operator.inputs.iter().any(|id| later.contains(id)) {
                later.extend(operator.outputs());
            } else if selects.len() < MAX_LIST && layer_and_condition(operator) == Some(first) {
                later.insert(operator.output);
                selects.push(operator);
            }
        }
        Some(Self { graph, selects, later })
    }

    fn is_select(&self, operator: &Operator) -> bool {
        self.selects.iter().any(|select| select.output == operator.output)
    }

    /// For each operator: the branch, if nothing else needs its results.
    fn places(&self) -> Vec<Place> {
        let mut needed: HashMap<_, _> = self.graph.outputs().iter().map(|&id| (id, Place::Outside)).collect();
        let place = |operator: &Operator| {
            let shared = operator.outputs().filter_map(|id| needed.get(&id).copied()).all_equal_value();
            let own = shared.ok().filter(|_| operator.op != Op::VariableRead).unwrap_or(Place::Outside);
            for (at, &id) in operator.inputs.iter().enumerate() {
                let place = if at > 0 && self.is_select(operator) { Place::Branch(at) } else { own };
                needed
                    .entry(id)
                    .and_modify(|known| {
                        if *known != place {
                            *known = Place::Outside
                        }
                    })
                    .or_insert(place);
            }
            own
        };
        let mut places = self.graph.operators().iter().rev().map(place).collect_vec();
        places.reverse();
        places
    }

    /// `None` if the branches read more tensors than a COND_IF can hand them.
    fn branched(&self) -> Option<Graph> {
        let (old, places) = (self.graph, self.places());
        let at = |place| {
            old.operators()
                .iter()
                .zip(&places)
                .filter(move |(_, own)| **own == place)
                .map(|(operator, _)| operator)
        };
        let inside = || at(Place::Branch(1)).chain(at(Place::Branch(2)));
        let own: HashSet<_> = inside().flat_map(Operator::outputs).collect();
        let read = inside()
            .flat_map(|operator| &operator.inputs)
            .chain(self.selects.iter().flat_map(|select| &select.inputs[1..]));
        let passed = read
            .copied()
            .filter(|id| !own.contains(id) && constant(old, *id).is_none())
            .unique()
            .collect_vec();
        if passed.len() > MAX_LIST {
            return None;
        }
        let regions = [1, 2].map(|side| Arc::new(self.region(side, &passed, at(Place::Branch(side)))));

        let (mut graph, mut moved) = with_inputs(old, old.inputs());
        graph.copy_variables(old, &mut moved);
        let is_later = |operator: &&Operator| self.later.contains(&operator.output);
        let (after, before): (Vec<_>, Vec<_>) =
            at(Place::Outside).filter(|operator| !self.is_select(operator)).partition(is_later);
        before.into_iter().for_each(|operator| graph.copy_operator(old, operator, &mut moved));
        let operands =
            [&self.selects[0].inputs[0]].into_iter().chain(&passed).map(|id| moved[id]).collect_vec();
        let results = self.selects.iter().map(|select| &old[select.output]);
        let results = results.map(|info| (&*info.name, info.dtype, &*info.shape)).collect_vec();
        let results = graph.add_several(Op::CondIf, &operands, regions.into(), &results);
        moved.extend(self.selects.iter().map(|select| select.output).zip(results));
        after.into_iter().for_each(|operator| graph.copy_operator(old, operator, &mut moved));
        old.outputs().iter().for_each(|id| graph.add_output(moved[id]));
        Some(graph.pruned())
    }

    fn region(
        &self,
        side: usize,
        passed: &[TensorId],
        operators: impl Iterator<Item = &'g Operator>,
    ) -> Graph {
        let old = self.graph;
        let (mut region, mut moved) = with_inputs(old, passed);
        // A zero point or a shape must be a constant of its reader's own graph.
        let bring = |region: &mut Graph, moved: &mut HashMap<_, _>, id| {
            if let Some(constant) = constant(old, id).filter(|_| !moved.contains_key(&id)) {
                region.copy_operator(old, constant, moved);
            }
        };
        for operator in operators {
            operator.inputs.iter().for_each(|&id| bring(&mut region, &mut moved, id));
            region.copy_operator(old, operator, &mut moved);
        }
        for select in &self.selects {
            bring(&mut region, &mut moved, select.inputs[side]);
            let (value, TensorInfo { name, dtype, shape, .. }) =
                (moved[&select.inputs[side]], &old[select.output]);
            let output = if region[value].shape == *shape {
                region.add(name, Op::Identity, &[value], *dtype, shape)
            } else {
                let copies =
                    shape.iter().zip(&region[value].shape).map(|(to, from)| (to / from) as i64).collect_vec();
                let copies = region.add_shape(name, copies);
                region.add(name, Op::Tile, &[value, copies], *dtype, shape)
            };
            region.add_output(output);
        }
        region
    }
}

fn constant(graph: &Graph, id: TensorId) -> Option<&Operator> {
    graph.producer(id).filter(|source| source.op.is_constant())
}

/// A new graph that takes these tensors of `old`, and the id that each has there.
fn with_inputs(old: &Graph, inputs: &[TensorId]) -> (Graph, HashMap<TensorId, TensorId>) {
    let mut graph = Graph::new();
    let moved = inputs
        .iter()
        .map(|&id| (id, graph.add_input(&old[id].name, old[id].dtype, &old[id].shape)))
        .collect();
    (graph, moved)
}
