//! Mixed precision: raising the most harmful layers until the outputs are accurate enough.

mod simulate;

use std::collections::BTreeMap;
use std::fmt;

use graph::{ValueId, ValueMap};
use itertools::Itertools;

pub(crate) use self::simulate::Simulator;
use crate::assign::{assign, fine_layers, precisions};
use crate::problem::Problem;
use crate::weights::{has_free_width, round};
use crate::{Effort, Error, Plan, Precision, Remedy, Repr, Samples, Weights};

/// The integer arithmetic inside a softmax or a norm is not simulated, so the search aims this much higher.
const MARGIN_DB: f64 = 0.5;
/// How many samples rank the layers: at least so many, and one in so many.
const RANKING_SAMPLES: usize = 4;
const RANKING_SHARE: usize = 8;

/// What the search for mixed precision did.
#[derive(Clone, Debug, PartialEq)]
pub struct Raised {
    /// The layers by name, the most harmful first.
    pub layers: Vec<(String, Refinement)>,
    /// The worst output's signal-to-noise ratio on the calibration data, as simulated, in dB.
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

/// All that the search decides.
#[derive(Clone)]
struct Choice {
    precisions: ValueMap<Precision>,
    /// The convolutions that have 16-bit weights.
    fine: ValueMap<bool>,
}

impl Choice {
    fn refine(&mut self, id: ValueId, refinement: Refinement) {
        match refinement {
            Refinement::Precision(precision) => self.precisions[id] = precision,
            Refinement::Weights => self.fine[id] = true,
        }
    }

    /// The refinement of the same kind that the value ended with.
    fn last(&self, id: ValueId, refinement: Refinement) -> Refinement {
        match refinement {
            Refinement::Precision(_) => Refinement::Precision(self.precisions[id]),
            Refinement::Weights => refinement,
        }
    }
}

/// One plan that was tried.
struct Trial {
    choice: Choice,
    plan: Plan,
    sqnr: f64,
}

struct Search<'a> {
    problem: Problem<'a>,
    simulator: Simulator<'a>,
}

/// Refines the most harmful values, round by round, until the outputs reach `least` dB.
pub(crate) fn raise(
    problem: Problem<'_>,
    samples: &dyn Samples,
    least: f64,
) -> Result<(Plan, Raised), Error> {
    let search = Search { problem, simulator: Simulator::new(problem.graph, problem.target, samples)? };
    let precisions = precisions(problem);
    let mut best =
        search.trial(Choice { fine: fine_layers(problem, &precisions), precisions }, &BTreeMap::new())?;
    let (before, goal) = (best.sqnr, least + MARGIN_DB);
    let mut raised = Vec::new();
    for refinements in ROUNDS {
        if best.sqnr >= goal {
            break;
        }
        let ranking = search.ranking(&best, refinements)?;
        let (start, weights) = (best.choice.clone(), best.plan.weights.clone());
        let with_first = |count: usize| {
            let mut choice = start.clone();
            ranking[..count].iter().for_each(|&(id, refinement)| choice.refine(id, refinement));
            search.trial(choice, &weights)
        };
        let (mut too_few, mut enough) = (0, ranking.len());
        best = with_first(enough)?;
        while best.sqnr >= goal && too_few + 1 < enough {
            let count = too_few.midpoint(enough);
            match with_first(count)? {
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
                let has_coarse_weights = best.plan.weights.keys().any(|&id| {
                    !best.choice.fine[id] && problem.graph[problem.graph[id].operands[1]].op.grid().is_none()
                });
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
    let layers = raised.into_iter().map(|(id, refinement)| (label(id), best.choice.last(id, refinement)));
    Ok((best.plan, Raised { layers: layers.unique().collect(), before, after: best.sqnr }))
}

impl Search<'_> {
    fn trial(&self, choice: Choice, earlier: &BTreeMap<ValueId, Weights>) -> Result<Trial, Error> {
        let values = assign(self.problem, &choice.precisions)?;
        let weights = round(self.problem, &values, &choice.fine, earlier);
        let plan = Plan::new(values, weights);
        let sqnr = -10.0 * self.simulator.noise(&plan, |_| true, usize::MAX)?.log10();
        Ok(Trial { choice, plan, sqnr })
    }

    /// The values that may have one of `refinements`, by the noise that this would take from the outputs.
    fn ranking(
        &self,
        trial: &Trial,
        refinements: &[Refinement],
    ) -> Result<Vec<(ValueId, Refinement)>, Error> {
        let groups = self.problem.groups;
        let (mut harms, samples) =
            (Vec::new(), RANKING_SAMPLES.max(self.simulator.sample_count() / RANKING_SHARE));
        for &refinement in refinements {
            // Wider values leave the weights as they are, and wider weights the values.
            let mut plan = trial.plan.clone();
            match refinement {
                Refinement::Precision(Precision::Float) => {}
                Refinement::Precision(_) => plan.weights.clear(),
                Refinement::Weights => plan.values = Plan::float(self.problem.graph).values,
            }
            for id in self.candidates(trial, refinement) {
                let is_part =
                    |other| other == id || groups.leader[other] == id && refinement != Refinement::Weights;
                harms.push((self.simulator.noise(&plan, is_part, samples)?, (id, refinement)));
            }
        }
        harms.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(harms.into_iter().map(|(_, candidate)| candidate).collect())
    }

    fn candidates(&self, trial: &Trial, refinement: Refinement) -> Vec<ValueId> {
        let problem @ Problem { graph, groups, overrides, target, .. } = self.problem;
        let Refinement::Precision(precision) = refinement else {
            let layers = trial.plan.weights.keys().copied();
            return layers.filter(|&id| !trial.choice.fine[id] && has_free_width(problem, id)).collect();
        };
        let wide = problem.wide_values();
        let allowed = |&id: &ValueId| {
            let free = overrides[id].precision.is_none() && graph[id].op.grid().is_none();
            let possible = match precision {
                Precision::Int8 | Precision::Int16 => problem.allows_int16(id),
                Precision::Int32 => wide.possible[id] && !overrides[id].has_range(),
                Precision::Float => target.has(precision),
            };
            free && possible
                && trial.choice.precisions[id] < precision
                && trial.plan.values[id] != Repr::Float
        };
        groups.leaders().filter(allowed).collect()
    }
}
