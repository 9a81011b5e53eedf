//! Lets a test run a TOSA graph as an Ethos-U would: compiled by Vela, and then on the simulator.

mod shrink;
mod tools;
mod vela;

use itertools::Itertools;
use simulator::{Accelerator, Fault, Simulator};
use tosa::{Executor, Graph, Tensor};

pub use shrink::shrink;
pub use tools::{programs, succeed};
pub use vela::{Compiled, Report, compile};

/// Checks that the accelerator gives the TOSA executor's bytes for each sample. The error says what happens instead.
pub fn agrees(graph: &Graph, accelerator: Accelerator, samples: &[Vec<Tensor>]) -> Result<(), String> {
    verified(graph, accelerator, samples).map(drop)
}

/// Like [`agrees`], but gives the simulator that ran the graph.
pub fn verified(
    graph: &Graph,
    accelerator: Accelerator,
    samples: &[Vec<Tensor>],
) -> Result<Simulator, String> {
    let Compiled { commands, constants, report } =
        compile(graph, accelerator).map_err(|said| format!("Vela fails: {said}"))?;
    let ports = [report.input_offset.len(), report.output_offset.len()];
    if ports != [graph.inputs().len(), graph.outputs().len()] {
        return Err(format!("Vela gives {} inputs and {} outputs", ports[0], ports[1]));
    }
    let stopped = |fault: Fault| format!("the simulator stops: {fault}");
    let simulator = Simulator::load(&commands, &constants).map_err(stopped)?;
    let executor = Executor::new(graph).unwrap();
    for inputs in samples {
        let mut memory = simulator.memory(report.scratch_size, report.scratch_fast_size);
        for (input, &offset) in inputs.iter().zip(&report.input_offset) {
            memory.write(offset, &input.to_bytes()).map_err(stopped)?;
        }
        simulator.run(&mut memory).map_err(stopped)?;
        let outputs = executor.run(inputs).unwrap();
        for (place, (expected, &offset)) in outputs.iter().zip(&report.output_offset).enumerate() {
            let bytes = memory.read(offset, expected.to_bytes().len()).map_err(stopped)?;
            if bytes != &*expected.to_bytes() {
                return Err(format!("output {place} differs {}", difference(bytes, expected)));
            }
        }
    }
    Ok(simulator)
}

fn difference(bytes: &[u8], expected: &Tensor) -> String {
    let got = Tensor::from_bytes(expected.dtype(), expected.shape(), bytes).map(|got| got.to_ints());
    let pairs = got.into_iter().flatten().zip(expected.to_ints()).enumerate();
    let wrong = pairs.filter(|(_, (got, expected))| got != expected).collect_vec();
    let first = wrong.iter().take(4).map(|(at, (got, expected))| format!("{got} for {expected} at {at}"));
    format!("in {} of {} elements: {}", wrong.len(), expected.count(), first.format(", "))
}
