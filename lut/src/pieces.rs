//! An int16 function that is right on every code, in as few operators as its measured error allows.

use crate::goal::{Goal, code_at};
use crate::lines::Lines;
use crate::patch::Patch;
use crate::periodic::{Period, Periodic};
use crate::{Codes, INT16, knots, sample};

/// The error in steps that is not worth more operators. A smooth activation stays within it on one table.
pub const TOLERANCE: f64 = 8.0;
const MOST_PATCHES: usize = 8;
/// The operations that an NPU spends on a patch.
const PATCH_COST: usize = 3;

/// What the caller knows of a function from the way that it is written.
#[derive(Clone, Debug)]
pub struct Hints {
    /// If it has jumps, its level stretches must be exact, so that no result lies between two of them.
    pub jumps: bool,
    /// The ways in which it may repeat itself. Each is tried, and measured.
    pub periods: Vec<Period>,
}

/// A first approximation, and patches that are added to it in turn. Each sum saturates.
#[derive(Clone, Debug, PartialEq)]
pub struct Pieces {
    pub base: Base,
    pub patches: Vec<Patch>,
    /// The greatest distance, over all input codes, from the exact saturated value. In output steps.
    pub worst_error: f64,
    /// Whether some code is further off than it should be, since no pieces could follow the function.
    pub falls_short: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Base {
    Table(Vec<i16>),
    /// A table of half the function, so that its knots can lie beyond the range in which the result saturates.
    Halved(Vec<i16>),
    Lines(Lines),
    Periodic(Periodic),
}

impl Base {
    fn at(&self, code: i64) -> i64 {
        match self {
            Self::Table(knots) => knots::look_up(knots, code),
            Self::Halved(knots) => knots::saturated(2 * knots::look_up(knots, code)),
            Self::Lines(lines) => lines.at(code),
            Self::Periodic(periodic) => periodic.at(code),
        }
    }

    /// About how many operations an NPU spends on it.
    fn cost(&self) -> usize {
        match self {
            Self::Table(_) => 1,
            Self::Halved(_) => 2,
            Self::Lines(Lines { slopes: None, .. }) => 8,
            Self::Lines(_) => 12,
            Self::Periodic(Periodic { knots: None, .. }) => 5,
            Self::Periodic(_) => 9,
        }
    }
}

impl Pieces {
    /// The result for an input code, before it is cut to the output's range.
    pub fn at(&self, code: i16) -> i16 {
        let code = code.into();
        self.patches.iter().fold(self.base.at(code), |result, patch| patch.added(code, result)) as i16
    }

    fn cost(&self) -> usize {
        self.base.cost() + PATCH_COST * self.patches.len()
    }
}

struct Attempt {
    pieces: Pieces,
    /// The summed squared errors, or zero if it meets the goal.
    shortfall: f64,
}

impl Attempt {
    fn new(goal: &Goal, base: Base, most_patches: usize) -> Self {
        let mut results: Vec<_> = (0..goal.exact.len()).map(|place| base.at(code_at(place))).collect();
        let mut patches = Vec::new();
        while patches.len() < most_patches
            && let Some(patch) = Patch::next(goal, &results)
        {
            for (place, result) in results.iter_mut().enumerate() {
                *result = patch.added(code_at(place), *result);
            }
            patches.push(patch);
        }
        let falls_short = goal.first_miss(|place| results[place]).is_some();
        let worst_error = goal.errors(&results).fold(0.0, f64::max);
        Self {
            pieces: Pieces { base, patches, worst_error, falls_short },
            shortfall: if falls_short { goal.errors(&results).map(|error| error * error).sum() } else { 0.0 },
        }
    }
}

/// The cheapest pieces that are within `tolerance` steps of `f` on every code. If there are none, an operator must
/// pay for itself in error. Both zero points are 0, and NaN is treated as by [`int8`](crate::int8).
pub fn pieces(f: impl Fn(f64) -> f64, input: Codes, output: Codes, hints: &Hints, tolerance: f64) -> Pieces {
    let Codes { min, max, .. } = output.within(&INT16);
    let doubled = Codes { scale: 2.0 * output.scale, min: *INT16.start(), max: *INT16.end(), ..output };
    let halves = sample::steps(&f, INT16, input, doubled);
    let unlimited: Vec<_> = halves.iter().map(|half| 2.0 * half).collect();
    let goal = Goal::new(&unlimited, [min, max], tolerance, hints.jumps);
    let zero = halves.len() / 2;
    let fitted = Base::Table(knots::fit(&goal.exact, zero, min, max).entries);
    let alone = Attempt::new(&goal, fitted.clone(), 0);
    if !alone.pieces.falls_short {
        return alone.pieces;
    }
    // Fitting spreads the error of a jump over its neighbours, which a patch would then have to cover.
    let sampled = Base::Table(knots::nearest(knots::samples(&goal.exact).into_iter()));
    let halved =
        (unlimited != goal.exact).then(|| knots::fit(&halves, zero, doubled.min, doubled.max).entries);
    let periodic =
        hints.periods.iter().filter_map(|&period| Periodic::fit(&f, &goal.exact, period, input, output));
    let bases =
        [fitted, sampled, Base::Lines(Lines::fit(&goal.exact))].into_iter().chain(halved.map(Base::Halved));
    let mut best = alone;
    for base in bases.chain(periodic.map(Base::Periodic)) {
        let spare = best.pieces.cost().saturating_sub(base.cost() + 1) / PATCH_COST;
        for most_patches in [0, if best.pieces.falls_short { MOST_PATCHES } else { spare }] {
            let attempt = Attempt::new(&goal, base.clone(), most_patches);
            let rank = |it: &Attempt| (it.shortfall * it.pieces.cost() as f64, it.pieces.cost());
            if rank(&attempt) < rank(&best) {
                best = attempt;
            }
        }
    }
    best.pieces
}
