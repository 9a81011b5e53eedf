//! The decisions that a plan follows from.

use graph::ValueMap;

use crate::assign::{assign, fine_layers, precisions};
use crate::problem::Problem;
use crate::weights::{Coding, round};
use crate::{Error, Plan, Precision};

#[derive(Clone, PartialEq)]
pub(crate) struct Choice {
    /// For each leader.
    pub precisions: ValueMap<Precision>,
    /// For each convolution whose weights do not have the width in the options.
    pub codings: ValueMap<Option<Coding>>,
}

/// A choice, carried out.
pub(crate) struct Draft {
    pub choice: Choice,
    pub plan: Plan,
}

impl Choice {
    /// What the options and the graph's structure say.
    pub(crate) fn first(problem: Problem<'_>) -> Self {
        let precisions = precisions(problem);
        let fine = fine_layers(problem, &precisions);
        Self {
            precisions,
            codings: fine.iter().map(|(_, is_fine)| is_fine.then_some(Coding::Bits(16))).collect(),
        }
    }

    /// Takes from `earlier` the weights that would come out the same.
    pub(crate) fn draft(self, problem: Problem<'_>, earlier: Option<&Draft>) -> Result<Draft, Error> {
        let values = problem.trace.stage("assign", || assign(problem, &self.precisions))?;
        let kept = earlier.iter().flat_map(|earlier| {
            let unchanged = earlier
                .plan
                .weights
                .iter()
                .filter(|&(&id, _)| earlier.choice.codings[id] == self.codings[id]);
            unchanged.map(|(&id, weights)| (id, weights))
        });
        let kept = kept.collect();
        let weights = problem.trace.stage("round", || round(problem, &values, &self.codings, &kept));
        Ok(Draft { choice: self, plan: Plan::new(values, weights) })
    }
}
