//! From ranges to the form in which each value is stored.

use graph::{BinaryOp, Diagnostic, Graph, Op, ValueId, ValueMap};

use crate::bounds::whole_values;
use crate::calibrate::Calibration;
use crate::forest::Forest;
use crate::groups::{Groups, Role, carried};
use crate::interval::Interval;
use crate::pins::{exactly, extent, grid_of, holds_bytes};
use crate::ranges::Evidence;
use crate::settings::Choice;
use crate::{Abilities, Error, Options, Plan, Precision, Quantization, Repr, Width};

/// A value that others read too gives up at most this factor of resolution to save a conversion.
const MOST_COARSENING: f64 = 2.0;

pub(crate) struct Planner<'a> {
    pub graph: &'a Graph,
    pub groups: &'a Groups,
    pub calibration: Option<&'a Calibration>,
    pub choices: &'a ValueMap<Choice>,
    pub abilities: Abilities,
    pub options: &'a Options,
}

impl Planner<'_> {
    pub(crate) fn plan(&self, precisions: &ValueMap<Precision>) -> Result<Plan, Error> {
        let values = self.reprs(precisions).map_err(Error::Layers)?;
        Ok(Plan { weights: self.weights(&values), values })
    }

    /// The leader's quantization, if it is not ours to choose.
    fn pin(&self, id: ValueId) -> Option<Quantization> {
        let Choice { precision: None, range: None, .. } = self.choices[id] else {
            return self.choices[id].quantization;
        };
        exactly(grid_of(&self.graph[id].op)?, self.abilities)
    }

    fn given_range(&self, id: ValueId) -> Option<Interval> {
        let Choice { range, quantization, .. } = self.choices[id];
        let range =
            range.or(quantization.map(Interval::of)).or_else(|| grid_of(&self.graph[id].op).map(extent));
        let bytes = (self.options.activations == Width::Int8 && holds_bytes(self.graph, id))
            .then_some(Interval::new(0.0, 255.0));
        range.or(bytes).filter(|_| self.groups.roles[id] == Role::Leader)
    }

    /// The precision of each leader.
    pub(crate) fn precisions(&self) -> ValueMap<Precision> {
        let mut precisions = self.graph.table(self.options.activations.into());
        for id in self.groups.leaders() {
            let decided = self.choices[id].precision.or(self.pin(id).map(|pin| pin.width.into()));
            // Bounds are loose, and a grid that the target lacks needs a finer one to stand in for it.
            let unmeasured = !self.choices[id].has_range()
                && self.calibration.is_none_or(|calibration| calibration.peaks[id].is_none());
            let wide = unmeasured || self.options.activations == Width::Int16;
            precisions[id] = decided.unwrap_or(match () {
                () if unmeasured && self.abilities.float => Precision::Float,
                () if wide && self.allows_int16(id) => Precision::Int16,
                () => Precision::Int8,
            });
        }
        precisions
    }

    pub(crate) fn allows_int16(&self, leader: ValueId) -> bool {
        allows_int16(self.graph, self.groups, self.abilities, leader)
    }

    /// The form of each value, or a refusal for each whose range is unknown.
    fn reprs(&self, precisions: &ValueMap<Precision>) -> Result<ValueMap<Repr>, Vec<Diagnostic>> {
        let Self { graph, groups, calibration, .. } = *self;
        let given = &graph.nodes().map(|(id, _)| self.given_range(id)).collect();
        let ranges = Evidence { graph, groups, calibration, precisions, given }.ranges();
        self.refuse_unbounded(precisions, &ranges)?;

        let measured_whole =
            |id| calibration.and_then(|data| data.peaks[id].as_ref()).is_some_and(|peaks| peaks.are_whole());
        let whole = whole_values(graph, measured_whole);
        let needs = graph.nodes().map(|(id, _)| Need {
            range: ranges[id],
            precision: precisions[id],
            whole: whole[id] && given[id].is_none(),
            may_widen: whole[id] && self.choices[id].precision.is_none() && self.allows_int16(id),
            pin: self.pin(id).or_else(|| Some(given[id]?.quantization(precisions[id].width()?))),
        });
        let mut classes = Classes { forest: Forest::new(graph), needs: needs.collect() };
        for (_, before, after) in graph.state_values() {
            if groups.roles[before] != Role::Exact {
                let after = if groups.roles[after] == Role::Constant { before } else { after };
                classes.merge(groups.leader[before], groups.leader[after], |_, _| true);
            }
        }
        for (id, node) in graph.nodes().filter(|(_, node)| node.ty.dtype.is_float()) {
            for operand in carried(node) {
                if !matches!(groups.roles[operand], Role::Exact | Role::Constant) {
                    classes.merge(groups.leader[operand], groups.leader[id], Need::can_share_with);
                }
            }
        }
        let mut reprs: ValueMap<_> =
            graph.nodes().map(|(_, node)| Repr::unquantized(node.ty.dtype)).collect();
        for (id, &role) in groups.roles.iter() {
            if !matches!(role, Role::Exact | Role::Constant) {
                let root = classes.forest.root(groups.leader[id]);
                reprs[id] = classes.needs[root].repr();
            }
        }
        self.place_constants(&mut reprs);
        Ok(reprs)
    }

    /// A constant is quantized if a reader is. Its scale matters only where it is an output.
    fn place_constants(&self, reprs: &mut ValueMap<Repr>) {
        let Self { graph, groups, .. } = *self;
        for (id, node) in graph.nodes().rev().filter(|&(id, _)| groups.roles[id] == Role::Constant) {
            let readers = &groups.readers[id];
            let state = graph.state_values().find(|&(_, _, after)| after == id);
            let pin = grid_of(&node.op).and_then(|grid| exactly(grid, self.abilities));
            reprs[id] = match (state, pin) {
                (Some((_, before, _)), _) => reprs[before],
                _ if !readers.is_empty() && readers.iter().all(|&id| reprs[id] == Repr::Float) => Repr::Float,
                (_, Some(pin)) => Repr::Quantized(pin),
                _ => {
                    let tensor = crate::pins::constant(graph, id);
                    let is_weight = readers.iter().any(|&id| matches!(graph[id].op, Op::Convolution { .. }));
                    let values = tensor
                        .iter()
                        .filter(|_| !is_weight || graph.is_output(id))
                        .flat_map(|tensor| tensor.values());
                    let range = Interval::around(values.filter(|&x| Interval::new(x, x).is_bounded()));
                    Repr::Quantized(range.quantization(self.options.activations))
                }
            };
        }
    }

    /// Names the first unbounded values only, since those after them may be unbounded because of them.
    fn refuse_unbounded(
        &self,
        precisions: &ValueMap<Precision>,
        ranges: &ValueMap<Interval>,
    ) -> Result<(), Vec<Diagnostic>> {
        let Self { graph, groups, .. } = *self;
        let mut tainted = graph.table(false);
        let mut refusals = Vec::new();
        for (id, node) in graph.nodes() {
            let inherited = node.operands.iter().any(|&operand| tainted[operand]);
            let unbounded = groups.roles[id] == Role::Leader
                && precisions[id] != Precision::Float
                && !ranges[id].is_bounded();
            tainted[id] = inherited || unbounded;
            if unbounded && !inherited {
                refusals.push(
                    Diagnostic::new(
                        &node.origin,
                        "has no quantization annotation, and nothing bounds its range",
                    )
                    .help("give sample inputs with --calibration, or annotate this layer before the export"),
                );
            }
        }
        if refusals.is_empty() { Ok(()) } else { Err(refusals) }
    }
}

/// Whether the target can work natively on this leader's group in int16.
pub(crate) fn allows_int16(graph: &Graph, groups: &Groups, abilities: Abilities, leader: ValueId) -> bool {
    let members = &groups.members[leader];
    let mut readers = members.iter().flat_map(|&member| &groups.readers[member]).map(|&id| &graph[id].op);
    if abilities.int16 {
        return abilities.int16_matmul || readers.all(|op| *op != Op::MatMul);
    }
    let made = &graph[leader].op;
    let rescaled = is_arithmetic(made) || matches!(made, Op::Convolution { .. } | Op::MatMul | Op::Cast(_));
    members.len() == 1 && rescaled && !graph.is_output(leader) && readers.all(is_arithmetic)
}

/// Whether an operator computes in wide integers, and so reads and writes int16 on any target.
fn is_arithmetic(op: &Op) -> bool {
    use graph::Reduction::{Mean, Sum};
    matches!(
        op,
        Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div)
            | Op::Compare(_)
            | Op::Reduce { reduction: Sum | Mean, .. }
            | Op::Softmax { .. }
            | Op::Normalize { .. }
    )
}

/// What a group, or several that were merged, asks of its quantization.
#[derive(Clone, Copy)]
struct Need {
    range: Interval,
    precision: Precision,
    /// Whether it holds whole numbers, which a scale of 1 keeps exact.
    whole: bool,
    /// Whether it may be int16 for the sake of that.
    may_widen: bool,
    pin: Option<Quantization>,
}

impl Need {
    fn repr(self) -> Repr {
        let Some(width) = self.precision.width() else { return Repr::Float };
        let widths = [self.whole.then_some(width), self.may_widen.then_some(Width::Int16)];
        let exact = || widths.into_iter().flatten().find_map(|width| unit_steps(width, self.range));
        Repr::Quantized(self.pin.or_else(exact).unwrap_or_else(|| self.range.quantization(width)))
    }

    /// Whether an operand loses little by sharing a quantization with the result that it is copied into.
    fn can_share_with(self, result: Self) -> bool {
        match (self.pin, result.pin) {
            (Some(pin), None) => {
                Interval::of(pin).contains(result.range) && result.precision != Precision::Float
            }
            (None, None) => {
                let joint = self.range.hull(result.range).span();
                let alike = joint <= MOST_COARSENING * self.range.span().min(result.range.span());
                alike && self.precision == result.precision && self.whole == result.whole
            }
            (_, Some(_)) => false,
        }
    }

    fn merged(self, other: Self) -> Self {
        let pin = self.pin.or(other.pin);
        Self {
            range: self.range.hull(other.range),
            precision: pin.map_or(self.precision.max(other.precision), |pin| pin.width.into()),
            whole: self.whole && other.whole,
            may_widen: self.may_widen && other.may_widen,
            pin,
        }
    }
}

/// The quantization of scale 1 that holds `range`, with the spare codes on the sides that it uses.
fn unit_steps(width: Width, range: Interval) -> Option<Quantization> {
    let (low, high) = (range.low.floor(), range.high.ceil());
    let zero_point = match width {
        Width::Int8 if low >= 0.0 => width.min_code(),
        Width::Int8 => (-low.midpoint(high) - 0.5).round().clamp(-128.0, 127.0) as i32,
        Width::Int16 => 0,
    };
    Some(Quantization::new(width, 1.0, zero_point)).filter(|&unit| Interval::of(unit).contains(range))
}

/// Groups that have been merged, with the need of each at its root.
struct Classes {
    forest: Forest,
    needs: ValueMap<Need>,
}

impl Classes {
    fn merge(&mut self, a: ValueId, b: ValueId, allowed: impl Fn(Need, Need) -> bool) {
        let (a, b) = (self.forest.root(a), self.forest.root(b));
        if allowed(self.needs[a], self.needs[b]) {
            self.needs[a] = self.needs[a].merged(self.needs[b]);
            self.forest.join(a, b);
        }
    }
}
