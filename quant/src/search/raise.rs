//! Mixed precision: raising the most harmful layers until the outputs are accurate enough.

use std::fmt;

use graph::ValueId;
use itertools::Itertools;

use super::bench::{Bench, Judge};
use crate::choice::{Choice, Draft};
use crate::figures::decibels;
use crate::harm::{measure, thorough_probes};
use crate::problem::Problem;
use crate::weights::{Coding, has_free_coding};
use crate::{Effort, Error, Plan, Precision, Remedy, Repr, Samples};

/// Other samples than the calibration data fare a little worse, so the search aims this much higher.
const MARGIN_DB: f64 = 0.5;

/// What the search for mixed precision did.
#[derive(Clone, Debug, PartialEq)]
pub struct Raised {
    /// The layers by name, the most harmful first.
    pub layers: Vec<(String, Refinement)>,
    /// The worst output's signal-to-noise ratio on the calibration data, in dB.
    pub before: f64,
    pub after: f64,
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { layers, before, after } = self;
        if layers.is_empty() {
            return write!(f, "the SQNR on the calibration data is {before:.1} dB, so no layer was raised");
        }
        write!(f, "these layers raise the SQNR on the calibration data from {before:.1} to {after:.1} dB:")?;
        layers.iter().try_for_each(|(layer, precision)| write!(f, "\n  {precision:5}  {layer}"))
    }
}

/// What the search can do for one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Refinement {
    /// For a leader.
    Precision(Precision),
    /// For a convolution: 16-bit weights.
    Weights,
}

impl fmt::Display for Refinement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Precision(precision) => precision.fmt(f),
            Self::Weights => f.pad("16-bit weights"),
        }
    }
}

/// The rounds of the search, from the cheapest to the dearest.
const ROUNDS: [&[Refinement]; 3] = [
    &[Refinement::Precision(Precision::Int16)],
    &[Refinement::Precision(Precision::Int32), Refinement::Weights],
    &[Refinement::Precision(Precision::Float)],
];

impl Refinement {
    fn apply(self, id: ValueId, choice: &mut Choice) {
        match self {
            Self::Precision(precision) => choice.precisions[id] = precision,
            Self::Weights => choice.codings[id] = Some(Coding::Bits(16)),
        }
    }

    /// The refinement of the same kind that the value ended with.
    fn last(self, id: ValueId, choice: &Choice) -> Self {
        match self {
            Self::Precision(_) => Self::Precision(choice.precisions[id]),
            Self::Weights => self,
        }
    }
}

/// One plan that was tried.
struct Trial {
    draft: Draft,
    sqnr: f64,
}

/// Refines the most harmful values of `first`, round by round, until the outputs reach `least` dB.
pub(crate) fn raise(
    problem: Problem<'_>,
    (samples, judge): (&dyn Samples, &dyn Judge),
    first: Draft,
    least: f64,
) -> Result<(Plan, Raised), Error> {
    let bench = Bench::new(problem.graph, judge, &[samples])?;
    let trial = |draft: Draft| bench.noise(&draft.plan).map(|noise| Trial { draft, sqnr: decibels(noise) });
    let mut best = trial(first)?;
    let (before, goal) = (best.sqnr, least + MARGIN_DB);
    let mut raised = Vec::new();
    for refinements in ROUNDS {
        let ranking =
            if best.sqnr < goal { ranking(problem, samples, &best.draft, refinements)? } else { break };
        let start = best.draft.choice.clone();
        let with_first = |count: usize, earlier: &Trial| {
            let mut choice = start.clone();
            ranking[..count].iter().for_each(|&(id, refinement)| refinement.apply(id, &mut choice));
            trial(choice.draft(problem, Some(&earlier.draft))?)
        };
        let (mut too_few, mut enough) = (0, ranking.len());
        if enough > 0 {
            best = with_first(enough, &best)?;
        }
        while best.sqnr >= goal && too_few + 1 < enough {
            let count = too_few.midpoint(enough);
            match with_first(count, &best)? {
                trial if trial.sqnr >= goal => (best, enough) = (trial, count),
                _ => too_few = count,
            }
        }
        raised.extend(&ranking[..enough]);
    }
    if best.sqnr < least {
        let remedies = match (problem.options.weight_bits, problem.target.has(Precision::Int16)) {
            (..8, _) => vec![Remedy::MoreWeightBits],
            (_, false) => vec![Remedy::TargetWith(Precision::Int16)],
            (_, true) => {
                let has_coarse_weights =
                    best.draft.plan.weights.iter().any(|(&id, weights)| {
                        weights.fine_codes.is_empty()
                            && problem.graph[problem.graph[id].operands[1]].op.grid().is_none()
                    }) && !raised.iter().any(|&(_, refinement)| refinement == Refinement::Weights);
                let effort = (has_coarse_weights && problem.options.effort != Effort::High)
                    .then_some(Remedy::MoreEffort);
                let float =
                    (!problem.target.has(Precision::Float)).then_some(Remedy::TargetWith(Precision::Float));
                effort.into_iter().chain(float).collect()
            }
        };
        return Err(Error::OutOfReach { wanted: least, reached: best.sqnr, remedies });
    }
    let Problem { graph, groups, .. } = problem;
    let label =
        |id: ValueId| graph[groups.members[id].first().copied().unwrap_or(id)].origin.label().to_owned();
    let Draft { choice, plan } = best.draft;
    let layers = raised.into_iter().map(|(id, refinement)| (label(id), refinement.last(id, &choice)));
    Ok((plan, Raised { layers: layers.unique().collect(), before, after: best.sqnr }))
}

/// The values that may have one of `refinements`, by the noise that this would take from the outputs.
fn ranking(
    problem: Problem<'_>,
    samples: &dyn Samples,
    draft: &Draft,
    refinements: &[Refinement],
) -> Result<Vec<(ValueId, Refinement)>, Error> {
    let with_candidates =
        |&refinement| candidates(problem, draft, refinement).into_iter().map(move |id| (id, refinement));
    let all = refinements.iter().flat_map(with_candidates).collect_vec();
    if all.len() < 2 {
        return Ok(all);
    }
    let Draft { choice, plan } = draft;
    let harms =
        measure(problem, &choice.precisions, &plan.weights, (samples, thorough_probes(problem.graph)))?;
    let gain = |&(id, refinement): &(ValueId, Refinement)| match refinement {
        Refinement::Precision(Precision::Float) => harms[id].at(choice.precisions[id]) + harms[id].weights,
        Refinement::Precision(precision) => harms[id].at(choice.precisions[id]) - harms[id].at(precision),
        Refinement::Weights => harms[id].weights,
    };
    Ok(all.into_iter().sorted_by(|a, b| gain(b).total_cmp(&gain(a))).collect())
}

fn candidates(problem: Problem<'_>, Draft { choice, plan }: &Draft, refinement: Refinement) -> Vec<ValueId> {
    let Problem { groups, overrides, options, target, .. } = problem;
    let Refinement::Precision(precision) = refinement else {
        let is_free = |&id: &ValueId| choice.codings[id].is_none() && has_free_coding(problem, &[id]);
        return plan.weights.keys().copied().filter(|id| options.weight_bits == 8 && is_free(id)).collect();
    };
    let wide = problem.wide_values();
    let allowed = |&id: &ValueId| {
        let possible = match precision {
            Precision::Int8 | Precision::Int16 => problem.allows_int16(id),
            Precision::Int32 => wide.possible[id] && !overrides[id].has_range(),
            Precision::Float => target.has(precision),
        };
        problem.has_free_precision(id)
            && possible
            && choice.precisions[id] < precision
            && plan.values[id] != Repr::Float
    };
    groups.leaders().filter(allowed).collect()
}
