//! How each value is stored: first its precision, then its range, and from those its scale and zero point.

mod constants;
mod precision;
mod ranges;
mod sharing;
mod wide;

use graph::{Diagnostic, Interval, ValueId, ValueMap, before_jumps};

use self::constants::place_constants;
pub(crate) use self::precision::precisions;
use self::sharing::{Need, SharedNeeds};
pub(crate) use self::wide::fine_layers;
use crate::analysis::{Demand, Landmarks, Role, Whole, fills, whole_values};
use crate::observe::Extremes;
use crate::options::Override;
use crate::problem::Problem;
use crate::{Error, Finding, Precision, Quantization, Remedy, Repr, Width};

/// The form of each value, or a refusal for each whose range is unknown.
pub(crate) fn assign(
    problem: Problem<'_>,
    precisions: &ValueMap<Precision>,
) -> Result<ValueMap<Repr>, Error> {
    let Problem { graph, groups, .. } = problem;
    let precisions = &wide::floats_spread(problem, precisions);
    let given = &graph.nodes().map(|(id, _)| given_range(problem, id)).collect();
    let ranges = ranges::ranges(problem, precisions, given);
    refuse_unbounded(problem, precisions, &ranges)?;

    let wholes = wholes(problem, &ranges);
    let landmarks = landmarks(problem, &ranges);
    let needs = graph.nodes().map(|(id, _)| Need {
        range: ranges[id],
        precision: precisions[id],
        whole: wholes[id].filter(|_| given[id].is_none()),
        landmarks: landmarks[id],
        pin: problem.pinned(id).or_else(|| Some(Quantization::of_range(precisions[id].width()?, given[id]?))),
    });
    let mut shared = SharedNeeds::new(graph, groups, needs.collect());
    let repr = |(id, node): (ValueId, &graph::Node)| match groups.roles[id].is_computed_float() {
        true => shared.repr(groups.leader[id]),
        false => Repr::unquantized(node.ty.dtype),
    };
    let mut reprs = graph.nodes().map(repr).collect();
    place_constants(problem, &mut reprs);
    Ok(reprs)
}

/// A leader's range, if it is not ours to choose.
fn given_range(problem: Problem<'_>, id: ValueId) -> Option<Interval> {
    let Override { range, quantization, .. } = problem.overrides[id];
    let range = range
        .or(quantization.map(Quantization::range))
        .or_else(|| problem.graph[id].op.grid().map(Interval::of_grid));
    let bytes = (problem.options.activations == Width::Int8 && problem.graph.holds_bytes(id))
        .then_some(Interval::new(0.0, 255.0));
    range.or(bytes).filter(|_| problem.groups.roles[id] == Role::Leader)
}

/// The leaders that hold whole numbers, by construction or in every sample.
fn wholes(problem: Problem<'_>, ranges: &ValueMap<Interval>) -> ValueMap<Option<Whole>> {
    let Problem { graph, groups, evidence, .. } = problem;
    let certain = whole_values(graph, |_| false);
    let seen = whole_values(graph, |id| problem.extremes(id).is_some_and(Extremes::are_whole));
    let mut wholes = graph.table(None);
    for id in groups.leaders().filter(|&id| seen[id]) {
        let extremes =
            evidence.calibration().or(evidence.example()).and_then(|data| data.extremes[id].as_ref());
        wholes[id] = Some(Whole {
            range: extremes
                .map_or(ranges[id], |extremes| extremes.reach().clamped(ranges[id]).hull(Interval::ZERO)),
            is_certain: certain[id],
            demand: groups
                .outside_readers(id)
                .map(|reader| Demand::of(&graph[reader].op))
                .fold(Demand::Nothing, Demand::max),
            may_widen: problem.overrides[id].precision.is_none() && problem.allows_int16(id),
        });
    }
    wholes
}

/// The landmarks of each leader whose elements meet a jump: its fills, and the extremes that samples reach again and
/// again, as `x / x.max()` does 1.
fn landmarks(problem: Problem<'_>, ranges: &ValueMap<Interval>) -> ValueMap<Landmarks> {
    let Problem { graph, groups, .. } = problem;
    let meets_jump = before_jumps(graph);
    let mut landmarks = graph.table(Landmarks::default());
    for id in groups.leaders().filter(|&id| groups.members[id].iter().any(|&member| meets_jump[member])) {
        let filled = groups.members[id].iter().flat_map(|&member| {
            fills(graph, &graph[member], || {
                let operand = groups.leader[graph[member].operands[0]];
                problem.extremes(operand).map_or(ranges[operand], Extremes::reach)
            })
        });
        landmarks[id] =
            filled.chain(problem.extremes(id).into_iter().flat_map(Extremes::recurring)).collect();
    }
    landmarks
}

/// Names the first unbounded values only, since those after them may be unbounded because of them.
fn refuse_unbounded(
    problem: Problem<'_>,
    precisions: &ValueMap<Precision>,
    ranges: &ValueMap<Interval>,
) -> Result<(), Error> {
    let Problem { graph, groups, .. } = problem;
    let mut tainted = graph.table(false);
    let mut refusals = Vec::new();
    for (id, node) in graph.nodes() {
        let inherited = node.operands.iter().any(|&operand| tainted[operand]);
        let unbounded =
            groups.roles[id] == Role::Leader && precisions[id].width().is_some() && !ranges[id].is_bounded();
        tainted[id] = inherited || unbounded;
        if unbounded && !inherited {
            let refusal =
                Diagnostic::new(&node.origin, "has no quantization annotation, and nothing bounds its range");
            refusals.push(Finding::with_remedy(
                refusal.help("annotate this layer before the export"),
                Remedy::Calibrate,
            ));
        }
    }
    if refusals.is_empty() { Ok(()) } else { Err(Error::Layers(refusals)) }
}
