//! Running large layers a tile at a time, so that their tensors are never whole in SRAM. No result changes by a bit.
//!
//! Vela has a way of its own, a *cascade*: a chain of operations that takes a few rows at a time. But a cascade ends at
//! each branch, and its rows have their whole width. A tile goes on through branches, and has narrow rows. Its price is
//! the overlap with its neighbours, which is computed twice.

mod apply;
mod bricks;
mod memory;
mod region;
mod search;
#[cfg(test)]
mod tests;

use emit::Emitted;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use self::region::Region;
use self::search::{Choice, Search};
use crate::steps::Steps;
use crate::{Accelerator, legalize, misfits};

/// Some operations in a row, whose one result is made in `rows` times `columns` tiles.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tiles {
    /// An operation has the name of the model's node, and after `#` its number if it is not that node's first.
    pub first: String,
    pub last: String,
    pub rows: usize,
    pub columns: usize,
}

/// A legal graph that is too large for the SRAM as it is.
pub struct Tiler {
    emitted: Emitted,
    accelerator: Accelerator,
}

impl Tiler {
    pub fn new(emitted: Emitted, accelerator: Accelerator, budget: u64) -> Self {
        // A layer's input and result must fit side by side, with some room for what waits.
        Self { emitted: bricks::joined(emitted, budget as usize / 4), accelerator }
    }

    /// Equal for graphs whose tensors have the same sizes, whatever their constants hold.
    pub fn sizes(&self) -> Vec<u64> {
        let steps = Steps::of(&self.emitted);
        steps.all.iter().map(|step| steps.bytes(step.output)).collect()
    }

    /// The tiles with which it takes at most `limit` bytes, in the fewest cycles. Both are tosaic's own estimates.
    pub fn within(&self, limit: u64) -> Option<Vec<Tiles>> {
        let steps = Steps::of(&self.emitted);
        Search::new(&steps, self.accelerator).within(limit).map(|choices| named(&steps, &choices))
    }

    /// Those with which it takes the least.
    pub fn smallest(&self) -> Vec<Tiles> {
        let steps = Steps::of(&self.emitted);
        named(&steps, &Search::new(&steps, self.accelerator).smallest())
    }

    /// Those of `tiles` that begin in this graph, each with the names of the layers at its ends.
    pub fn own<'t>(&self, tiles: &'t [Tiles]) -> Vec<(&'t Tiles, [String; 2])> {
        let steps = Steps::of(&self.emitted);
        let label = |name: &str| Some(steps.origin(steps.find(name)?).label().to_owned());
        tiles.iter().filter_map(|it| Some((it, [label(&it.first)?, label(&it.last)?]))).collect()
    }

    /// The legal graph with these tiles. `None` if they do not suit it.
    pub fn apply(&self, tiles: &[Tiles]) -> Option<Emitted> {
        let steps = Steps::of(&self.emitted);
        let find = |it: &Tiles| {
            let region = Region::new(&steps, steps.find(&it.first)?..steps.find(&it.last)? + 1)?;
            Some(([region.spans(0, it.rows)?, region.spans(1, it.columns)?], region))
        };
        let regions: Vec<_> = tiles.iter().map(find).collect::<Option<_>>()?;
        let are_apart = regions.iter().tuple_windows().all(|((_, a), (_, b))| a.steps.end <= b.steps.start);
        let tiled =
            legalize(are_apart.then(|| apply::tiled(&self.emitted, &regions))?, self.accelerator).ok()?;
        misfits(&tiled.graph, self.accelerator).is_empty().then_some(tiled)
    }
}

fn named(steps: &Steps<'_>, choices: &[Choice]) -> Vec<Tiles> {
    let tiles = |Choice { steps: range, grid: [rows, columns] }: &Choice| Tiles {
        first: steps.names[range.start].clone(),
        last: steps.names[range.end - 1].clone(),
        rows: *rows,
        columns: *columns,
    };
    choices.iter().map(tiles).collect()
}
