//! What each of the model's layers costs, and which of them the NPU runs only by a detour.

use std::collections::HashSet;
use std::sync::Arc;

use emit::Emitted;
use graph::Origin;
use itertools::Itertools;
use tosa::{Op, Operator, TensorId};

use crate::analysis::flow::tensor_operands;
use crate::cost::{Image, Machine, Memory, Work};
use crate::steps::{Step, Steps};
use crate::{Accelerator, Family};

/// The recipes of ordinary layers, such as a softmax or a norm, take the time of some ten copies of their tensors.
const MOST_COPIES: f64 = 32.0;

/// By tosaic's own estimate.
#[derive(Clone, Debug)]
pub struct LayerCost {
    pub origin: Arc<Origin>,
    pub cycles: u64,
    /// The bytes of its largest result, also one along the way.
    pub largest_tensor: u64,
    /// The bytes of all its constants, and of those that are no weights.
    pub constants: [u64; 2],
    pub detour: Option<Detour>,
}

/// How a layer runs that the NPU has no operation for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Detour {
    /// A product of two activations, for which an Ethos-U55 or U65 cannot use its multipliers.
    ByColumns,
    /// Many simpler operations, or ones on far larger tensors.
    Rebuilt,
}

/// For each node of the model that takes the NPU any time, in order. Takes a legal graph.
pub fn layer_costs(emitted: &Emitted, accelerator: Accelerator) -> Vec<LayerCost> {
    let (steps, graph) = (Steps::of(emitted), &emitted.graph);
    let machine = Machine::new(accelerator, Memory::default());
    let cycles = machine.by_result(graph);
    let origins = (0..steps.all.len()).map(|at| steps.origin(at)).collect_vec();
    let by_node = origins.iter().map(|origin| &origin.node).zip(&steps.all).into_group_map();
    let readers = steps
        .all
        .iter()
        .zip(&origins)
        .flat_map(|(step, origin)| step.inputs.iter().map(|&id| (id, &origin.node)));
    let readers = readers.into_group_map();

    let layer = |origin: &Arc<Origin>| {
        let own: &[&Step<'_>] = &by_node[&origin.node];
        let operators = || own.iter().flat_map(|step| step.operators.iter().copied());
        let cycles_of = |is_kind: &dyn Fn(&Operator) -> bool| {
            operators().filter(|it| is_kind(it)).map(|it| cycles[&it.output]).sum::<f64>()
        };
        let made: HashSet<_> = own.iter().map(|step| step.output).collect();
        let given = own.iter().flat_map(|step| &step.inputs).filter(|id| !made.contains(id)).unique();
        let leaves = |id: &&TensorId| {
            readers.get(id).is_none_or(|nodes| nodes.iter().any(|&node| *node != origin.node))
        };
        let copy = |&id: &TensorId| {
            machine
                .cost(Work::Copy(Image::new(&graph[id].shape, 8 * graph[id].dtype.bytes(1) as u32)))
                .cycles()
        };
        let copies: f64 = given.chain(own.iter().map(|step| &step.output).filter(leaves)).map(copy).sum();

        let by_columns =
            if accelerator.family == Family::U85 { 0.0 } else { cycles_of(&|it| it.op == Op::MatMul) };
        let rebuilt = cycles_of(&|it| it.op != Op::MatMul && steps.window(it).is_none());
        let detour = if by_columns > rebuilt { Detour::ByColumns } else { Detour::Rebuilt };
        let bytes = |operands: fn(&Operator) -> &[TensorId]| {
            let constants =
                operators().flat_map(operands).unique().filter(|&&id| graph.constant(id).is_some());
            constants.map(|&id| graph[id].bytes() as u64).sum()
        };
        LayerCost {
            origin: origin.clone(),
            cycles: cycles_of(&|_| true).round() as u64,
            largest_tensor: made.iter().map(|&id| steps.bytes(id)).max().unwrap_or(0),
            constants: [bytes(|it| &it.inputs), bytes(tensor_operands)],
            detour: (by_columns + rebuilt > MOST_COPIES * copies).then_some(detour),
        }
    };
    origins.iter().unique_by(|origin| &origin.node).map(layer).collect()
}
