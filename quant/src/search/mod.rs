//! Mixed precision: raising the most harmful layers until the outputs are accurate enough.

mod simulate;

use std::collections::BTreeMap;
use std::fmt;

use graph::{ValueId, ValueMap};
use itertools::Itertools;

pub(crate) use self::simulate::Simulator;
use crate::assign::{assign, precisions};
use crate::problem::Problem;
use crate::weights::round;
use crate::{Error, Plan, Precision, Remedy, Repr, Samples, Weights};

/// The integer arithmetic inside a softmax or a norm is not simulated, so the search aims this much higher.
const MARGIN_DB: f64 = 0.5;
/// How many samples rank the layers.
const RANKING_SAMPLES: usize = 4;

/// What the search for mixed precision did.
#[derive(Clone, Debug, PartialEq)]
pub struct Raised {
    /// The layers by name, the most harmful first.
    pub layers: Vec<(String, Precision)>,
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

/// One plan that was tried.
struct Trial {
    precisions: ValueMap<Precision>,
    plan: Plan,
    sqnr: f64,
}

struct Search<'a> {
    problem: Problem<'a>,
    simulator: Simulator<'a>,
}

/// Raises values to int16, and then to float where the target has it, until the outputs reach `least` dB.
pub(crate) fn raise(
    problem: Problem<'_>,
    samples: &dyn Samples,
    least: f64,
) -> Result<(Plan, Raised), Error> {
    let search = Search { problem, simulator: Simulator::new(problem.graph, problem.target, samples)? };
    let mut best = search.trial(precisions(problem), &BTreeMap::new())?;
    let (before, goal) = (best.sqnr, least + MARGIN_DB);
    let mut raised = Vec::new();
    for precision in [Precision::Int16, Precision::Float] {
        if best.sqnr >= goal {
            break;
        }
        let ranking = search.ranking(&best, precision)?;
        let (start, weights) = (best.precisions.clone(), best.plan.weights.clone());
        let with_first = |count: usize| {
            let mut precisions = start.clone();
            ranking[..count].iter().for_each(|&id| precisions[id] = precision);
            search.trial(precisions, &weights)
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
            (_, true) => vec![Remedy::MoreEffort, Remedy::TargetWith(Precision::Float)],
        };
        return Err(Error::OutOfReach { wanted: least, reached: best.sqnr, remedies });
    }
    let label = |leader: ValueId| problem.graph[problem.groups.members[leader][0]].origin.label().to_owned();
    let layers = raised.into_iter().map(|leader| (label(leader), best.precisions[leader]));
    Ok((best.plan, Raised { layers: layers.unique().collect(), before, after: best.sqnr }))
}

impl Search<'_> {
    fn trial(
        &self,
        precisions: ValueMap<Precision>,
        earlier: &BTreeMap<ValueId, Weights>,
    ) -> Result<Trial, Error> {
        let values = assign(self.problem, &precisions)?;
        let weights = round(self.problem, &values, earlier);
        let plan = Plan::new(values, weights);
        let sqnr = -10.0 * self.simulator.noise(&plan, |_| true, usize::MAX)?.log10();
        Ok(Trial { precisions, plan, sqnr })
    }

    /// The leaders that may be raised to `precision`, by the noise that this would take from the outputs.
    fn ranking(&self, trial: &Trial, precision: Precision) -> Result<Vec<ValueId>, Error> {
        let Problem { graph, groups, overrides, target, .. } = self.problem;
        let mut plan = trial.plan.clone();
        if precision != Precision::Float {
            // Wider values leave the weights as they are.
            plan.weights.clear();
        }
        let allowed = |&id: &ValueId| {
            let free = overrides[id].precision.is_none() && graph[id].op.grid().is_none();
            let possible = if precision == Precision::Float {
                target.has(precision)
            } else {
                self.problem.allows_int16(id)
            };
            free && possible && trial.precisions[id] < precision && plan.values[id] != Repr::Float
        };
        let harm = |leader| {
            Ok((self.simulator.noise(&plan, |id| groups.leader[id] == leader, RANKING_SAMPLES)?, leader))
        };
        let mut harms = groups.leaders().filter(allowed).map(harm).collect::<Result<Vec<_>, Error>>()?;
        harms.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(harms.into_iter().map(|(_, leader)| leader).collect())
    }
}
