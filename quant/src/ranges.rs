//! Each value's range: what it reaches, cut to what its readers can tell apart.

use graph::{BinaryOp, Function, Graph, Node, Op, Reduction, ValueId, ValueMap};

use crate::bounds::bounds;
use crate::calibrate::Calibration;
use crate::groups::{Groups, Role, carried};
use crate::interval::Interval;
use crate::peaks::Peaks;
use crate::pins::constant;
use crate::{Precision, Width};

/// What the ranges are chosen from. The tables have their entries at the leaders.
pub(crate) struct Evidence<'a> {
    pub graph: &'a Graph,
    pub groups: &'a Groups,
    pub calibration: Option<&'a Calibration>,
    pub example: Option<&'a Calibration>,
    pub precisions: &'a ValueMap<Precision>,
    /// The ranges that are not ours to choose.
    pub given: &'a ValueMap<Option<Interval>>,
}

struct Search<'a> {
    evidence: &'a Evidence<'a>,
    /// Without data, what interval arithmetic knows.
    bounds: Option<ValueMap<Interval>>,
    /// Beyond its window, a value may as well be clamped.
    windows: ValueMap<Interval>,
    ranges: ValueMap<Interval>,
}

impl Evidence<'_> {
    /// Sound bounds are often so wide that they leave a value no steps. This is what the example makes likely,
    /// with as much room as the width can spare.
    fn likely(&self, id: ValueId) -> Option<Interval> {
        let seen = self.example?.peaks[id].as_ref()?.reach().hull(Interval::ZERO);
        let room = match self.precisions[id].width()? {
            Width::Int8 => 2.0,
            Width::Int16 => 16.0,
        };
        (seen.span() > 0.0).then(|| seen * Interval::new(room, room))
    }

    /// The range of each leader. It is unbounded for a float, and where nothing is known.
    pub(crate) fn ranges(&self) -> ValueMap<Interval> {
        let Self { graph, groups, .. } = *self;
        let given = |id| self.given[groups.leader[id]];
        let mut search = Search {
            evidence: self,
            bounds: self.calibration.is_none().then(|| bounds(graph, given, |id| self.likely(id))),
            windows: graph.table(Interval::EMPTY),
            ranges: graph.table(Interval::ALL),
        };
        graph.outputs.iter().for_each(|port| search.windows[port.value] = Interval::ALL);
        for (id, node) in graph.nodes().rev() {
            search.ranges[id] = search.range(id);
            for (place, &operand) in node.operands.iter().enumerate() {
                if groups.roles[operand].is_computed_float() {
                    search.windows[operand] = search.windows[operand].hull(search.window(id, place));
                }
            }
        }
        search.ranges
    }
}

impl Search<'_> {
    fn width(&self, id: ValueId) -> Option<Width> {
        self.evidence.precisions[self.evidence.groups.leader[id]].width()
    }

    /// What a value can be when it is read.
    fn reach(&self, id: ValueId) -> Interval {
        let Evidence { graph, groups, calibration, given, .. } = *self.evidence;
        let leader = groups.leader[id];
        let bounded = self.bounds.as_ref().map(|bounds| bounds[id]);
        let seen = || Some(calibration?.peaks[leader].as_ref()?.reach());
        let fixed = || constant(graph, id).map(|tensor| Interval::around(tensor.values()));
        bounded.or(given[leader]).or_else(seen).or_else(fixed).unwrap_or(Interval::ALL).hull(Interval::ZERO)
    }

    fn range(&self, id: ValueId) -> Interval {
        let Evidence { graph, groups, calibration, given, .. } = *self.evidence;
        let window = self.windows[id];
        let (Role::Leader, Some(width)) = (groups.roles[id], self.width(id)) else { return window };
        let peaks = calibration.and_then(|calibration| calibration.peaks[id].as_ref());
        let chosen = match (given[id], peaks) {
            (Some(range), _) => range,
            _ if window.is_empty() || graph[id].ty.size() == 0 => Interval::ZERO,
            (None, None) => self.reach(id).clamped(window),
            (None, Some(peaks)) => self.measured_range(&groups.members[id], peaks, width, window),
        };
        chosen.hull(Interval::ZERO)
    }

    fn measured_range(&self, members: &[ValueId], peaks: &Peaks, width: Width, window: Interval) -> Interval {
        let Evidence { graph, groups, .. } = *self.evidence;
        let nodes = || members.iter().map(|&member| &graph[member]);
        let mut readers = members.iter().flat_map(|&member| &groups.readers[member]);
        let may_clip = !readers.any(|&reader| heeds_extremes(&graph[reader].op));
        // One member's limit holds for the whole group unless another brings in elements from elsewhere.
        let closed = nodes().all(|node| carried(node).len() <= 1 && !matches!(node.op, Op::Pad { .. }));
        let upstream = members.iter().filter(|&&member| closed && groups.roles[member] != Role::Copy);
        let window = upstream
            .map(|&member| limits(&graph[member].op))
            .fold(Interval::ALL, Interval::clamped)
            .clamped(window);
        let tables = nodes().filter_map(|node| looked_up(graph, node)).map(|table| table.clamped(window));
        tables.fold(peaks.least_error_range(width, window, may_clip), Interval::hull)
    }

    /// The interval beyond which `reader` cannot tell the values of one operand apart.
    fn window(&self, reader: ValueId, place: usize) -> Interval {
        let Evidence { graph, calibration, .. } = *self.evidence;
        let (node, result) = (&graph[reader], self.ranges[reader]);
        let operand = node.operands[place];
        let other = || node.operands[1 - place];
        // Room for the other operand to go further than it did in calibration.
        let others =
            || self.reach(other()) * Interval::new(1.0, if calibration.is_some() { 1.5 } else { 1.0 });
        match &node.op {
            Op::Map(Function::Clamp { min, max }) => result.clamped(Interval::new(*min, *max)),
            _ if carried(node).contains(&operand) => result,
            Op::Map(function) => match self.width(reader) {
                Some(width) => {
                    let step =
                        if result.is_bounded() { result.span() / f64::from(1 << width.bits()) } else { 0.0 };
                    varying_part(|x| result.clamp(function.value(x)), self.reach(operand), step / 4.0)
                }
                None => Interval::ALL,
            },
            Op::Binary(BinaryOp::Add) => result - others(),
            Op::Binary(BinaryOp::Sub) if place == 0 => result + others(),
            Op::Binary(BinaryOp::Sub) => others() - result,
            Op::Compare(_) => constant(graph, other()).map_or(Interval::ALL, |thresholds| {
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

/// Whether an operator's result hangs on the largest elements alone, so that they must not be clipped.
fn heeds_extremes(op: &Op) -> bool {
    matches!(
        op,
        Op::ArgMax { .. }
            | Op::Softmax { .. }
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
    Some(Interval::around(constant(graph, node.operands[0])?.values())).filter(|range| range.is_bounded())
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
