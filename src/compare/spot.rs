//! One calibration sample through the lowered model, so that a result which is mostly error never goes unsaid.

use graph::Tensor;
use itertools::{Itertools, izip};
use quant::Witness;

use super::tally::Noise;
use crate::error::Diagnostic;
use crate::program::Session;
use crate::{Port, Program};

/// Here the error is a quarter of the signal.
const LEAST_SQNR_DB: f64 = 12.0;
/// A few values near zero have a poor ratio in any quantization, so the error must also be this share of the range.
const LEAST_SHARE_OF_RANGE: f64 = 1.0 / 64.0;

/// A warning for each output that is far from the float model's.
pub(crate) fn spot_check(program: &Program, witness: &Witness) -> Vec<Diagnostic> {
    let interface = &program.interface;
    let read = izip!(&witness.inputs, &interface.inputs).filter(|(_, port)| port.is_some());
    let sample = read.map(|(input, _)| input.clone()).collect_vec();
    let outputs = Session::new(program)
        .and_then(|session| session.call(&sample, &mut session.initial_state(), tosa::Executor::run));
    match outputs {
        Ok(outputs) => izip!(&interface.outputs, &outputs, &witness.outputs).filter_map(judge).collect(),
        Err(error) => vec![Diagnostic::new(format!("the first calibration sample cannot be run: {error}"))],
    }
}

fn judge((port, got, expected): (&Port, &Tensor, &Tensor)) -> Option<Diagnostic> {
    let codes = port.dtype.core().range()?;
    let range = port.scale? * (codes.end() - codes.start()) as f64;
    let noise = Noise::of(got.values().zip(expected.values()));
    (noise.sqnr_db() < LEAST_SQNR_DB && noise.largest > LEAST_SHARE_OF_RANGE * range).then(|| {
        Diagnostic::new(format!(
            "output `{}` is far from the float model's: {:.1} dB on the first calibration sample\n  \
             help: `tosaic compare` shows the layers that lose the accuracy, and --min-sqnr gives them more bits",
            port.name,
            noise.sqnr_db()
        ))
    })
}
