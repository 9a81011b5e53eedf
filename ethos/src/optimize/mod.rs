//! Other forms of what an NPU can run already, which take it fewer cycles. Each gives the very same numbers.

mod convolution;
mod movement;
#[cfg(test)]
mod tests;

use emit::{Emitted, Val};
use tosa::OpKind;

use crate::Accelerator;
use crate::rewrite::{Match, round};

type Saving = for<'e> fn(&Match<'e>, Accelerator) -> Option<Val<'e>>;

/// One round each. A patch convolution looks at the transpose before it, so transposes come last.
const ROUNDS: [(&[OpKind], Saving); 3] = [
    (&[OpKind::Conv2d, OpKind::DepthwiseConv2d, OpKind::MaxPool2d], convolution::overhang),
    (&[OpKind::Conv2d], convolution::reshaped),
    (&[OpKind::Transpose, OpKind::Pad, OpKind::Slice], movement::cheaper),
];

/// Takes a valid graph.
pub fn optimize(graph: Emitted, accelerator: Accelerator) -> Emitted {
    ROUNDS.iter().fold(graph, |graph, (kinds, saving)| {
        let is_kind = |operator: &tosa::Operator| kinds.contains(&operator.op.kind());
        round(
            &graph,
            true,
            |operator| is_kind(operator).then_some(()),
            |matched, ()| saving(matched, accelerator),
        )
        .unwrap_or(graph)
    })
}
