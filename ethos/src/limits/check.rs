//! Which limit an operator exceeds.

use itertools::Itertools;
use tosa::{DType, Graph, Op, OpKind, Operator, ResizeMode, TensorId};

use super::excess::Excess;
use super::hardware::{
    AXIS, DILATION, Limits, PADDED_AVERAGE, POOL, RANK, RESIZE_FACTORS, STRIDE, UNROLLED_PIXELS, WEIGHT,
};
use crate::analysis::flow::{Flow, is_binary};
use crate::analysis::resize::Axis;
use crate::analysis::sums;
use crate::faults::hazards::{self, PADDING};
use crate::faults::views;

impl Limits {
    /// The first limit that `operator` exceeds.
    pub(crate) fn excess(&self, flow: &Flow<'_>, operator: &Operator) -> Option<Excess> {
        (self.shortfall(flow, operator))
            .or_else(|| self.oversized_window(flow, operator))
            .or_else(|| self.hazard(flow, operator))
            .or_else(|| self.misplaced_view(flow, operator))
    }

    /// Why `operator` is rebuilt: for an [excess](Self::excess), or because Vela may split it wrongly.
    pub(crate) fn reason_to_rebuild(&self, flow: &Flow<'_>, operator: &Operator) -> Option<Excess> {
        (self.shortfall(flow, operator))
            .or_else(|| split_by_vela(flow, operator))
            .or_else(|| self.excess(flow, operator))
            .or_else(|| views::runs_on_pair(flow, operator).then_some(Excess::Pair))
    }

    /// What the NPU has no operation for.
    fn shortfall(&self, graph: &Graph, operator: &Operator) -> Option<Excess> {
        let Operator { op, inputs, output, .. } = operator;
        if !self.bools && inputs.iter().chain([output]).any(|&id| graph[id].dtype == DType::Bool) {
            return Some(Excess::Bool);
        }
        let input = &graph[*inputs.first()?];
        if self.lacks(op.kind(), input.dtype) {
            return Some(Excess::Operator);
        }
        if let Some(bits) = self.accumulator_bits.filter(|&bits| sums::overflow(graph, operator, bits)) {
            return Some(Excess::Accumulator(bits));
        }
        let is_variable = |&id: &TensorId| graph.constant(id).is_none();
        let is_last = |axis: usize| axis + 1 == input.shape.len();
        match *op {
            Op::ArithmeticRightShift { round: false } if !self.truncates => Some(Excess::FlooringShift),
            Op::Cast if !self.truncates && graph[*output].dtype.bytes(1) < input.dtype.bytes(1) => {
                Some(Excess::WrappingCast)
            }
            Op::Conv2d { .. } | Op::DepthwiseConv2d { .. }
                if !self.variable_weights && inputs[1..].iter().any(is_variable) =>
            {
                Some(Excess::VariableWeights)
            }
            Op::Conv3d { .. } | Op::TransposeConv2d { .. } if inputs[1..].iter().any(is_variable) => {
                Some(Excess::Operator)
            }
            Op::Conv2d { .. } if input.shape[3] > AXIS => Some(Excess::ConvolvedChannels),
            Op::DepthwiseConv2d { .. } | Op::AvgPool2d { .. } | Op::MaxPool2d { .. }
                if input.shape[3] > AXIS =>
            {
                Some(Excess::PooledChannels)
            }
            Op::DepthwiseConv2d { .. } if !self.interleaves(&graph[*output].shape, input.shape[3]) => {
                Some(Excess::Multiplier)
            }
            Op::ReduceSum { axis } if input.shape[axis] > AXIS => Some(Excess::LongSum),
            Op::AvgPool2d { kernel, pad, .. } if pad != [0; 4] && exceeds(&kernel, PADDED_AVERAGE) => {
                Some(Excess::PaddedAverage)
            }
            // Vela misplaces the sums of one that it splits.
            Op::AvgPool2d { stride, pad, .. } if pad != [0; 4] && exceeds(&stride, STRIDE) => {
                Some(Excess::Stride)
            }
            Op::Conv2d { stride, .. }
            | Op::DepthwiseConv2d { stride, .. }
            | Op::AvgPool2d { stride, .. }
            | Op::MaxPool2d { stride, .. }
                if !self.keeps_sums && exceeds(&stride, STRIDE) =>
            {
                Some(Excess::Stride)
            }
            Op::Resize { .. } if input.shape[3] > AXIS => Some(Excess::ResizedChannels),
            Op::Resize { mode } if !self.any_resize => {
                let axes = Axis::pair(
                    [1, 2, 3].map(|operand| graph.shape_constant(inputs[operand]).unwrap_or_default()),
                );
                let repeats = RESIZE_FACTORS.iter().any(|&factor| axes == [Axis::repeating(factor); 2]);
                let is_one_image = input.shape[0] == 1 && !input.shape[1..3].contains(&1);
                (mode != ResizeMode::Nearest || !repeats || !is_one_image).then_some(Excess::Resize)
            }
            Op::ArgMax { axis, .. } => {
                let most = self.argmax?;
                let plain =
                    is_last(axis) && axis < 3 && input.dtype == DType::Int8 && graph[*output].count() <= AXIS;
                (!plain || input.shape[axis] > most).then_some(Excess::ArgMax(most))
            }
            Op::Reverse { axis } => {
                (!self.reversed_channels && is_last(axis)).then_some(Excess::ReversedChannels)
            }
            Op::MatMul if !self.keeps_sums && input.shape[1] > AXIS => Some(Excess::MatrixRows),
            Op::Transpose { ref perms } => {
                let idle = (0..perms.len())
                    .take_while(|&axis| perms[axis] == axis && input.shape[axis] == 1)
                    .count();
                self.transposed(input.dtype, &input.shape[idle..])
            }
            // Vela transposes for these.
            Op::MatMul => self.transposed(input.dtype, &graph[inputs[1]].shape),
            Op::ReduceSum { axis } if !is_last(axis) => {
                let (before, after) = (&input.shape[..axis], &input.shape[axis + 1..]);
                self.transposed(
                    input.dtype,
                    &[before.iter().product(), input.shape[axis], after.iter().product()],
                )
            }
            _ => None,
        }
    }

    /// A kernel, or its padding, that is too large for one operation.
    fn oversized_window(&self, graph: &Graph, operator: &Operator) -> Option<Excess> {
        let weights = |first: usize| [0, 1].map(|side| graph[operator.inputs[1]].shape[first + side]);
        let convolved =
            |kernel| (!self.convolution.holds(kernel)).then_some(Excess::Kernel(self.convolution));
        let (oversized, pad, dilation) = match operator.op {
            Op::Conv2d { pad, dilation, .. } => (convolved(weights(1)), pad, dilation),
            Op::DepthwiseConv2d { pad, dilation, .. } => (convolved(weights(0)), pad, dilation),
            Op::AvgPool2d { kernel, pad, .. } | Op::MaxPool2d { kernel, pad, .. } => {
                ((!POOL.holds(kernel)).then_some(Excess::PoolKernel), pad, [1; 2])
            }
            _ => return None,
        };
        // Vela deals the pixels of a dilation over 2 out to several operations, and their padding with them.
        let room = dilation.map(|dilation| if dilation > DILATION { dilation * PADDING } else { PADDING });
        let is_heavy = || {
            let weights =
                graph.constant(operator.inputs[1]).filter(|it| it.count() * 128 > WEIGHT * it.shape()[0]);
            weights.and_then(|weights| sums::heaviest(&operator.op, weights)) > Some(WEIGHT as i64)
        };
        if pad.chunks(2).zip(room).any(|(amounts, room)| exceeds(amounts, room)) {
            Some(Excess::Padding)
        } else if oversized.is_some() {
            oversized
        } else {
            (!self.keeps_sums && operator.op.kind() == OpKind::Conv2d && is_heavy()).then_some(Excess::Weight)
        }
    }

    /// What Vela compiles to something else.
    fn hazard(&self, flow: &Flow<'_>, operator: &Operator) -> Option<Excess> {
        if let Some(place) = operator.inputs.iter().position(|&id| hazards::is_returned_mask(flow, id)) {
            return Some(Excess::ReturnedMask(place));
        }
        match operator.op {
            Op::Rescale { .. } if !self.any_gain && hazards::has_wrong_gain(flow, operator) => {
                Some(Excess::Gain)
            }
            Op::Rescale { .. } => hazards::saturates_wrongly(flow, operator).then_some(Excess::Fusion),
            Op::Table if self.chains => hazards::overwrites_table(flow, operator).then_some(Excess::Fusion),
            Op::Table if !self.table_memory => {
                let fuses = flow[operator.output].dtype == DType::Int8
                    && hazards::ends_in_transpose(flow, operator.inputs[0]);
                (fuses || hazards::may_be_stale(flow, operator)).then_some(Excess::Fusion)
            }
            Op::Conv2d { .. } | Op::DepthwiseConv2d { .. } => {
                let fuses =
                    hazards::absorbs_pad_wrongly(flow, operator) || hazards::swallows_output(flow, operator);
                fuses
                    .then_some(Excess::Fusion)
                    .or_else(|| hazards::has_twin(flow, operator).then_some(Excess::Twin))
            }
            Op::Gather | Op::Scatter => hazards::may_lose_indices(flow, operator).then_some(Excess::Race),
            Op::Transpose { .. } => hazards::swallows_output(flow, operator).then_some(Excess::Fusion),
            Op::MatMul => hazards::swallows_output(flow, operator).then_some(Excess::OperandView(1)),
            Op::Reshape | Op::Identity => {
                hazards::returns_shared_mask(flow, operator).then_some(Excess::Fusion)
            }
            _ => None,
        }
    }

    /// What Vela gives the wrong addresses.
    fn misplaced_view(&self, flow: &Flow<'_>, operator: &Operator) -> Option<Excess> {
        let (Operator { op, inputs, output, .. }, &first) = (operator, operator.inputs.first()?);
        let either = |misreads: bool, miswrites: bool| {
            misreads.then_some(Excess::OperandView(0)).or(miswrites.then_some(Excess::ResultView))
        };
        match op {
            Op::Select => inputs
                .iter()
                .position(|&id| views::has_other_shape(flow, id, &flow[id].shape))
                .map(Excess::OperandView),
            &(Op::ReduceMax { axis, .. }
            | Op::ReduceMin { axis, .. }
            | Op::ReduceAny { axis }
            | Op::ReduceAll { axis }
            | Op::ArgMax { axis, .. }) => {
                views::reduces_wrongly(flow, operator, axis).then_some(Excess::ReducedView)
            }
            Op::Pad if !self.whole_int32 => {
                views::pads_in_part(flow, operator, AXIS).then_some(Excess::LongPadding)
            }
            Op::MatMul if !self.whole_int32 => {
                either(views::is_slice(flow, first), views::is_joined(flow, *output))
            }
            Op::Rescale { .. } if views::is_shared_in_other_shape(flow, operator) => Some(Excess::ResultView),
            Op::Rescale { .. } if !self.whole_int32 && views::becomes_product(flow, operator) => either(
                views::is_in_parts(flow, first),
                views::is_joined(flow, *output) || views::is_shared_out(flow, *output),
            ),
            _ if is_binary(op) && !self.any_broadcast => {
                let has_scalar = inputs[..2].iter().any(|&id| flow[id].count() == 1);
                let rank = (has_scalar && flow[*output].shape.len() > RANK).then_some(Excess::ScalarRank);
                rank.or(either(views::broadcasts_wrongly(flow, operator), false))
            }
            _ => either(
                views::splits_slice_wrongly(flow, operator, [STRIDE, DILATION, AXIS]),
                views::has_multiplier(flow, operator) && views::is_joined(flow, *output),
            ),
        }
    }

    /// Whether a depthwise convolution of `channels` can give a result of this shape.
    fn interleaves(&self, result: &[usize], channels: usize) -> bool {
        let (height, width, multiplier) = (result[0] * result[1], result[2], result[3] / channels);
        let merged = [height * width, height.max(width) * channels.max(multiplier)];
        multiplier == 1 || !exceeds(&merged, self.transposed_axis[0])
    }

    /// The NPU transposes three axes. Vela views more as three, and may merge all but any two of them for that.
    fn transposed(&self, dtype: DType, shape: &[usize]) -> Option<Excess> {
        let most = self.transposed_axis[usize::from(dtype == DType::Int32)];
        let merged: usize = shape.iter().sorted().skip(2).product();
        (exceeds(shape, most) || merged > most).then_some(Excess::TransposedAxis(most))
    }
}

/// What Vela runs on an Ethos-U85 as many operations that share their sums. That is slow, and in some shapes wrong.
fn split_by_vela(graph: &Graph, operator: &Operator) -> Option<Excess> {
    let is_variable = || operator.inputs[1..].iter().any(|&id| graph.constant(id).is_none());
    let (stride, unrolls) = match operator.op {
        Op::Conv3d { .. } => return Some(Excess::Operator),
        Op::Conv2d { .. } | Op::DepthwiseConv2d { .. } if is_variable() => {
            return Some(Excess::VariableWeights);
        }
        Op::Conv2d { stride, pad, dilation, .. } => (stride, pad == [0; 4] && dilation == [1; 2]),
        Op::AvgPool2d { stride, pad, .. } | Op::MaxPool2d { stride, pad, .. } => (stride, pad == [0; 4]),
        Op::DepthwiseConv2d { stride, .. } => (stride, false),
        _ => return None,
    };
    let pixels: usize = graph[operator.output].shape[..3].iter().product();
    (exceeds(&stride, STRIDE) && !(unrolls && pixels <= UNROLLED_PIXELS)).then_some(Excess::Stride)
}

fn exceeds(sizes: &[usize], most: usize) -> bool {
    sizes.iter().any(|&size| size > most)
}
