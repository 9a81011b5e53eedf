//! Other forms of what an NPU can run already, which take it fewer cycles. Each gives the very same numbers.

mod convolution;
mod movement;
#[cfg(test)]
mod tests;

use tosa::{Graph, OpKind};

use super::site::Site;
use crate::Accelerator;
use crate::emit::Val;

type Saving = for<'e> fn(&Site<'e>, Accelerator) -> Option<Val<'e>>;

/// One round each. A patch convolution looks at the transpose before it, so transposes come last.
const ROUNDS: [(&[OpKind], Saving); 3] = [
    (&[OpKind::Conv2d, OpKind::DepthwiseConv2d, OpKind::MaxPool2d], convolution::overhang),
    (&[OpKind::Conv2d], convolution::reshaped),
    (&[OpKind::Transpose, OpKind::Pad], movement::cheaper),
];

pub(super) fn apply(graph: Graph, accelerator: Accelerator) -> Graph {
    ROUNDS.iter().fold(graph, |graph, (kinds, saving)| {
        let is_kind = |operator: &tosa::Operator| kinds.contains(&operator.op.kind());
        super::round(
            &graph,
            true,
            |operator| is_kind(operator).then_some(()),
            |site, ()| saving(site, accelerator),
        )
        .unwrap_or(graph)
    })
}
