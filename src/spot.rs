//! One calibration sample through the lowered model, so that a result which is mostly error never goes unsaid.

use graph::Tensor;
use itertools::izip;
use quant::ReferenceRun;

use crate::error::Diagnostic;
use crate::program::Session;
use crate::tally::Noise;
use crate::{Port, Program};

/// Here the error is a quarter of the signal.
const LEAST_SQNR_DB: f64 = 12.0;
/// A few values near zero have a poor ratio in any quantization, so the error must also be this share of the range.
const LEAST_SHARE_OF_RANGE: f64 = 1.0 / 64.0;
/// Integers and bools are far off if a quarter of them differ, and more than near ties would explain.
const FEWEST_WRONG: usize = 3;

/// A warning for each output that is far from the float model's.
pub(crate) fn spot_check(program: &Program, reference: &ReferenceRun) -> Vec<Diagnostic> {
    let interface = &program.interface;
    let sample = program.calibration_sample().unwrap_or_default();
    let outputs =
        Session::new(program).and_then(|session| session.call(&sample, &mut session.initial_state(), None));
    match outputs {
        Ok(outputs) => izip!(&interface.outputs, &outputs, &reference.outputs).filter_map(judge).collect(),
        Err(error) => vec![Diagnostic::new(format!("the first calibration sample cannot be run: {error}"))],
    }
}

fn judge((port, got, expected): (&Port, &Tensor, &Tensor)) -> Option<Diagnostic> {
    // One row more or fewer moves all that follow it.
    port.padded.is_none().then_some(())?;
    let pairs = || got.values().zip(expected.values());
    let figure = if got.dtype().is_float() {
        let steps = port.dtype.core().range().map(|codes| (codes.end() - codes.start()) as f64);
        let largest = || expected.values().fold(0.0, |most, x| x.abs().max(most));
        let (noise, range) =
            (Noise::of(pairs()), port.scale.zip(steps).map_or_else(largest, |(scale, steps)| scale * steps));
        let is_far = noise.sqnr_db() < LEAST_SQNR_DB && noise.largest > LEAST_SHARE_OF_RANGE * range;
        is_far.then(|| format!("{:.1} dB", noise.sqnr_db()))?
    } else {
        let (wrong, all) = (pairs().filter(|(a, b)| a != b).count(), pairs().count());
        (wrong >= FEWEST_WRONG && 4 * wrong > all).then(|| format!("{wrong} of {all} elements differ"))?
    };
    Some(Diagnostic::new(format!(
        "output `{}` is far from the float model's on the first calibration sample: {figure}\n  \
         help: `tosaic compare` shows the layers that lose the accuracy, and --min-sqnr gives them more bits",
        port.name
    )))
}
