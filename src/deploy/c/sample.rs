//! The self-test's input, and what the executor makes of it.

use itertools::Itertools;
use tosa::Tensor;

use crate::error::{Error, Result};
use crate::interface::Port;
use crate::program::{Program, Session};

/// In the graph's order, state included.
pub(super) struct Sample {
    pub(super) inputs: Vec<Tensor>,
    pub(super) outputs: Vec<Tensor>,
}

impl Sample {
    pub(super) fn new(program: &Program) -> Result<Self> {
        let (graph, interface) = (&program.graph, &program.interface);
        let session = Session::new(program)?;
        let state = session.initial_state();
        let attempt = |integer| {
            let given = interface.placed_inputs().map(|(place, port)| {
                let info = &graph[graph.inputs()[place]];
                (
                    place,
                    Tensor::from_ints(
                        info.dtype,
                        &info.shape,
                        (0..info.count()).map(|at| element(port, at, integer)),
                    ),
                )
            });
            let kept = interface.state.iter().map(|state| state.input).zip(state.iter().cloned());
            let inputs =
                given.chain(kept).sorted_by_key(|&(place, _)| place).map(|(_, input)| input).collect_vec();
            session.executor.run(&inputs).map(|outputs| Self { inputs, outputs })
        };
        // A plain integer may be a divisor, which cannot be 0, or an index, which may have to be.
        attempt(1)
            .or_else(|_| attempt(0))
            .map_err(|cause| Error::new(format!("found no input for the self-test: {cause}")))
    }
}

/// Quantized ports get codes that are scattered over their range, by Fibonacci hashing.
fn element(port: &Port, at: usize, integer: i64) -> i64 {
    let scattered = i64::from((at as u32).wrapping_mul(0x9e37_79b9) >> 16);
    port.grid().map_or(integer, |grid| grid.min + scattered % (grid.max - grid.min + 1))
}
