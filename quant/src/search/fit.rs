//! The best plan within budgets.
//!
//! Cycles and flash each get a price in noise, and every layer takes what is cheapest at those prices. Bisection finds
//! the prices at which the predicted figures just keep the limits. The plan is then really compiled and run, the
//! predictions are corrected by what they missed, and the search begins again.

use graph::{Graph, ValueId};
use itertools::Itertools;

use super::bench::{Bench, Judge};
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
/// A price is the noise, as a share of the first plan's, that is given for all of the first plan's cycles or flash.
/// These are the natural logarithms of the lowest and the highest.
const LOG_PRICES: [f64; 2] = [-12.0, 16.0];
const BISECTIONS: usize = 14;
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
        let market = Market { unit: ledger.at_start(), ledger, goal: goal.figure };
        let (mut predicted, mut measured, mut misses) = (market.unit, *measured, 0.0);
        while trials.len() < MOST_TRIALS {
            let aim = |figure| limits[figure] * (1.0 - SLACK[figure] * (1.0 + misses));
            let choice;
            (choice, predicted) = market.within(Figures::from_fn(|figure| match figure {
                // What else the flash holds stays the same.
                Figure::Flash => aim(figure) - (measured[figure] - predicted[figure]),
                _ => aim(figure) * (predicted[figure] / measured[figure]).max(f64::MIN_POSITIVE),
            }));
            if trials.iter().any(|trial| trial.draft.choice == choice) {
                break;
            }
            let trial = run(choice.draft(problem, trials.last().map(|trial| &trial.draft))?)?;
            measured = trial.figures;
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
            let fitted = Fitted { before, after, held_back: held.count(), layers: coarse_layers(graph, &draft), wide_values: groups.leaders().filter(|&id| matches!(draft.plan.values[id], Repr::Quantized(own) if own.width == Width::Int16)).count() };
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

/// The search among predicted figures.
struct Market<'a> {
    ledger: Ledger<'a>,
    /// The first plan's figures.
    unit: Figures,
    goal: Figure,
}

impl Market<'_> {
    /// The best choice within the limits, or else the nearest.
    fn within(&self, limits: Figures) -> (Choice, Figures) {
        let (outer, inner) = match self.goal {
            Figure::Flash => (Figure::Flash, Figure::Cycles),
            Figure::Noise | Figure::Cycles | Figure::Sram => (Figure::Cycles, Figure::Flash),
        };
        let at_prices = |outer_price: f64, inner_price: f64| {
            let share = |figures: Figures, figure| figures[figure] / self.unit[figure].max(f64::MIN_POSITIVE);
            self.ledger.best(|it| {
                share(it, Figure::Noise) + outer_price * share(it, outer) + inner_price * share(it, inner)
            })
        };
        let [low, high] = LOG_PRICES;
        let at_price = |price: f64| {
            nearest_that_keeps([low, high], |other| at_prices(price, other), |it| it[inner] <= limits[inner])
        };
        match self.goal {
            Figure::Noise => nearest_that_keeps([low, high], at_price, |it| it[outer] <= limits[outer]),
            _ => nearest_that_keeps([high, low], at_price, |it| it.noise <= limits.noise),
        }
    }
}

/// The choice at the price nearest to `wanted` whose figures are `kept`, or else at `safest`. Both are logarithms.
fn nearest_that_keeps(
    [mut wanted, mut safest]: [f64; 2],
    choose: impl Fn(f64) -> (Choice, Figures),
    kept: impl Fn(Figures) -> bool,
) -> (Choice, Figures) {
    let ideal = choose(wanted.exp());
    if kept(ideal.1) {
        return ideal;
    }
    let mut best = choose(safest.exp());
    if !kept(best.1) {
        return best;
    }
    for _ in 0..BISECTIONS {
        let middle = wanted.midpoint(safest);
        match choose(middle.exp()) {
            chosen if kept(chosen.1) => (best, safest) = (chosen, middle),
            _ => wanted = middle,
        }
    }
    best
}
