//! What the quantizer's searches ask of the later stages: to run a plan, and to say what it costs.

use graph::{Graph, Tensor, ValueId};
use quant::{Figures, Form, Plan, Precision, Quantized, Support, Use};

use crate::deploy::Estimator;
use crate::error::{Error, Result};
use crate::split::Split;
use crate::{Options, assembly, quantization, spot};

pub(crate) struct Judge<'a> {
    pub(crate) options: &'a Options,
    pub(crate) split: Option<&'a Split>,
    /// With `--optimize`.
    pub(crate) estimator: Option<&'a Estimator<'a>>,
}

impl Judge<'_> {
    fn lower(&self, Quantized { graph, plan, .. }: &Quantized) -> Result<lower::Lowered> {
        lower::lower(graph, plan, &self.options.target.0, &Default::default()).map_err(Error::about_layers)
    }
}

fn passed_on(error: Error) -> quant::Error {
    quant::Error::Caller(error.into())
}

impl quant::Judge for Judge<'_> {
    fn run(
        &self,
        graph: &Graph,
        plan: &Plan,
        samples: &[Vec<Tensor>],
    ) -> Result<Vec<Vec<Tensor>>, quant::Error> {
        let quantized = &Quantized::plain(graph.clone(), plan.clone());
        let program =
            assembly::whole(quantized, self.lower(quantized).map_err(passed_on)?, self.options, Vec::new());
        spot::lowered_calls(&program, samples).map_err(passed_on)
    }

    fn cost(&self, graph: &Graph, plan: &Plan) -> Result<Figures, quant::Error> {
        let quantized = &Quantized::plain(graph.clone(), plan.clone());
        let program =
            assembly::program(self.split, quantized, |part| self.lower(part), self.options, Vec::new());
        let estimator = self.estimator.expect("only --optimize asks for costs");
        let estimate = program.and_then(|program| estimator.estimate(&program)).map_err(passed_on)?;
        let [cycles, flash, sram] =
            [estimate.cycles, estimate.flash, estimate.sram].map(|figure| figure as f64);
        Ok(Figures { noise: 0.0, cycles, flash, sram })
    }

    fn report(&self, tried: Figures) {
        self.options.trace.progress(format_args!("tried a model with {}", quantization::described(tried)));
    }
}

/// The target, with the cycles of the board's own memory where that is known.
impl quant::Target for Judge<'_> {
    fn has(&self, precision: Precision) -> bool {
        quant::Target::has(&self.options.target.0, precision)
    }

    fn int16(&self, usage: Use<'_>) -> Support {
        self.options.target.0.int16(usage)
    }

    fn cycles(&self, graph: &Graph, id: ValueId, form: &Form<'_>) -> u64 {
        match (self.options.target.0, self.estimator) {
            (target, Some(estimator)) => target.cycles(graph, id, form, estimator.memory()),
            (target, None) => quant::Target::cycles(&target, graph, id, form),
        }
    }
}
