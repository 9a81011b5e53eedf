//! Rebuilding what an NPU lacks, or Vela miscompiles, from what works.
//!
//! [`Limits`] alone decides what that is, and each [`Excess`] has one rule. A rule may emit operators that exceed
//! other limits, so the graph is rewritten until no rule applies.

mod arithmetic;
mod bits;
mod convolution;
mod fusion;
mod indexing;
pub(crate) mod masks;
mod matmul;
pub(crate) mod reduction;
mod resize;
pub(crate) mod windows;

use std::cell::Cell;

use emit::{Emitted, Val};
use graph::Diagnostic;
use itertools::Itertools;
use tosa::Op;

use self::arithmetic::minimum;
use crate::Accelerator;
use crate::analysis::flow::{Flow, is_binary};
use crate::limits::{Excess, Limits};
use crate::rewrite::{Match, round};

/// Each rule makes its operator smaller or simpler, so few rounds follow from one. This many mean a circle.
const MAX_ROUNDS: usize = 256;

/// A graph that computes the same as a valid one, with as few misfits as the rules can leave. Where the NPU has no
/// bool, ports of that type become int8, holding 0 or 1.
///
/// It fails only by a fault of the rules.
pub fn legalize(mut emitted: Emitted, accelerator: Accelerator) -> Result<Emitted, Box<Diagnostic>> {
    let limits = Limits::of(accelerator);
    let last_rebuilt = Cell::new(None);
    for _ in 0..MAX_ROUNDS {
        let flow = Flow::of(&emitted.graph);
        let reason =
            |operator: &tosa::Operator| Some((limits.reason_to_rebuild(&flow, operator)?, operator.output));
        let rebuilt = round(&emitted, limits.bools, reason, |matched, (excess, tensor)| {
            let value = rebuild(matched, excess)?;
            last_rebuilt.set(Some((excess, emitted.origin(&emitted.graph[tensor].name))));
            Some(value)
        });
        match rebuilt {
            Some(next) => emitted = next,
            None => return Ok(emitted),
        }
    }
    let (excess, origin) = last_rebuilt.take().expect("each round rebuilt an operator");
    Err(Diagnostic::new(&origin, "is rebuilt without end").limit(format!("{accelerator} {excess}")).into())
}

/// What stands for the matched operator's result, or `None` if the rule has no answer for this operator.
fn rebuild<'e>(matched: &Match<'e>, excess: Excess) -> Option<Val<'e>> {
    match excess {
        Excess::Bool => Some(masks::rebuild(matched)),
        Excess::Operator => match matched.op {
            Op::BitwiseAnd | Op::BitwiseOr | Op::BitwiseXor | Op::BitwiseNot => Some(bits::bitwise(matched)),
            Op::ArithmeticRightShift { .. } | Op::LogicalLeftShift | Op::LogicalRightShift => {
                Some(bits::shift(matched))
            }
            Op::IntDiv => Some(bits::divide(matched.inputs[0], matched.inputs[1])),
            Op::Gather => indexing::gather(matched.inputs[0], matched.inputs[1]),
            Op::Scatter => indexing::scatter(matched.inputs[0], matched.inputs[1], matched.inputs[2]),
            Op::Reverse { axis } => {
                indexing::pick(matched.inputs[0], axis, &(0..matched.shape[axis]).rev().collect_vec())
            }
            Op::ReduceMax { axis, .. } => Some(reduction::pairwise(matched.inputs[0], axis)),
            Op::ReduceMin { axis, .. } => Some(minimum(matched.inputs[0], axis)),
            Op::MatMul => matmul::wide(matched),
            Op::Conv3d { .. } => convolution::flattened(matched),
            _ => None,
        },
        Excess::VariableWeights => convolution::variable(matched),
        Excess::Accumulator(_) => None,
        Excess::ConvolvedChannels => convolution::with_channels_in_rows(matched),
        Excess::PooledChannels => windows::by_channels(matched),
        Excess::Multiplier => convolution::with_repeated_channels(matched),
        Excess::LongSum => reduction::sum_in_parts(matched),
        Excess::FlooringShift => Some(bits::shift(matched)),
        Excess::WrappingCast => Some(bits::wrap(matched.inputs[0], matched.dtype)),
        Excess::PoolKernel => windows::smaller_pool(matched),
        Excess::Kernel(_) | Excess::Weight => convolution::in_halves(matched),
        Excess::Padding => windows::padded_first(matched),
        Excess::MatrixRows => Some(matmul::by_rows(matched)),
        Excess::Fusion => Some(fusion::kept_apart(matched, 0)),
        Excess::Gain => fusion::with_fixed_gain(matched).or_else(|| Some(fusion::kept_apart(matched, 0))),
        Excess::ReturnedMask(place) => fusion::with_own_operand(matched, place),
        Excess::OperandView(place) => Some(fusion::kept_apart(matched, place)),
        Excess::ResultView | Excess::Race => Some(fusion::with_own_result(matched)),
        Excess::ReducedView => reduction::along_width(matched),
        Excess::LongPadding => indexing::padded_by_joins(matched),
        Excess::ScalarRank => fusion::with_fewer_axes(matched),
        Excess::Pair if is_binary(&matched.op) => fusion::with_fewer_axes(matched),
        Excess::Pair => windows::image_by_image(matched),
        Excess::Twin => convolution::with_wider_kernel(matched),
        Excess::Stride => windows::shorter_stride(matched),
        Excess::PaddedAverage => windows::average_by_convolution(matched),
        Excess::Resize | Excess::ResizedChannels => resize::rebuild(matched),
        Excess::ArgMax(_) => reduction::argmax(matched),
        Excess::ReversedChannels => {
            Some(matched.inputs[0].around(matched.shape.len() - 1).reverse(1).reshape(&matched.shape))
        }
        Excess::TransposedAxis(most) => match matched.op {
            Op::ReduceSum { axis } => {
                Some(reduction::sum_along_rows(matched.inputs[0], axis).reshape(&matched.shape))
            }
            _ => indexing::transpose_in_parts(matched, most),
        },
    }
}
