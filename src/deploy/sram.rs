//! Fitting a model into the SRAM with tiles, where Vela's own means are not enough.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ethos::Accelerator;
use ethos::tiling::{Tiler, Tiles};
use itertools::Itertools;

use super::Estimate;
use crate::engine::Body;
use crate::error::{Error, Result};
use crate::plan::SramFit;
use crate::program::Program;
use crate::units;

/// How often the tiles are chosen again for a lower limit, where Vela needs more than tosaic expects.
const ROUNDS: usize = 4;

/// One for each NPU part.
struct Tilers(Vec<Tiler>);

impl Tilers {
    fn new(program: &Program, accelerator: Accelerator, budget: u64) -> Self {
        Self(program.code.emitted().map(|part| Tiler::new(part, accelerator, budget)).collect())
    }

    fn within(&self, limit: u64) -> Option<Vec<Tiles>> {
        self.0.iter().map(|part| part.within(limit)).collect::<Option<Vec<_>>>().map(|all| all.concat())
    }

    /// `None` if the tiles do not suit the program.
    fn apply(&self, program: &Program, fit: &SramFit) -> Option<Program> {
        let (mut program, mut unused) = (program.clone(), fit.tiles.len());
        let bodies = program
            .code
            .parts
            .iter_mut()
            .map(|part| &mut part.body)
            .filter(|body| matches!(body, Body::Tosa(..)));
        for (part, (body, tiler)) in bodies.zip(&self.0).enumerate() {
            let own = tiler.own(&fit.tiles);
            let tiled = tiler.apply(&own.iter().map(|&(tiles, _)| tiles.clone()).collect_vec())?;
            let names: HashSet<_> = tiled.graph.tensors().map(|(_, tensor)| &tensor.name).collect();
            program.interface.probes.retain(|probe| probe.part != part || names.contains(&probe.tensor));
            program.interface.notes.extend(own.iter().map(|(tiles, layers)| note(tiles, layers, fit.budget)));
            *body = Body::Tosa(Arc::new(tiled.graph), Arc::new(tiled.origins));
            unused = unused.saturating_sub(own.len());
        }
        (unused == 0).then(|| Program { sram_fit: Some(fit.clone()), ..program })
    }
}

fn note(Tiles { rows, columns, .. }: &Tiles, [first, last]: &[String; 2], budget: u64) -> String {
    let budget = units::bytes(budget);
    format!(
        "for {budget} of SRAM, the layers from `{first}` to `{last}` run in tiles, {rows} down and {columns} across"
    )
}

impl Program {
    /// As a saved plan says, or a search has found.
    pub(crate) fn fitted(&self, fit: &SramFit, target: crate::Target) -> Result<Self> {
        let Some(accelerator) = target.0.accelerator() else { return Ok(self.clone()) };
        Tilers::new(self, accelerator, fit.budget).apply(self, fit).ok_or_else(|| {
            Error::new(format!("the plan's tiles do not suit this model on {target}"))
                .help("lower it with the target and the options that the plan was saved with, or take `[sram]` and its tiles out of the plan")
        })
    }
}

/// What the search has found out so far.
pub(super) struct Search {
    accelerator: Accelerator,
    budget: u64,
    /// The bytes that tosaic's own estimate may reach, if Vela's is to stay within the budget.
    limit: u64,
    /// Whether Vela's means have been found wanting for some model.
    needs_tiles: bool,
    /// By the sizes of the tensors. Other weights make no difference to it.
    found: HashMap<Vec<Vec<u64>>, Option<SramFit>>,
}

impl Search {
    pub(super) fn new(accelerator: Accelerator, budget: u64) -> Self {
        Self { accelerator, budget, limit: budget, needs_tiles: false, found: HashMap::new() }
    }

    /// The program within the budget, or else as small as it gets; with its estimate, if that had to be made.
    pub(super) fn fit(
        &mut self,
        program: &Program,
        estimate: impl Fn(&Program) -> Result<Estimate>,
    ) -> Result<(Program, Option<Estimate>)> {
        let tilers = Tilers::new(program, self.accelerator, self.budget);
        let sizes = tilers.0.iter().map(Tiler::sizes).collect_vec();
        if let Some(fit) = self.found.get(&sizes) {
            let fitted = fit.as_ref().and_then(|fit| tilers.apply(program, fit));
            return Ok((fitted.unwrap_or_else(|| program.clone()), None));
        }
        let (fitted, estimate) = self.first_to_fit(program, &tilers, estimate)?;
        self.found.insert(sizes, fitted.sram_fit.clone());
        Ok((fitted, Some(estimate)))
    }

    /// The forms are tried from the fastest to the smallest.
    fn first_to_fit(
        &mut self,
        program: &Program,
        tilers: &Tilers,
        estimate: impl Fn(&Program) -> Result<Estimate>,
    ) -> Result<(Program, Estimate)> {
        let budget = self.budget;
        let (mut tried, mut seen) = (Vec::<(Program, Estimate)>::new(), Vec::new());
        // Gives by how many bytes it is over.
        let mut attempt = |tiles: Option<Vec<Tiles>>| {
            let form = match &tiles {
                _ if seen.contains(&tiles) => None,
                Some(tiles) => tilers.apply(program, &SramFit { budget, tiles: tiles.clone() }),
                None => Some(program.clone()),
            };
            seen.push(tiles);
            let Some(form) = form else { return Ok(1 + budget / 16) };
            let cost = estimate(&form)?;
            let excess = cost.sram.saturating_sub(budget);
            tried.push((form, cost));
            Result::Ok(excess.min(1 + budget / 8))
        };
        let is_hopeless = self.needs_tiles && tilers.within(budget).is_some_and(|tiles| !tiles.is_empty());
        let mut fits = !is_hopeless && (attempt(None)? == 0 || attempt(Some(Vec::new()))? == 0);
        self.needs_tiles |= !fits;
        let mut limit = self.limit;
        for _ in 0..ROUNDS {
            let Some(tiles) = (!fits).then(|| tilers.within(limit)).flatten() else { break };
            match attempt(Some(tiles))? {
                0 => (fits, self.limit) = (true, limit),
                excess => limit = limit.saturating_sub(excess.max(budget / 32)),
            }
        }
        if !fits {
            attempt(Some(tilers.0.iter().flat_map(Tiler::smallest).collect()))?;
        }
        match tried.into_iter().min_by_key(|(_, cost)| cost.sram) {
            Some(best) => Ok(best),
            None => Ok((program.clone(), estimate(program)?)),
        }
    }
}
