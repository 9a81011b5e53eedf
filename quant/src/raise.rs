//! Mixed precision: raising the most harmful layers until the outputs are accurate enough.

use std::fmt;

use graph::{ValueId, ValueMap};
use itertools::Itertools;

use crate::pins::grid_of;
use crate::planner::Planner;
use crate::simulate::Simulator;
use crate::{Error, Plan, Precision, Repr, Samples};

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
    planner: &'a Planner<'a>,
    simulator: Simulator<'a>,
}

impl Planner<'_> {
    /// Raises values to int16, and then to float where the target has it, until the outputs reach `least` dB.
    pub(crate) fn raise(&self, samples: &dyn Samples, least: f64) -> Result<(Plan, Raised), Error> {
        let search = Search { planner: self, simulator: Simulator::new(self.graph, samples)? };
        let mut best = search.trial(self.precisions())?;
        let (before, goal) = (best.sqnr, least + MARGIN_DB);
        let mut raised = Vec::new();
        for precision in [Precision::Int16, Precision::Float] {
            if best.sqnr >= goal {
                break;
            }
            let ranking = search.ranking(&best, precision)?;
            let start = best.precisions.clone();
            let with_first = |count: usize| {
                let mut precisions = start.clone();
                ranking[..count].iter().for_each(|&id| precisions[id] = precision);
                search.trial(precisions)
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
            let help = match (self.options.weight_bits, self.abilities.int16) {
                (..8, _) => "ask for less, or give the weights more bits",
                (_, false) => "ask for less, or choose a target with int16, such as TOSA-1.0+INT+int16",
                (_, true) => "ask for less, try --effort high, or choose a target with floats, such as vgf",
            };
            let best = best.sqnr;
            return Err(Error::Other(format!(
                "{least} dB cannot be reached: with every layer raised, the SQNR is {best:.1} dB\n  help: {help}"
            )));
        }
        let label = |leader: ValueId| self.graph[self.groups.members[leader][0]].origin.label().to_owned();
        let layers = raised.into_iter().map(|leader| (label(leader), best.precisions[leader]));
        Ok((best.plan, Raised { layers: layers.unique().collect(), before, after: best.sqnr }))
    }
}

impl Search<'_> {
    fn trial(&self, precisions: ValueMap<Precision>) -> Result<Trial, Error> {
        let plan = self.planner.plan(&precisions)?;
        let sqnr = -10.0 * self.simulator.noise(&plan, |_| true, usize::MAX)?.log10();
        Ok(Trial { precisions, plan, sqnr })
    }

    /// The leaders that may be raised to `precision`, by the noise that this would take from the outputs.
    fn ranking(&self, trial: &Trial, precision: Precision) -> Result<Vec<ValueId>, Error> {
        let Planner { graph, groups, choices, abilities, .. } = *self.planner;
        let mut plan = trial.plan.clone();
        if precision != Precision::Float {
            // Wider values leave the weights as they are.
            plan.weights.clear();
        }
        let allowed = |&id: &ValueId| {
            let free = choices[id].precision.is_none() && grid_of(&graph[id].op).is_none();
            let possible =
                if precision == Precision::Float { abilities.float } else { self.planner.allows_int16(id) };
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
