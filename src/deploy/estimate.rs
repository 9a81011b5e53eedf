//! What a model costs on an NPU, and whether the board has room for it.

use std::cmp::Reverse;
use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::Deployment;
use crate::error::{Diagnostic, Error, ErrorKind, Result};
use crate::{Program, units};

/// What a model costs on an Ethos-U. Sizes are in bytes; cycles are Vela's estimate, not a measurement.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// The NPU.
    pub accelerator: String,
    /// Vela's name for the system around it.
    pub system_config: String,
    /// Vela's name for where weights and activations are kept.
    pub memory_mode: String,
    /// The cycles of one inference.
    pub cycles: u64,
    /// The NPU's clock rate in that system.
    pub clock_hz: u64,
    /// The arena, or the cache if the arena is in DRAM. A runtime needs some more of its own.
    pub sram: u64,
    /// The arena, where the memory mode keeps it outside SRAM. For a `.tflite` it is no less than the cache.
    pub dram: u64,
    /// The whole `.tflite` or `.pte`; otherwise the command stream and the weights.
    pub flash: u64,
    /// The argument with which Vela gave up speed for memory, if it had to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vela_argument: Option<String>,
    /// In the model's order.
    pub layers: Vec<LayerEstimate>,
    /// Whether the simulator ran what Vela made, and got the bytes of the TOSA graph.
    #[serde(skip)]
    pub verified: bool,
    /// Why it did not, unless [`Deployment::no_verify`] is the reason.
    #[serde(skip)]
    pub warnings: Vec<Diagnostic>,
}

/// One layer's part of an [`Estimate`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LayerEstimate {
    /// Its module path, or else its node's name.
    pub name: String,
    /// Zero for a layer that is fused into another.
    pub cycles: u64,
    /// The most SRAM in use while it runs.
    pub sram: u64,
    /// Its constants, before Vela compresses them.
    pub weight_bytes: u64,
    /// Its weights, biases and scales as Vela stores them.
    pub flash: u64,
}

impl Estimate {
    /// Of two NPU parts that run in turn, in the same memory.
    pub(super) fn then(self, next: Self) -> Self {
        Self {
            cycles: self.cycles + next.cycles,
            sram: self.sram.max(next.sram),
            dram: self.dram.max(next.dram),
            flash: self.flash + next.flash,
            vela_argument: self.vela_argument.or(next.vela_argument),
            layers: [self.layers, next.layers].concat(),
            ..self
        }
    }

    /// For firmware that sets aside these sizes, which may be more than the NPU uses.
    pub(super) fn reserve(&mut self, arena: usize, cache: usize) {
        let (arena, cache) = (arena as u64, cache as u64);
        (self.sram, self.dram) = if self.dram > 0 { (cache, arena) } else { (cache + arena, 0) };
    }

    pub(super) fn check_budgets(&self, options: &Deployment, program: &Program) -> Result<()> {
        let over = |what: &str, used: u64, budget: Option<u64>, shown: fn(u64) -> String| {
            let budget = budget.filter(|&budget| used > budget)?;
            Some(format!("the model needs {}{what}, and the budget is {}", shown(used), shown(budget)))
        };
        // The search chooses among quantizations, so it needs data.
        let search = match program.objective.is_none() && program.accuracy.is_some() {
            true => {
                "\n  help: or add --optimize accuracy, which searches for the best model within the budgets"
            }
            false => "",
        };
        let sram = over(" of SRAM", self.sram, options.max_sram, exactly).map(|problem| {
            let nearest = format!("\n  help: SRAM is the budget that binds, even with tiles; the nearest that builds is --max-sram {}", self.sram);
            let search = if program.objective.is_some() { &nearest } else { search };
            // An Ethos-U55 can only read from its other memory.
            let outside = match program.target().accelerator().map(|npu| npu.family) {
                Some(ethos::Family::U55) => "",
                _ => ", or choose a --memory-mode that keeps them outside SRAM",
            };
            format!(
                "{problem}\n  at the peak: {}\n  help: make these layers' tensors smaller{outside}{search}",
                self.largest(|layer| layer.sram, units::bytes)
            )
        });
        let flash = over(" of flash", self.flash, options.max_flash, exactly).map(|problem| {
            format!(
                "{problem}\n  most weights, before compression: {}\n  help: make these layers smaller; weights \
                 of fewer bits compress better{search}",
                self.largest(|layer| layer.weight_bytes, units::bytes)
            )
        });
        let cycles = over(" cycles", self.cycles, options.max_cycles, units::count).map(|problem| {
            format!(
                "{problem}\n  most cycles: {}\n  help: make these layers smaller, or choose a larger NPU{search}",
                self.largest(|layer| layer.cycles, units::count)
            )
        });
        let problems = [sram, flash, cycles].into_iter().flatten().collect_vec();
        if problems.is_empty() { Ok(()) } else { Err(Error::several(ErrorKind::OverBudget, problems)) }
    }

    fn largest(&self, figure: fn(&LayerEstimate) -> u64, shown: fn(u64) -> String) -> String {
        const SHOWN: usize = 3;
        let layers = self.layers.iter().filter(|layer| figure(layer) > 0);
        let layers = layers.sorted_by_key(|layer| Reverse(figure(layer))).take(SHOWN);
        layers.map(|layer| format!("`{}` ({})", layer.name, shown(figure(layer)))).join(", ")
    }

    /// A line for each layer that takes cycles.
    pub(crate) fn layer_table(&self) -> String {
        let row = |cycles: &str, share: &str, sram: &str, name: &str| {
            format!("{cycles:>13} {share:>6} {sram:>11}  {name}\n")
        };
        let rows = self.layers.iter().filter(|layer| layer.cycles > 0).map(|layer| {
            let share = format!("{:.1}%", 100.0 * layer.cycles as f64 / self.cycles as f64);
            row(&units::count(layer.cycles), &share, &units::bytes(layer.sram), &layer.name)
        });
        row("cycles", "share", "SRAM", "layer") + &rows.collect::<String>()
    }
}

/// Rounded sizes alone could look equal.
fn exactly(bytes: u64) -> String {
    format!("{bytes} bytes ({})", units::bytes(bytes))
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (milliseconds, megahertz) =
            (1e3 * self.cycles as f64 / self.clock_hz as f64, self.clock_hz as f64 / 1e6);
        writeln!(f, "{} ({}, {})", self.accelerator, self.system_config, self.memory_mode)?;
        let cycles = units::count(self.cycles);
        writeln!(f, "  cycles  {cycles}, {milliseconds:.3} ms at {megahertz} MHz (Vela's estimate)")?;
        if self.dram > 0 {
            writeln!(f, "  SRAM    {}, as fast memory for the driver", units::bytes(self.sram))?;
            writeln!(f, "  DRAM    {}, for the arena", units::bytes(self.dram))?;
        } else {
            writeln!(f, "  SRAM    {}", units::bytes(self.sram))?;
        }
        if let Some(argument) = &self.vela_argument {
            writeln!(f, "          with Vela's {argument}")?;
        }
        writeln!(f, "  flash   {}", units::bytes(self.flash))?;
        match self.verified {
            true => writeln!(f, "  outputs verified: the simulator gives the bytes of the TOSA graph"),
            false => writeln!(f, "  outputs not checked"),
        }
    }
}
