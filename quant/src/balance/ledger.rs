//! The predicted figures of a choice, and a local search for the choice whose figures are best.

use graph::{Op, ValueId, ValueMap};
use itertools::Itertools;

use super::cycles::Cycles;
use crate::analysis::Role;
use crate::choice::Choice;
use crate::harm::Harm;
use crate::problem::Problem;
use crate::weights::{Coding, Offer, users};
use crate::{Figures, Precision, Width};

/// Each sweep tries every move. Two or three are usual.
const MOST_SWEEPS: usize = 8;

pub(crate) struct Ledger<'a> {
    problem: Problem<'a>,
    harms: &'a ValueMap<Harm>,
    cycles: Cycles<'a>,
    start: Entries,
    moves: Vec<Move>,
    /// For each convolution, its part of the weights that it shares.
    weight_counts: ValueMap<f64>,
}

/// A choice, with what it makes of each convolution's weights.
#[derive(Clone)]
struct Entries {
    precisions: ValueMap<Precision>,
    offers: ValueMap<Option<Offer>>,
}

struct Move {
    /// Leaders, or the convolutions that share a weight.
    subjects: Vec<ValueId>,
    change: Change,
    /// The nodes whose figures it changes.
    affected: Vec<ValueId>,
}

#[derive(Clone, Copy)]
enum Change {
    Precision(Precision),
    Weights(Offer),
}

impl Entries {
    /// Whether that changed anything.
    fn set(&mut self, id: ValueId, change: Change) -> bool {
        match change {
            Change::Precision(precision) => {
                std::mem::replace(&mut self.precisions[id], precision) != precision
            }
            Change::Weights(offer) => {
                self.offers[id].replace(offer).map(|old| old.coding) != Some(offer.coding)
            }
        }
    }

    fn get(&self, id: ValueId, like: Change) -> Change {
        match like {
            Change::Precision(_) => Change::Precision(self.precisions[id]),
            Change::Weights(offer) => Change::Weights(self.offers[id].unwrap_or(offer)),
        }
    }
}

impl<'a> Ledger<'a> {
    /// One in which nothing may change yet.
    pub(crate) fn new(problem: Problem<'a>, harms: &'a ValueMap<Harm>, start: &Choice) -> Self {
        let Problem { graph, options, overrides, target, .. } = problem;
        let (mut offers, mut weight_counts) = (graph.table(None), graph.table(0.0));
        for (weight, users) in users(graph) {
            for &id in &users {
                let bits = match start.codings[id] {
                    Some(Coding::Bits(bits)) => bits,
                    Some(Coding::Steps { .. }) | None => {
                        overrides[id].weight_bits.unwrap_or(options.weight_bits)
                    }
                };
                offers[id] = Some(Offer {
                    coding: start.codings[id],
                    noise: harms[id].weights,
                    ..Offer::typical(bits)
                });
                weight_counts[id] = graph[weight].ty.size() as f64 / users.len() as f64;
            }
        }
        let start = Entries { precisions: start.precisions.clone(), offers };
        Self { problem, harms, cycles: Cycles::new(graph, target), start, moves: Vec::new(), weight_counts }
    }

    /// Lets these leaders be int8 or int16. They change one at a time, and all around one node at once, since
    /// operands of unlike widths need a conversion.
    pub(crate) fn free_widths(&mut self, leaders: impl Iterator<Item = ValueId>) {
        let Problem { graph, groups, .. } = self.problem;
        let mut is_free = graph.table(false);
        leaders.for_each(|id| is_free[id] = true);
        let alone = graph.nodes().map(|(id, _)| vec![id]);
        let around = graph.nodes().map(|(id, node)| node.operands.iter().copied().chain([id]).collect());
        let sets = alone.chain(around).map(|values| {
            values
                .into_iter()
                .map(|id| groups.leader[id])
                .filter(|&id| is_free[id])
                .sorted()
                .dedup()
                .collect_vec()
        });
        for subjects in sets.filter(|set| !set.is_empty()).unique() {
            let touching =
                |&id: &ValueId| groups.members[id].iter().copied().chain(groups.outside_readers(id));
            let affected = subjects.iter().flat_map(touching).unique().collect_vec();
            self.moves.extend([Precision::Int8, Precision::Int16].map(|precision| Move {
                subjects: subjects.clone(),
                change: Change::Precision(precision),
                affected: affected.clone(),
            }));
        }
    }

    /// Lets the convolutions that share a weight take any of these offers. The first is the one whose harm was measured.
    pub(crate) fn free_weights(&mut self, users: &[ValueId], offers: &[Offer]) {
        let harm = users.iter().map(|&id| self.harms[id].weights).sum::<f64>() / users.len() as f64;
        let priced =
            offers.iter().map(|&offer| Offer { noise: harm * offer.noise / offers[0].noise, ..offer });
        // Weights that 8 bits hold exactly, or that no probe reached, do not show what coarser ones would cost.
        for (place, offer) in priced.enumerate().filter(|(_, offer)| offer.noise.is_normal()) {
            if place == 0 {
                users.iter().for_each(|&id| self.start.offers[id] = Some(offer));
            }
            self.moves.push(Move {
                subjects: users.to_vec(),
                change: Change::Weights(offer),
                affected: users.to_vec(),
            });
        }
    }

    pub(crate) fn at_start(&self) -> Figures {
        total(&self.shares(&self.start))
    }

    /// The choice with the least `cost` that the moves lead to, from the start or from int16 throughout.
    pub(crate) fn best(&self, cost: impl Fn(Figures) -> f64) -> (Choice, Figures) {
        let mut widest = self.start.clone();
        let mut has_widths = false;
        for Move { subjects, change, .. } in &self.moves {
            if let Change::Precision(Precision::Int16) = change {
                subjects.iter().for_each(|&id| has_widths |= widest.set(id, *change));
            }
        }
        let starts = [self.start.clone()].into_iter().chain(has_widths.then_some(widest));
        let ends = starts.map(|start| self.descend(start, &cost));
        let (Entries { precisions, offers }, figures) =
            ends.min_by(|a, b| cost(a.1).total_cmp(&cost(b.1))).expect("there is a start");
        (
            Choice { precisions, codings: offers.iter().map(|(_, offer)| offer.as_ref()?.coding).collect() },
            figures,
        )
    }

    fn descend(&self, mut entries: Entries, cost: &impl Fn(Figures) -> f64) -> (Entries, Figures) {
        let mut shares = self.shares(&entries);
        for _ in 0..MOST_SWEEPS {
            let (mut figures, mut has_moved) = (total(&shares), false);
            for &Move { ref subjects, change, ref affected } in &self.moves {
                let before = subjects.iter().map(|&id| (id, entries.get(id, change))).collect_vec();
                if subjects.iter().filter(|&&id| entries.set(id, change)).count() == 0 {
                    continue;
                }
                let changed = affected.iter().map(|&id| (id, self.share(&entries, id))).collect_vec();
                let after = changed.iter().fold(figures, |sum, &(id, share)| sum + (share - shares[id]));
                if cost(after) < cost(figures) - 1e-9 * cost(figures).abs() {
                    changed.into_iter().for_each(|(id, share)| shares[id] = share);
                    (figures, has_moved) = (after, true);
                } else {
                    before.into_iter().for_each(|(id, change)| _ = entries.set(id, change));
                }
            }
            if !has_moved {
                break;
            }
        }
        (entries, total(&shares))
    }

    fn shares(&self, entries: &Entries) -> ValueMap<Figures> {
        self.problem.graph.nodes().map(|(id, _)| self.share(entries, id)).collect()
    }

    /// One node's part of the figures. SRAM is no sum, and is left out.
    fn share(&self, Entries { precisions, offers }: &Entries, id: ValueId) -> Figures {
        let (Problem { graph, groups, .. }, offer) = (self.problem, offers[id]);
        let width = |id: ValueId| match groups.roles[id] {
            Role::Exact | Role::Constant => Width::Int8,
            Role::Leader | Role::Copy | Role::Feeder => {
                precisions[groups.leader[id]].width().unwrap_or(Width::Int16)
            }
        };
        let table = match (&graph[id].op, &graph[id].operands[..]) {
            (Op::Gather { .. }, &[table, _]) if graph.holds_constant(table) => graph[table].ty.size(),
            _ => 0,
        };
        let weight_bits = offer.map_or(0.0, |offer| offer.bits * self.weight_counts[id]);
        Figures {
            noise: self.harms[id].at(precisions[id]) + offer.map_or(0.0, |offer| offer.noise),
            cycles: self.cycles.of(
                id,
                graph[id].operands.iter().map(|&x| width(x)).collect(),
                width(id),
                offer,
            ),
            flash: (weight_bits + table as f64 * f64::from(width(id).bits())) / 8.0,
            sram: 0.0,
        }
    }
}

fn total(shares: &ValueMap<Figures>) -> Figures {
    shares.iter().fold(Figures::default(), |sum, (_, &share)| sum + share)
}
