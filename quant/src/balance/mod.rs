//! Precision by measurement: what each rounding costs the outputs, set against what more bits cost the target.

mod cycles;
mod ledger;

use std::collections::BTreeMap;

use graph::{ValueId, ValueMap};
use itertools::Itertools;

pub(crate) use self::cycles::Cycles;
pub(crate) use self::ledger::Ledger;
use crate::analysis::has_norms_or_attention;
use crate::choice::{Choice, Draft};
use crate::harm::{Harm, measure, quick_probes, thorough_probes};
use crate::problem::Problem;
use crate::weights::{Coding, has_free_coding, users};
use crate::{Error, Figures, Precision, Samples, Support};

/// The rate of exchange: one percent more cycles or flash must lower the outputs' relative error by a hundredth of this.
const ERROR_WORTH_A_COST: f64 = 0.1;
/// So many cycles and bytes are a small part of what firmware spends in any case.
const SMALL_CYCLES: f64 = 50_000.0;
const SMALL_FLASH: f64 = 16_384.0;
/// An NPU runs a chain of plain layers best wholly in int8. So in a model without norms or attention, all the widening
/// together must lower the [`burden`] by this much.
const LEAST_RELIEF: f64 = 0.3;
/// A first impression may miss this share of what is to be gained.
const DOUBT: f64 = 0.25;
/// Narrow weights are too much for a layer whose own noise is above this, 30 dB, and this many times that of the
/// other layers for each weight.
const BEARABLE_NOISE: f64 = 1e-3;
const MOST_DENSITY: f64 = 4.0;

/// What the default makes least.
pub(crate) fn burden(Figures { noise, cycles, flash, .. }: Figures) -> f64 {
    noise.max(0.0).sqrt() / ERROR_WORTH_A_COST + (cycles + SMALL_CYCLES).ln() + (flash + SMALL_FLASH).ln()
}

/// The cycles that the burden gives for a unit of noise, once the worst of it is gone.
pub(crate) fn cycles_per_noise(figures: Figures) -> f64 {
    const USUAL_NOISE: f64 = 4e-3;
    (figures.cycles + SMALL_CYCLES) / (2.0 * ERROR_WORTH_A_COST * figures.noise.min(USUAL_NOISE).sqrt())
}

/// Whether a leader is ours to make int8 or int16. Firmware relies on the types of ports and of state.
pub(crate) fn has_free_width(problem: Problem<'_>, leader: ValueId) -> bool {
    let Problem { graph, groups, .. } = problem;
    problem.has_free_precision(leader)
        && problem.int16_support(leader) <= Support::Dear
        && !graph.entering().chain(graph.leaving()).any(|(_, id)| groups.leader[id] == leader)
}

fn narrow_leaders<'a>(problem: Problem<'a>, choice: &'a Choice) -> impl Iterator<Item = ValueId> {
    problem
        .groups
        .leaders()
        .filter(move |&id| choice.precisions[id] == Precision::Int8 && has_free_width(problem, id))
}

fn least_relief(problem: Problem<'_>) -> f64 {
    if has_norms_or_attention(problem.graph) { 0.0 } else { LEAST_RELIEF }
}

/// `first`, with int16 where that is worth its cost, and the figures that it should have.
pub(crate) fn widened(
    problem: Problem<'_>,
    first: &Choice,
    harms: &ValueMap<Harm>,
    doubt: f64,
) -> (Choice, Figures) {
    let mut ledger = Ledger::new(problem, harms, first);
    ledger.free_widths(narrow_leaders(problem, first));
    let (before, (choice, after)) = (ledger.at_start(), ledger.best(burden));
    let relief = burden(before) - burden(after);
    if relief > least_relief(problem) * (1.0 - doubt) { (choice, after) } else { (first.clone(), before) }
}

/// The default's plan. A first impression, which leaves out the weights, spares most models the thorough measurement.
pub(crate) fn choose(problem: Problem<'_>, samples: &dyn Samples) -> Result<Draft, Error> {
    let (first, graph) = (Choice::first(problem).draft(problem, None)?, problem.graph);
    let measured = |weights: &BTreeMap<_, _>, count: usize, doubt: f64| -> Result<_, Error> {
        let harms = measure(problem, &first.choice.precisions, weights, (samples, count))?;
        let noise = harms.iter().map(|(id, harm)| harm.at(first.choice.precisions[id]) + harm.weights).sum();
        if burden(Figures { noise, ..Figures::default() }) - burden(Figures::default())
            <= least_relief(problem) * (1.0 - doubt)
        {
            return Ok(None);
        }
        Ok(Some(widened(problem, &first.choice, &harms, doubt).0).filter(|wider| *wider != first.choice))
    };
    let wider = problem.trace.stage("measure", || {
        let (quick, thorough) = (quick_probes(graph), thorough_probes(graph));
        let is_settled = narrow_leaders(problem, &first.choice).next().is_none()
            || 2 * quick < thorough && measured(&BTreeMap::new(), quick, DOUBT)?.is_none();
        if is_settled { Ok(None) } else { measured(&first.plan.weights, thorough, 0.0) }
    })?;
    match wider {
        Some(wider) => wider.draft(problem, Some(&first)),
        None => Ok(first),
    }
}

/// Gives 8 bits to the layers that cannot bear the narrower weights of the options, and names them, the worst first.
pub(crate) fn spare_frail_layers(
    problem: Problem<'_>,
    samples: &dyn Samples,
    draft: Draft,
) -> Result<(Draft, Vec<ValueId>), Error> {
    let (graph, mut choice) = (problem.graph, draft.choice.clone());
    let harms = measure(problem, &choice.precisions, &draft.plan.weights, (samples, thorough_probes(graph)))?;
    let layers = users(graph).into_iter().filter(|(_, users)| has_free_coding(problem, users));
    let layers = layers.map(|(weight, users)| {
        (users.iter().map(|&id| harms[id].weights).sum::<f64>(), graph[weight].ty.size() as f64, users)
    });
    let layers = layers.sorted_by(|a, b| (b.0 / b.1).total_cmp(&(a.0 / a.1))).collect_vec();
    let mut spared = Vec::new();
    for (place, (noise, count, users)) in layers.iter().enumerate() {
        let rest =
            layers[place + 1..].iter().fold([0.0; 2], |[noise, count], it| [noise + it.0, count + it.1]);
        if *noise > BEARABLE_NOISE && noise / count > MOST_DENSITY * rest[0] / rest[1] {
            users.iter().for_each(|&id| choice.codings[id] = Some(Coding::Bits(8)));
            spared.push(users[0]);
        }
    }
    Ok((if spared.is_empty() { draft } else { choice.draft(problem, Some(&draft))? }, spared))
}
