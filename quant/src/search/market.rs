//! The search among predicted figures.
//!
//! Cycles and flash each get a price in noise, and every layer takes what is cheapest at those prices. Bisection finds
//! the prices at which the predicted figures just keep the limits.

use crate::balance::Ledger;
use crate::choice::Choice;
use crate::{Figure, Figures};

/// A price is the noise, as a share of the first plan's, that is given for all of the first plan's cycles or flash.
/// These are the natural logarithms of the lowest and the highest.
const LOG_PRICES: [f64; 2] = [-12.0, 16.0];
const BISECTIONS: usize = 14;

pub(super) struct Market<'a> {
    ledger: Ledger<'a>,
    /// The first plan's figures.
    unit: Figures,
    goal: Figure,
}

impl<'a> Market<'a> {
    pub(super) fn new(ledger: Ledger<'a>, goal: Figure) -> Self {
        Self { unit: ledger.at_start(), ledger, goal }
    }

    /// The best choice within the limits, or else the nearest.
    pub(super) fn within(&self, limits: Figures) -> (Choice, Figures) {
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
