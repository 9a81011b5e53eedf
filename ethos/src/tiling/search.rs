//! Choosing the regions and their tiles: a shortest path through the steps, on which nothing takes too much SRAM.

use std::collections::HashMap;
use std::ops::Range;

use itertools::{Itertools, iproduct};
use tosa::TensorId;

use super::memory::{Buffer, Needs};
use super::region::{Region, Spans};
use crate::Accelerator;
use crate::cost::{Machine, Memory};
use crate::steps::Steps;

/// The numbers of tiles that are tried, along each side.
const COUNTS: [usize; 10] = [1, 2, 3, 4, 5, 6, 8, 12, 16, 24];
/// Each tile adds its commands to the flash.
const MOST_TILES: usize = 48;
/// Beyond so many steps, a tile's overlap is the whole image.
const MOST_STEPS: usize = 48;

#[derive(Clone)]
pub(super) struct Choice {
    pub(super) steps: Range<usize>,
    /// The tiles along the height, and along the width.
    pub(super) grid: [usize; 2],
}

/// One way to tile a region.
struct Tiling {
    grid: [usize; 2],
    bytes: u64,
    /// Beyond those of the whole tensors.
    cycles: f64,
}

pub(super) struct Search<'s> {
    steps: &'s Steps<'s>,
    machine: Machine,
    needs: Needs,
    /// Of each operator, by its result.
    cycles: HashMap<TensorId, f64>,
    /// For each range of steps that was looked at.
    tilings: HashMap<Range<usize>, Vec<Tiling>>,
}

impl<'s> Search<'s> {
    pub(super) fn new(steps: &'s Steps<'s>, accelerator: Accelerator) -> Self {
        let (graph, machine) = (steps.graph, Machine::new(accelerator, Memory::default()));
        let whole = |id| {
            let [rows, columns, _] = steps.image(id);
            Buffer { rows, row_bytes: columns as u64 * steps.pixel_bytes(id) }
        };
        let outputs = graph.outputs().iter().map(|&id| steps.storage(id)).collect_vec();
        let cycles = machine.by_result(graph);
        Self {
            steps,
            machine,
            needs: Needs::of(&steps.all, &outputs, whole),
            cycles,
            tilings: HashMap::new(),
        }
    }

    pub(super) fn within(&mut self, limit: u64) -> Option<Vec<Choice>> {
        let count = self.steps.all.len();
        // For each step, the cheapest way from there to the end.
        let mut from: Vec<Option<(f64, Vec<Choice>)>> = vec![None; count];
        from.push(Some((0.0, Vec::new())));
        for first in (0..count).rev() {
            let cascades = self.needs.cascades[first].iter().zip(&from[first + 1..]);
            let mut ways = cascades
                .filter(|&(&need, _)| need <= limit)
                .filter_map(|(_, rest)| rest.clone())
                .collect_vec();
            let too_large =
                (first..count).find(|&step| self.needs.cascades[step][0] > limit).unwrap_or(count);
            for (end, rest) in from.iter().enumerate().take(first + MOST_STEPS + 1).skip(too_large + 1) {
                let Some((later, rest)) = rest.as_ref().filter(|_| self.held(&(first..end)) < limit) else {
                    continue;
                };
                let fitting = self.tilings(first..end).iter().filter(|tiling| tiling.bytes <= limit);
                if let Some(&Tiling { grid, cycles, .. }) =
                    fitting.min_by(|a, b| a.cycles.total_cmp(&b.cycles))
                {
                    ways.push((cycles + later, [&[Choice { steps: first..end, grid }], &rest[..]].concat()));
                }
            }
            from[first] = ways.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        }
        from.swap_remove(0).map(|(_, choices)| choices)
    }

    /// To within a few percent, since the last of them cost the most cycles.
    pub(super) fn smallest(&mut self) -> Vec<Choice> {
        let (mut too_little, mut enough, mut best) = (0, self.needs.peak(), Vec::new());
        while enough - too_little > enough / 32 + 1 {
            let limit = too_little.midpoint(enough);
            match self.within(limit) {
                Some(choices) => (enough, best) = (limit, choices),
                None => too_little = limit,
            }
        }
        best
    }

    /// The bytes that stay whole while these steps run in tiles: all that came before, and their result.
    fn held(&self, range: &Range<usize>) -> u64 {
        self.needs.waiting[range.start] + self.steps.bytes(self.steps.all[range.end - 1].output)
    }

    fn tilings(&mut self, range: Range<usize>) -> &[Tiling] {
        if !self.tilings.contains_key(&range) {
            let all = Region::new(self.steps, range.clone()).map(|region| {
                let along = |side| {
                    COUNTS
                        .iter()
                        .filter_map(|&count| Some(Lengths::of(&region.spans(side, count)?)))
                        .collect_vec()
                };
                let [rows, columns] = [0, 1].map(along);
                let grids = iproduct!(&rows, &columns)
                    .filter(|(a, b)| (2..=MOST_TILES).contains(&(a.count * b.count)));
                grids.map(|(rows, columns)| self.tiling(&region, [rows, columns])).collect()
            });
            self.tilings.insert(range.clone(), all.unwrap_or_default());
        }
        &self.tilings[&range]
    }

    fn tiling(&self, region: &Region<'_>, sides @ [rows, columns]: [&Lengths; 2]) -> Tiling {
        let steps = &self.steps.all[region.steps.clone()];
        let is_inner = |id: TensorId| steps[..steps.len() - 1].iter().any(|step| step.output == id);
        let largest = |id: TensorId| match is_inner(id) {
            true => Buffer {
                rows: rows.longest[&id],
                row_bytes: columns.longest[&id] as u64 * self.steps.pixel_bytes(id),
            },
            false => Buffer::default(),
        };
        let count = (rows.count * columns.count) as f64;
        let added = |operator: &&tosa::Operator| {
            let (id, whole) = (operator.output, self.cycles[&operator.output]);
            let share: f64 = (0..2)
                .map(|side| sides[side].total[&id] as f64 / self.steps.image(id)[side] as f64)
                .product();
            let weights = self
                .steps
                .window(operator)
                .and(operator.inputs.get(1))
                .map_or(0, |&id| self.steps.graph[id].bytes());
            if whole > 0.0 { count * self.machine.part(whole * share / count, weights) - whole } else { 0.0 }
        };
        Tiling {
            grid: sides.map(|side| side.count),
            bytes: self.held(&region.steps) + Needs::of(steps, &[], largest).peak(),
            cycles: region.operators.iter().map(added).sum(),
        }
    }
}

/// Of each tensor's parts along one side.
struct Lengths {
    count: usize,
    longest: HashMap<TensorId, usize>,
    total: HashMap<TensorId, usize>,
}

impl Lengths {
    fn of(tiles: &[Spans]) -> Self {
        let lengths = || tiles.iter().flatten().map(|(&id, span)| (id, span.len())).into_grouping_map();
        Self { count: tiles.len(), longest: lengths().max(), total: lengths().sum() }
    }
}
