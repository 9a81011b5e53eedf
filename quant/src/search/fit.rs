//! The best plan within budgets.
//!
//! A market proposes a plan from predicted figures. That is really compiled and run, the predictions are corrected by
//! what they missed, and the search begins again.

use graph::{Graph, ValueId};
use itertools::Itertools;

use super::bench::{Bench, Judge};
use super::market::Market;
use super::record::Record;
use crate::balance::{Ledger, has_free_width};
use crate::choice::{Choice, Draft};
use crate::figures::noise_at;
use crate::harm::{measure, thorough_probes};
use crate::observe::Subset;
use crate::problem::Problem;
use crate::weights::{Coding, has_free_coding, offers, users};
use crate::{Error, Figure, Figures, Goal, Plan, Precision, Repr, Samples, Width};

/// For one set of moves.
const MOST_TRIALS: usize = 6;
/// With fewer samples, calibration needs them all.
const FEWEST_TO_HOLD_BACK: usize = 12;
/// A trial aims this share inside each limit, and more after each miss. One that comes within four times as much
/// ends the search.
const SLACK: Figures = Figures { noise: 0.02, cycles: 0.003, flash: 0.003, sram: 0.0 };

/// What the search chose.
#[derive(Clone, Debug, PartialEq)]
pub struct Fitted {
    /// Of the default plan, and of the chosen one.
    pub before: Figures,
    pub after: Figures,
    /// How many samples calibration did not see.
    pub held_back: usize,
    /// The layers with coarser weights than 8 bits, the bits that each weight takes there, and whether they were pruned.
    pub layers: Vec<(String, f64, bool)>,
    /// How many values are int16.
    pub wide_values: usize,
}

/// The samples for calibration, and the quarter that only judges the result. That of a stream is its end.
pub(crate) fn hold_back<'a>(graph: &Graph, samples: &'a dyn Samples) -> [Subset<'a>; 2] {
    let count = samples.count();
    let is_held = |index: usize| {
        count >= FEWEST_TO_HOLD_BACK
            && if graph.states.is_empty() { index % 4 == 3 } else { 4 * index >= 3 * count }
    };
    [false, true].map(|held| Subset::new(samples, (0..count).filter(|&index| is_held(index) == held)))
}

struct Trial {
    draft: Draft,
    figures: Figures,
}

/// The plans that have been compiled and run.
struct Search<'a> {
    problem: Problem<'a>,
    bench: Bench<'a>,
    judge: &'a dyn Judge,
    goal: Figure,
    limits: Figures,
    trials: Vec<Trial>,
}

impl Search<'_> {
    fn run(&self, draft: Draft) -> Result<Trial, Error> {
        let figures = self.bench.figures(&draft.plan)?;
        self.judge.report(figures);
        Ok(Trial { draft, figures })
    }

    fn counts_cycles(&self) -> bool {
        self.goal == Figure::Cycles || self.limits.cycles.is_finite()
    }

    /// Runs another plan to start from, unless it is the last one again.
    fn add_start(&mut self, choice: Choice) -> Result<(), Error> {
        let last = self.trials.last().map(|trial| &trial.draft);
        if last.is_none_or(|last| last.choice != choice) {
            self.trials.push(self.run(choice.draft(self.problem, last)?)?);
        }
        Ok(())
    }

    /// Tries what the moves of `ledger` lead to, until a plan comes close to a limit from within. The ledger's start
    /// had the `measured` figures.
    fn pursue(&mut self, ledger: Ledger<'_>, measured: Figures) -> Result<(), Error> {
        let Self { problem, goal, limits, .. } = *self;
        let (mut record, mut misses) = (Record::new(ledger.at_start(), measured), 0.0);
        let market = Market::new(ledger, goal);
        for _ in 0..MOST_TRIALS {
            let aim = |figure| limits[figure] * (1.0 - SLACK[figure] * (1.0 + misses));
            let (choice, predicted) =
                market.within(Figures::from_fn(|figure| record.to_predict(figure, aim(figure))));
            if self.trials.iter().any(|trial| trial.draft.choice == choice) {
                break;
            }
            let trial = self.run(choice.draft(problem, self.trials.last().map(|trial| &trial.draft))?)?;
            let measured = trial.figures;
            record.add(predicted, measured);
            self.trials.push(trial);
            let is_close = |&figure: &Figure| {
                figure != goal && measured[figure] >= limits[figure] * (1.0 - 4.0 * SLACK[figure])
            };
            match binding(measured, limits).is_empty() {
                true if Figure::ALL.iter().any(is_close) => break,
                true => {}
                false => misses += 1.0,
            }
        }
        Ok(())
    }

    /// Starts from the trial at this place. Each layer's weights may be coarser and, if `frees_widths`, each value may
    /// be int8 or int16.
    fn explore(&mut self, place: usize, probed: &dyn Samples, frees_widths: bool) -> Result<(), Error> {
        let Self { problem: problem @ Problem { graph, groups, .. }, limits, .. } = *self;
        let Trial { draft: Draft { ref choice, ref plan }, figures } = self.trials[place];
        let harms = measure(problem, &choice.precisions, &plan.weights, (probed, thorough_probes(graph)))?;
        let start = choice.clone();
        let is_free = |users: &Vec<ValueId>| {
            has_free_coding(problem, users) && users.iter().all(|&id| start.codings[id].is_none())
        };
        let layers = users(graph).into_values().filter(is_free).map(|users| (offers(graph, users[0]), users));
        let layers = layers.collect_vec();
        let ledger = |free: &[ValueId]| {
            let mut ledger = Ledger::new(problem, &harms, &start);
            layers.iter().for_each(|(offers, users)| ledger.free_weights(users, offers));
            ledger.free_widths(free.iter().copied());
            ledger
        };
        let is_free = |&id: &ValueId| {
            let fits = 8.0 * graph[id].ty.size() as f64 <= limits.sram;
            frees_widths && fits && start.precisions[id].width().is_some() && has_free_width(problem, id)
        };
        let free = groups.leaders().filter(is_free).collect_vec();
        self.pursue(ledger(&free), figures)?;

        // The cycles of int16 are the least sure of the predictions, so the plans with no more of it get a turn too.
        let (narrow, wide): (Vec<_>, Vec<_>) =
            free.into_iter().partition(|&id| start.precisions[id] == Precision::Int8);
        let has_widened =
            |trial: &Trial| narrow.iter().any(|&id| trial.draft.choice.precisions[id] != Precision::Int8);
        if self.counts_cycles() && self.trials.iter().any(has_widened) {
            self.pursue(ledger(&wide), figures)?;
        }
        Ok(())
    }
}

/// `first` is the default's plan.
pub(crate) fn fit(
    problem: Problem<'_>,
    ([seen, held], judge): (&[Subset<'_>; 2], &dyn Judge),
    first: Draft,
    goal: Goal,
) -> Result<(Plan, Fitted), Error> {
    let Problem { graph, groups, options, .. } = problem;
    let limit = |most: Option<u64>| most.map_or(f64::INFINITY, |most| most as f64);
    let limits = Figures {
        noise: options.min_sqnr.map_or(f64::INFINITY, noise_at),
        cycles: limit(goal.max_cycles),
        flash: limit(goal.max_flash),
        sram: limit(goal.max_sram),
    };
    let sets = [seen as &dyn Samples, held].into_iter().filter(|set| set.count() > 0).collect_vec();
    let bench = Bench::new(graph, judge, &sets)?;
    let mut search = Search { problem, bench, judge, goal: goal.figure, limits, trials: Vec::new() };
    search.trials.push(search.run(first)?);
    let before = search.trials[0].figures;
    let is_settled =
        goal.figure == Figure::Noise && goal.max_cycles.is_none() && binding(before, limits).is_empty();
    if !is_settled {
        // int16 takes twice the SRAM.
        if before.sram > limits.sram {
            search.add_start(Choice::first(problem))?;
        }
        // 16-bit weights are two layers and their sum, which the predictions do not know.
        let mut lean = search.trials[search.trials.len() - 1].draft.choice.clone();
        graph.nodes().for_each(|(id, _)| _ = lean.codings[id].take_if(|coding| *coding == Coding::Bits(16)));
        search.add_start(lean)?;

        // Fitted weights flatter the samples that they were fitted to.
        let (probed, count) = (if held.count() > 0 { held } else { seen }, search.trials.len());
        let starts = search.trials.iter().positions(|start| start.figures.sram <= limits.sram).collect_vec();
        for &start in &starts {
            // Unless cycles count, every value would be int16.
            let is_noisy = search.trials[start].figures.noise > limits.noise / 2.0;
            search.explore(start, probed, search.counts_cycles() || is_noisy)?;
        }
        // The nearest plan is the most accurate within the budgets. That does not depend on the SQNR that was asked
        // for, so a user who then asks for its SQNR gets it.
        let misses = |trial: &Trial| !binding(trial.figures, limits).is_empty();
        if limits.noise.is_finite() && search.trials.iter().all(misses) {
            search.trials.truncate(count);
            (search.goal, search.limits.noise) = (Figure::Noise, f64::INFINITY);
            starts.into_iter().try_for_each(|start| search.explore(start, probed, true))?;
        }
    }

    let excess =
        |trial: &Trial| Figure::ALL.map(|figure| (trial.figures[figure] / limits[figure]).ln().max(0.0));
    // The board's budgets come first: a model that passes them cannot run at all.
    let rank = |trial: &Trial| {
        let [noise, budgets @ ..] = excess(trial);
        [budgets.iter().sum(), noise, trial.figures[goal.figure]]
    };
    let best = search
        .trials
        .into_iter()
        .min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
    let Trial { draft, figures: after } = best.expect("the default was tried");
    match binding(after, limits) {
        binding if binding.is_empty() => {
            let is_wide = |&id: &ValueId| matches!(draft.plan.values[id], Repr::Quantized(own) if own.width == Width::Int16);
            let (layers, wide_values) =
                (coarse_layers(graph, &draft), groups.leaders().filter(is_wide).count());
            let fitted = Fitted { before, after, held_back: held.count(), layers, wide_values };
            Ok((draft.plan, fitted))
        }
        binding => Err(Error::NothingFits { nearest: after, binding }),
    }
}

/// The limits that these figures pass.
fn binding(figures: Figures, limits: Figures) -> Vec<Figure> {
    Figure::ALL.into_iter().filter(|&figure| figures[figure] > limits[figure]).collect()
}

fn coarse_layers(graph: &Graph, Draft { choice, plan }: &Draft) -> Vec<(String, f64, bool)> {
    let layer = |(&id, weights): (&ValueId, &crate::Weights)| match choice.codings[id]? {
        Coding::Steps { is_pruned, .. } => {
            Some((graph[id].origin.label().to_owned(), crate::weights::bits_of(&weights.codes), is_pruned))
        }
        Coding::Bits(_) => None,
    };
    plan.weights.iter().filter_map(layer).unique_by(|(label, ..)| label.clone()).collect()
}
