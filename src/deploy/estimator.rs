//! Asking Vela what a model would cost, for a search among models.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use ethos::Accelerator;
use ethos::cost::Memory;

use super::board::Board;
use super::sram;
use super::tool::{Installed, Tool};
use super::vela::{Room, Vela};
use super::{Deployment, Estimate};
use crate::error::{Error, Result};
use crate::open::source_hash;
use crate::{Objective, Options, Program};

/// Vela and the board, for the search that [`Options::optimize`] asks for.
pub(crate) struct Estimator<'a> {
    tool: Installed,
    accelerator: Accelerator,
    board: &'a Deployment,
    /// With a budget for the SRAM.
    sram: Option<Mutex<sram::Search>>,
}

impl<'a> Estimator<'a> {
    /// Fails if the options give the search nothing to hold to.
    pub(crate) fn new(options: &'a Options) -> Result<Self> {
        let Some(accelerator) = options.target.0.accelerator() else {
            let error = Error::new(format!("--optimize is not for the target {}", options.target));
            return Err(error.help("choose an NPU, as in --target ethos-u55-128"));
        };
        match options.optimize {
            Some(Objective::Accuracy) if !options.board.has_budget() => {
                Err(Error::new("--optimize accuracy needs a budget to stay within")
                    .help("add --max-flash, --max-sram or --max-cycles"))
            }
            Some(Objective::Cycles | Objective::Flash) if options.min_sqnr.is_none() => {
                Err(Error::new("--optimize needs to know how much accuracy to keep")
                    .help("add --min-sqnr, as in --min-sqnr 30"))
            }
            _ => Ok(Self {
                tool: Tool::VELA.find(options.board.vela.as_deref())?,
                accelerator,
                board: &options.board,
                sram: options.board.max_sram.map(|budget| sram::Search::new(accelerator, budget).into()),
            }),
        }
    }

    /// Where the board keeps its weights, for tosaic's own cost model. Vela's name for the mode tells.
    pub(crate) fn memory(&self) -> Memory {
        if self.board.memory_mode.as_deref() == Some("Sram_Only") { Memory::Sram } else { Memory::External }
    }

    /// Nothing is written, verified or held to a budget. The sizes are those of the largest kind of file, so that
    /// a search finds the same model whichever is written.
    pub(crate) fn estimate(&self, program: &Program) -> Result<Estimate> {
        let (fitted, known) = self.fit(program)?;
        known.map_or_else(|| self.as_it_is(&fitted), Ok)
    }

    /// The program that [`Self::estimate`] speaks of: in tiles, if the SRAM calls for them.
    pub(crate) fn fitted(&self, program: &Program) -> Result<Program> {
        self.fit(program).map(|(fitted, _)| fitted)
    }

    fn fit(&self, program: &Program) -> Result<(Program, Option<Estimate>)> {
        let Some(search) = &self.sram else { return Ok((program.clone(), None)) };
        search.lock().unwrap_or_else(PoisonError::into_inner).fit(program, |form| self.as_it_is(form))
    }

    fn as_it_is(&self, program: &Program) -> Result<Estimate> {
        let vela = Vela { tool: &self.tool, board: Board::new(self.accelerator, self.board)? };
        // The search for a fit goes on to Vela's other arguments itself.
        let room = Room::new(program, self.board.max_sram.filter(|_| program.sram_fit.is_some()));
        let builds = vela.build_all(&program.npu_parts(), room)?;
        let (source, plain) = (source_hash(&[], None), Deployment::default());
        let package =
            |name| program.package(&vela, &builds, Path::new(name), &source, &plain).map(|(_, it)| it);
        // A file that cannot hold this model is not the one that will be written.
        let others = ["model.tflite", "model.pte"].into_iter().filter_map(|name| package(name).ok());
        Ok(others.fold(package("model.tosa")?, |most, other| Estimate {
            sram: most.sram.max(other.sram),
            flash: most.flash.max(other.flash),
            ..most
        }))
    }
}
