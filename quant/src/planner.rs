//! From ranges to the form in which each value is stored.

use graph::{Diagnostic, Graph, Op, Port, ValueId, ValueMap};

use crate::calibrate::Calibration;
use crate::groups::{Groups, Role, carried};
use crate::interval::Interval;
use crate::needs::{Classes, Need};
use crate::peaks::Peaks;
use crate::pins::{constant, exactly, extent, grid_of, holds_bytes};
use crate::ranges::Evidence;
use crate::settings::Choice;
use crate::whole::{Demand, Whole, whole_values};
use crate::{Abilities, Error, Options, Plan, Precision, Quantization, Repr, Width};

pub(crate) struct Planner<'a> {
    pub graph: &'a Graph,
    pub groups: &'a Groups,
    pub calibration: Option<&'a Calibration>,
    /// Without calibration data, what the model's example input shows.
    pub example: Option<&'a Calibration>,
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
    pub(crate) fn pin(&self, id: ValueId) -> Option<Quantization> {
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

    /// The form of each value, or a refusal for each whose range is unknown.
    fn reprs(&self, precisions: &ValueMap<Precision>) -> Result<ValueMap<Repr>, Vec<Diagnostic>> {
        let Self { graph, groups, calibration, example, .. } = *self;
        let given = &graph.nodes().map(|(id, _)| self.given_range(id)).collect();
        let ranges = Evidence { graph, groups, calibration, example, precisions, given }.ranges();
        self.refuse_unbounded(precisions, &ranges)?;

        let wholes = self.wholes(&ranges);
        let needs = graph.nodes().map(|(id, _)| Need {
            range: ranges[id],
            precision: precisions[id],
            whole: wholes[id].filter(|_| given[id].is_none()),
            pin: self.pin(id).or_else(|| Some(given[id]?.quantization(precisions[id].width()?))),
        });
        let mut classes = Classes::new(graph, needs.collect());
        for (_, before, after) in graph.state_values() {
            if groups.roles[before] != Role::Exact {
                let after = if groups.roles[after] == Role::Constant { before } else { after };
                classes.merge(groups.leader[before], groups.leader[after], |_, _| true);
            }
        }
        for (id, node) in graph.nodes().filter(|(_, node)| node.ty.dtype.is_float()) {
            for operand in carried(node) {
                if groups.roles[operand].is_computed_float() {
                    classes.merge(groups.leader[operand], groups.leader[id], Need::can_share_with);
                }
            }
        }
        let mut reprs: ValueMap<_> =
            graph.nodes().map(|(_, node)| Repr::unquantized(node.ty.dtype)).collect();
        for (id, &role) in groups.roles.iter() {
            if role.is_computed_float() {
                reprs[id] = classes.repr(groups.leader[id]);
            }
        }
        self.place_constants(&mut reprs);
        Ok(reprs)
    }

    /// The leaders that hold whole numbers, by construction or in every sample.
    fn wholes(&self, ranges: &ValueMap<Interval>) -> ValueMap<Option<Whole>> {
        let Self { graph, groups, calibration, example, .. } = *self;
        let certain = whole_values(graph, |_| false);
        let seen = whole_values(graph, |id| self.peaks(id).is_some_and(Peaks::are_whole));
        let mut wholes = graph.table(None);
        for id in groups.leaders().filter(|&id| seen[id]) {
            let peaks = calibration.or(example).and_then(|data| data.peaks[id].as_ref());
            wholes[id] = Some(Whole {
                range: peaks
                    .map_or(ranges[id], |peaks| peaks.reach().clamped(ranges[id]).hull(Interval::ZERO)),
                is_certain: certain[id],
                demand: groups
                    .outside_readers(id)
                    .map(|reader| Demand::of(&graph[reader].op))
                    .fold(Demand::Nothing, Demand::max),
                may_widen: self.choices[id].precision.is_none() && self.allows_int16(id),
            });
        }
        wholes
    }

    /// A constant is quantized if a reader is. Its scale matters only where it is an output, and it then has the
    /// width of the inputs, which a saved plan knows too.
    fn place_constants(&self, reprs: &mut ValueMap<Repr>) {
        let Self { graph, groups, .. } = *self;
        let is_wide =
            |port: &Port| matches!(reprs[port.value], Repr::Quantized(own) if own.width == Width::Int16);
        let width = if graph.inputs.iter().any(is_wide) { Width::Int16 } else { Width::Int8 };
        for (id, node) in graph.nodes().rev().filter(|&(id, _)| groups.roles[id] == Role::Constant) {
            let readers = &groups.readers[id];
            let state = graph.state_values().find(|&(_, _, after)| after == id);
            let pin = grid_of(&node.op).and_then(|grid| exactly(grid, self.abilities));
            reprs[id] = match (state, pin) {
                (Some((_, before, _)), _) => reprs[before],
                _ if !readers.is_empty() && readers.iter().all(|&id| reprs[id] == Repr::Float) => Repr::Float,
                (_, Some(pin)) => Repr::Quantized(pin),
                _ => {
                    let tensor = constant(graph, id);
                    let is_weight = readers.iter().any(|&id| matches!(graph[id].op, Op::Convolution { .. }));
                    let values = tensor
                        .iter()
                        .filter(|_| !is_weight || graph.is_output(id))
                        .flat_map(|tensor| tensor.values());
                    let range = Interval::around(values.filter(|&x| Interval::new(x, x).is_bounded()));
                    Repr::Quantized(range.quantization(width))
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
