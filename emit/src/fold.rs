//! Operators on constants are computed now, so that the device never sees them.

use tosa::{DType, Executor, Graph, Op, Tensor, TensorId};

/// A result that is larger than its operands is stored only up to this many elements.
const LARGEST_GROWN: usize = 1 << 16;

/// The result of an operator whose operands are all constants, where storing it is the better choice.
pub(super) fn fold(
    graph: &Graph,
    op: &Op,
    inputs: &[TensorId],
    dtype: DType,
    shape: &[usize],
) -> Option<Tensor> {
    let constants = inputs.iter().map(|&id| graph.producer(id).filter(|source| source.op.is_constant()));
    let constants: Vec<_> = constants.collect::<Option<_>>()?;
    let read: usize = inputs.iter().map(|&id| graph[id].count()).sum();
    // Vela fuses the RESCALE of a narrow constant into its reader, and an output needs its IDENTITY.
    let has_a_purpose = matches!(op, Op::Rescale { .. } | Op::Tile | Op::Identity);
    // A padded kernel must stay a constant.
    let grows = *op != Op::Pad && shape.iter().product::<usize>() > read.max(LARGEST_GROWN);
    if op.is_constant() || has_a_purpose || grows {
        return None;
    }
    let mut alone = Graph::new();
    let copy = |source: &&tosa::Operator| {
        let info = &graph[source.output];
        alone.add("", source.op.clone(), &[], info.dtype, &info.shape)
    };
    let inputs: Vec<_> = constants.iter().map(copy).collect();
    let result = alone.add("", op.clone(), &inputs, dtype, shape);
    alone.add_output(result);
    Executor::new(&alone).ok()?.run(&[]).ok()?.pop()
}
