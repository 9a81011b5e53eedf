//! Other forms of what an NPU can run already, which take it fewer cycles. Each gives the very same numbers.

mod choice;
mod convolution;
mod dilation;
mod movement;
#[cfg(test)]
mod tests;

use emit::Emitted;
use tosa::OpKind;

use self::choice::{Form, if_cheaper, if_far_cheaper};
use crate::Accelerator;
use crate::legalize::reduction::in_lanes;
use crate::rewrite::round;

const CONVOLUTIONS: &[OpKind] = &[OpKind::Conv2d, OpKind::DepthwiseConv2d];

/// One round each. A patch convolution looks at the transpose before it, so transposes come last.
const ROUNDS: [(&[OpKind], Form); 6] = [
    (&[OpKind::Conv2d, OpKind::DepthwiseConv2d, OpKind::MaxPool2d], |matched, npu| {
        if_cheaper(matched, npu, &[convolution::overhang])
    }),
    (CONVOLUTIONS, |matched, npu| if_cheaper(matched, npu, &[dilation::along_rows, dilation::by_phases])),
    (&[OpKind::Conv2d], |matched, npu| {
        convolution::patches(matched, npu).or_else(|| if_cheaper(matched, npu, &[convolution::wider_pixels]))
    }),
    (&[OpKind::Conv2d], |matched, npu| if_far_cheaper(matched, npu, &[convolution::by_bricks])),
    (&[OpKind::ReduceMax, OpKind::ReduceMin, OpKind::ReduceAny, OpKind::ReduceAll], |matched, npu| {
        if_cheaper(matched, npu, &[|matched, _| in_lanes(matched.inputs[0], &matched.op)])
    }),
    (&[OpKind::Transpose, OpKind::Pad, OpKind::Slice], |matched, npu| {
        movement::with_fewer_axes(matched, npu)
            .or_else(|| movement::in_rows(matched))
            .or_else(|| if_cheaper(matched, npu, &[movement::by_convolution]))
    }),
];

/// Takes a valid graph.
pub fn optimize(graph: Emitted, accelerator: Accelerator) -> Emitted {
    ROUNDS.iter().fold(graph, |graph, (kinds, form)| {
        let is_kind = |operator: &tosa::Operator| kinds.contains(&operator.op.kind());
        round(
            &graph,
            true,
            |operator| is_kind(operator).then_some(()),
            |matched, ()| form(matched, accelerator),
        )
        .unwrap_or(graph)
    })
}
