//! Inputs for a TOSA graph, and what the executor makes of them: the answers that a binary is held to.

use std::ops::RangeInclusive;

use fastrand::Rng;
use tosa::Tensor;

use crate::error::{Error, Result};
use crate::interface::Port;
use crate::program::{Program, Session};

/// A plain integer may be an index, a shift or a divisor, for which the graph is undefined beyond some range.
/// These are tried in turn.
const INTEGERS: [RangeInclusive<i64>; 7] = [-1000..=1000, 0..=255, -9..=9, 1..=9, 0..=1, 1..=1, 0..=0];

/// One call, in the graph's order and with the state.
pub(super) struct Trial {
    pub(super) inputs: Vec<Tensor>,
    pub(super) outputs: Vec<Tensor>,
    /// The inputs, and then all that each part gives.
    pub(super) wires: Vec<Tensor>,
}

/// Calls in a row, each with the state that the last one left.
pub(super) struct Trials<'p> {
    program: &'p Program,
    session: Session<'p>,
    state: Vec<Tensor>,
    random: Rng,
}

impl<'p> Trials<'p> {
    pub(super) fn new(program: &'p Program) -> Result<Self> {
        let session = Session::new(program)?;
        Ok(Self { program, state: session.initial_state(), session, random: Rng::with_seed(0) })
    }

    /// With a sample in PyTorch's types.
    pub(super) fn given(&mut self, sample: &[graph::Tensor]) -> Result<Trial> {
        self.call(self.session.encode(sample)?)
    }

    /// With codes from the whole range of each quantized port.
    pub(super) fn seeded(&mut self) -> Result<Trial> {
        let mut trial = Err(Error::new("no input was tried"));
        for integers in INTEGERS {
            let inputs = self.program.interface.placed_inputs().map(|(place, port)| {
                let ((dtype, shape), range) = (self.session.engine.input(place), range(port, &integers));
                let elements = (0..shape.iter().product()).map(|_: usize| self.random.i64(range.clone()));
                Tensor::from_floats(dtype, shape, elements.map(|int| int as f64))
            });
            let inputs = inputs.collect();
            trial = self.call(inputs);
            if trial.is_ok() {
                break;
            }
        }
        trial
    }

    fn call(&mut self, given: Vec<Tensor>) -> Result<Trial> {
        let inputs = self.session.with_state(given, &self.state);
        let wires = self.session.engine.wires(&inputs, None)?;
        let outputs = self.session.engine.results(&wires);
        self.state = self.session.next_state(&outputs);
        Ok(Trial { inputs, outputs, wires })
    }
}

/// A quantized port's codes, or those of `integers` that the port holds both in the file and in PyTorch.
fn range(port: &Port, integers: &RangeInclusive<i64>) -> RangeInclusive<i64> {
    let held = [port.dtype.core(), port.torch_type().dtype].into_iter().filter_map(|dtype| dtype.range());
    let common = held.fold(integers.clone(), |a, b| *a.start().max(b.start())..=*a.end().min(b.end()));
    port.grid().map_or(common, |grid| grid.min..=grid.max)
}
