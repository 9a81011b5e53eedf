//! Times the executor on `.tosa` files, with each kernel that this CPU has:
//!
//!     cargo bench -p tosaic-tosa --bench run -- /path/to/MODEL.tosa...

use std::collections::BTreeMap;
use std::error::Error;
use std::time::{Duration, Instant};

use itertools::Itertools;
use tosaic_tosa::{Executor, Graph, Kernel, OpKind, RunError, Tensor};

const BUDGET: Duration = Duration::from_secs(1);

fn main() -> Result<(), Box<dyn Error>> {
    for path in std::env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        let start = Instant::now();
        let graph = Graph::from_bytes(&std::fs::read(&path)?)?;
        println!("{path}: {} million multiply-accumulates", graph.summary().macs / 1_000_000);
        println!("  read in {:.1?}", start.elapsed());
        for kernel in Kernel::available() {
            let (executor, inputs) = (Executor::with_kernel(&graph, kernel)?, inputs(&graph));
            let (mut best, start) = (Duration::MAX, Instant::now());
            while start.elapsed() < BUDGET {
                let run = Instant::now();
                executor.run(&inputs)?;
                best = best.min(run.elapsed());
            }
            let times = best_times(&executor, &inputs)?;
            let slowest = times.iter().sorted_by_key(|&(_, time)| time).rev().take(6);
            let slowest = slowest.map(|(kind, time)| format!("{kind} {time:.1?}")).join(", ");
            println!("  {kernel}: {best:.1?} at best; one by one: {slowest}");
        }
    }
    Ok(())
}

/// Zeros and ones suit an input of any type, indices included.
fn inputs(graph: &Graph) -> Vec<Tensor> {
    let pattern = |count| (0..count).map(|at: usize| (at % 2) as i64);
    let ports = graph.inputs().iter().map(|&id| &graph[id]);
    ports.map(|port| Tensor::from_ints(port.dtype, &port.shape, pattern(port.count()))).collect()
}

/// For each kind of operator, the sum of each one's quickest run. Other work on the machine only adds time.
fn best_times(executor: &Executor, inputs: &[Tensor]) -> Result<BTreeMap<OpKind, Duration>, RunError> {
    let graph = executor.graph();
    let (mut best, start) = (vec![Duration::MAX; graph.tensor_count()], Instant::now());
    while start.elapsed() < BUDGET {
        let mut last = Instant::now();
        executor.run_observed(inputs, |id, _| {
            best[id.index()] = best[id.index()].min(last.elapsed());
            last = Instant::now();
        })?;
    }
    let computed = graph.operators().iter().filter(|operator| !operator.op.is_constant());
    let times = computed.map(|operator| (operator.op.kind(), best[operator.output.index()]));
    Ok(times.into_grouping_map().sum().into_iter().collect())
}
