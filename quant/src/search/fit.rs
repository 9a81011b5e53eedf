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
use crate::{Error, Figure, Figures, Goal, Plan, Repr, Samples, Width};

const MOST_TRIALS: usize = 7;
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
    let run = |draft: Draft| -> Result<Trial, Error> {
        let figures = bench.figures(&draft.plan)?;
        judge.report(figures);
        Ok(Trial { draft, figures })
    };
    let mut trials = vec![run(first)?];
    let before = trials[0].figures;
    // int16 takes twice the SRAM.
    let plain = Choice::first(problem);
    if before.sram > limits.sram && plain != trials[0].draft.choice {
        trials.insert(0, run(plain.draft(problem, Some(&trials[0].draft))?)?);
    }

    let Trial { draft: start, figures: measured } = &trials[0];
    let is_settled =
        goal.figure == Figure::Noise && goal.max_cycles.is_none() && binding(*measured, limits).is_empty();
    if !is_settled && measured.sram <= limits.sram {
        // Fitted weights flatter the samples that they were fitted to.
        let probed = if held.count() > 0 { held } else { seen };
        let harms = measure(
            problem,
            &start.choice.precisions,
            &start.plan.weights,
            (probed, thorough_probes(graph)),
        )?;
        let mut ledger = Ledger::new(problem, &harms, &start.choice);
        let is_free = |users: &Vec<ValueId>| {
            has_free_coding(problem, users) && users.iter().all(|&id| start.choice.codings[id].is_none())
        };
        users(graph)
            .into_values()
            .filter(is_free)
            .for_each(|users| ledger.free_weights(&users, &offers(graph, users[0])));
        // Unless cycles count, every value would be int16.
        if goal.figure == Figure::Cycles || goal.max_cycles.is_some() || measured.noise > limits.noise / 2.0 {
            let fits = |id: ValueId| 8.0 * graph[id].ty.size() as f64 <= limits.sram;
            let is_narrow = |id: ValueId| start.choice.precisions[id].width().is_some();
            ledger.free_widths(
                groups.leaders().filter(|&id| is_narrow(id) && fits(id) && has_free_width(problem, id)),
            );
        }
        let (mut record, mut misses) = (Record::new(ledger.at_start(), *measured), 0.0);
        let market = Market::new(ledger, goal.figure);
        while trials.len() < MOST_TRIALS {
            let aim = |figure| limits[figure] * (1.0 - SLACK[figure] * (1.0 + misses));
            let (choice, predicted) =
                market.within(Figures::from_fn(|figure| record.to_predict(figure, aim(figure))));
            if trials.iter().any(|trial| trial.draft.choice == choice) {
                break;
            }
            let trial = run(choice.draft(problem, trials.last().map(|trial| &trial.draft))?)?;
            let measured = trial.figures;
            record.add(predicted, measured);
            trials.push(trial);
            let is_close = |&figure: &Figure| {
                figure != goal.figure && measured[figure] >= limits[figure] * (1.0 - 4.0 * SLACK[figure])
            };
            match binding(measured, limits).is_empty() {
                true if Figure::ALL.iter().any(is_close) => break,
                true => {}
                false => misses += 1.0,
            }
        }
    }

    let excess =
        |trial: &Trial| Figure::ALL.map(|figure| (trial.figures[figure] / limits[figure]).ln().max(0.0));
    // The board's budgets come first: a model that passes them cannot run at all.
    let rank = |trial: &Trial| {
        let [noise, budgets @ ..] = excess(trial);
        [budgets.iter().sum(), noise, trial.figures[goal.figure]]
    };
    let best =
        trials.into_iter().min_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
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
