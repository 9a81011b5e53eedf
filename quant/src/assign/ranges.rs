//! Each value's range: what it reaches, cut to what its readers can tell apart.

use graph::{BinaryOp, Function, Graph, Interval, Node, Op, Reduction, ValueId, ValueMap, bounds};

use crate::analysis::Role;
use crate::observe::Extremes;
use crate::problem::Problem;
use crate::{Precision, Width};

struct Search<'a> {
    problem: Problem<'a>,
    precisions: &'a ValueMap<Precision>,
    /// The ranges that are not ours to choose.
    given: &'a ValueMap<Option<Interval>>,
    /// Without data, what interval arithmetic knows.
    bounds: Option<ValueMap<Interval>>,
    /// Beyond its relevant range, a value may as well be clamped.
    relevant: ValueMap<Interval>,
    ranges: ValueMap<Interval>,
}

/// The range of each leader. It is unbounded for a float, and where nothing is known.
pub(super) fn ranges(
    problem: Problem<'_>,
    precisions: &ValueMap<Precision>,
    given: &ValueMap<Option<Interval>>,
) -> ValueMap<Interval> {
    let Problem { graph, groups, evidence, .. } = problem;
    let likely = |id: ValueId| likely(evidence.example()?.extremes[id].as_ref()?, precisions[id]);
    let guess = || {
        bounds(
            graph,
            |id| given[groups.leader[id]],
            |id, bound| bound.clamped(likely(id).unwrap_or(Interval::ALL)),
        )
    };
    let mut search = Search {
        problem,
        precisions,
        given,
        bounds: evidence.calibration().is_none().then(guess),
        relevant: graph.table(Interval::EMPTY),
        ranges: graph.table(Interval::ALL),
    };
    graph.leaving().for_each(|(_, id)| search.relevant[id] = Interval::ALL);
    for (id, node) in graph.nodes().rev() {
        search.ranges[id] = search.range(id);
        for (place, &operand) in node.operands.iter().enumerate() {
            if groups.roles[operand].is_computed_float() {
                search.relevant[operand] = search.relevant[operand].hull(search.relevant_to(id, place));
            }
        }
    }
    search.ranges
}

/// Sound bounds are often so wide that they leave a value no steps. This is what the example makes likely, with as
/// much room as the width can spare.
fn likely(example: &Extremes, precision: Precision) -> Option<Interval> {
    let seen = example.reach().hull(Interval::ZERO);
    let room = match precision.width()? {
        Width::Int8 => 2.0,
        Width::Int16 => 16.0,
    };
    (seen.span() > 0.0).then(|| seen * Interval::new(room, room))
}

impl Search<'_> {
    fn width(&self, id: ValueId) -> Option<Width> {
        self.precisions[self.problem.groups.leader[id]].width()
    }

    /// What a value can be when it is read.
    fn reach(&self, id: ValueId) -> Interval {
        let Self { problem: problem @ Problem { graph, groups, .. }, given, .. } = *self;
        let leader = groups.leader[id];
        let bounded = self.bounds.as_ref().map(|bounds| bounds[id]);
        let seen = || problem.extremes(leader).map(Extremes::reach);
        let fixed = || graph.held_constant(id).map(|tensor| Interval::around(tensor.values()));
        bounded.or(given[leader]).or_else(seen).or_else(fixed).unwrap_or(Interval::ALL).hull(Interval::ZERO)
    }

    fn range(&self, id: ValueId) -> Interval {
        let Self { problem: problem @ Problem { graph, groups, .. }, given, .. } = *self;
        let relevant = self.relevant[id];
        let (Role::Leader, Some(width)) = (groups.roles[id], self.width(id)) else { return relevant };
        let extremes = problem.extremes(id);
        let chosen = match (given[id], extremes) {
            (Some(range), _) => range,
            _ if relevant.is_empty() || graph[id].ty.size() == 0 => Interval::ZERO,
            (None, None) => self.reach(id).clamped(relevant),
            (None, Some(extremes)) => self.measured_range(&groups.members[id], extremes, width, relevant),
        };
        chosen.hull(Interval::ZERO)
    }

    fn measured_range(
        &self,
        members: &[ValueId],
        extremes: &Extremes,
        width: Width,
        relevant: Interval,
    ) -> Interval {
        let Problem { graph, groups, .. } = self.problem;
        let nodes = || members.iter().map(|&member| &graph[member]);
        let mut readers = members.iter().flat_map(|&member| &groups.readers[member]);
        let may_clip = !readers.any(|&reader| heeds_extremes(&graph[reader].op));
        // One member's limit holds for the whole group unless another brings in elements from elsewhere.
        let closed = nodes().all(|node| node.carried().len() <= 1 && !matches!(node.op, Op::Pad { .. }));
        let upstream = members.iter().filter(|&&member| closed && groups.roles[member] != Role::Copy);
        let relevant = upstream
            .map(|&member| limits(&graph[member].op))
            .fold(Interval::ALL, Interval::clamped)
            .clamped(relevant);
        let tables = nodes().filter_map(|node| looked_up(graph, node)).map(|table| table.clamped(relevant));
        tables.fold(extremes.least_error_range(width, relevant, may_clip), Interval::hull)
    }

    /// The interval beyond which `reader` cannot tell the values of one operand apart.
    fn relevant_to(&self, reader: ValueId, place: usize) -> Interval {
        let (graph, calibration) = (self.problem.graph, self.problem.evidence.calibration());
        let (node, result) = (&graph[reader], self.ranges[reader]);
        let operand = node.operands[place];
        let other = || node.operands[1 - place];
        // Room for the other operand to go further than it did in calibration.
        let others =
            || self.reach(other()) * Interval::new(1.0, if calibration.is_some() { 1.5 } else { 1.0 });
        match &node.op {
            Op::Map(Function::Clamp { min, max }) => result.clamped(Interval::new(*min, *max)),
            _ if node.carried().contains(&operand) => result,
            Op::Map(function) => match self.width(reader) {
                Some(width) => {
                    let step =
                        if result.is_bounded() { result.span() / f64::from(1 << width.bits()) } else { 0.0 };
                    let varying =
                        |domain| varying_part(|x| result.clamp(function.value(x)), domain, step / 4.0);
                    let reach = self.reach(operand);
                    match self.width(operand) {
                        // int16 gets much room beyond the samples, over which a table would spread its knots.
                        Some(Width::Int16) => {
                            varying(reach).clamped(varying(reach * Interval::new(1.0, 4.0)).hull(reach))
                        }
                        Some(Width::Int8) | None => varying(reach),
                    }
                }
                None => Interval::ALL,
            },
            Op::Binary(BinaryOp::Add) => result - others(),
            Op::Binary(BinaryOp::Sub) if place == 0 => result + others(),
            Op::Binary(BinaryOp::Sub) => others() - result,
            Op::Compare(_) => graph.held_constant(other()).map_or(Interval::ALL, |thresholds| {
                let thresholds = Interval::around(thresholds.values());
                let span = self.reach(operand).span();
                let margin =
                    (thresholds.magnitude() / 8.0).max(if span.is_finite() { span / 256.0 } else { 1.0 });
                thresholds + Interval::new(-margin, margin)
            }),
            Op::Softmax { axis, log: false, .. } => {
                let floor = calibration.and_then(|calibration| calibration.row_floors[reader]);
                // A whole row of scores this far below the largest weighs less than half a step.
                let depth = |width: Width| (node.ty.shape[*axis] as f64 * f64::from(2 << width.bits())).ln();
                let low = floor.zip(self.width(reader)).map(|(floor, width)| floor - depth(width));
                Interval::new(low.unwrap_or(f64::NEG_INFINITY), f64::INFINITY)
            }
            // What lies this far below every row's largest is a mask.
            Op::ArgMax { .. } => {
                let floor = calibration.and_then(|calibration| calibration.row_floors[reader]);
                let low =
                    floor.map(|floor| -4.0 * Interval::new(floor, self.reach(operand).high).magnitude());
                Interval::new(low.filter(|&low| low < 0.0).unwrap_or(f64::NEG_INFINITY), f64::INFINITY)
            }
            _ => Interval::ALL,
        }
    }
}

/// Whether an operator's result hangs on the largest elements alone, so that they must not be clipped. In an attention,
/// the largest key may be the one that all queries attend to.
fn heeds_extremes(op: &Op) -> bool {
    matches!(
        op,
        Op::ArgMax { .. }
            | Op::Softmax { .. }
            | Op::MatMul
            | Op::Reduce { reduction: Reduction::Max | Reduction::Min, .. }
    )
}

/// What an operator's result can be, whatever its operands are.
fn limits(op: &Op) -> Interval {
    match *op {
        Op::Map(Function::Clamp { min, max }) => Interval::new(min, max),
        Op::Softmax { log: false, .. } | Op::Map(Function::Sigmoid | Function::Hardsigmoid) => {
            Interval::new(0.0, 1.0)
        }
        Op::Map(Function::Tanh) => Interval::new(-1.0, 1.0),
        _ => Interval::ALL,
    }
}

/// The range of the constant table that this value is looked up in. The samples visit only some of its rows.
fn looked_up(graph: &Graph, node: &Node) -> Option<Interval> {
    let Op::Gather { .. } = node.op else { return None };
    Some(Interval::around(graph.held_constant(node.operands[0])?.values())).filter(|range| range.is_bounded())
}

/// The part of `domain` outside which a function stays within `tolerance` of a constant. It is open on a side
/// where nothing is cut.
fn varying_part(function: impl Fn(f64) -> f64, domain: Interval, tolerance: f64) -> Interval {
    let curve: Vec<_> = domain.points().into_iter().map(|x| (x, function(x))).collect();
    let flat_end = |points: &mut dyn Iterator<Item = &(f64, f64)>| {
        let mut values = Interval::EMPTY;
        let flat = points.take_while(|&&(_, y)| {
            values = values.hull(Interval::new(y, y));
            values.high - values.low <= tolerance
        });
        flat.skip(1).last().map(|&(x, _)| x)
    };
    let low = flat_end(&mut curve.iter()).unwrap_or(f64::NEG_INFINITY);
    let high = flat_end(&mut curve.iter().rev()).unwrap_or(f64::INFINITY);
    // An end may lie at a jump, and then a code must lie beyond it.
    let margin = (high.min(domain.high) - low.max(domain.low)) / 100.0;
    if low < high { Interval::new(low - margin, high + margin) } else { Interval::ALL }
}
