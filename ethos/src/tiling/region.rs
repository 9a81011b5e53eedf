//! Steps that can be run in tiles, and which part of each tensor a tile needs.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use tosa::{DType, Op, Operator, TensorId};

use crate::analysis::flow::{is_pointwise, tensor_operands};
use crate::steps::Steps;

/// Along the height or the width, the places of each tensor that one tile reads.
pub(super) type Spans = HashMap<TensorId, Range<usize>>;

/// Steps in a row, of which later ones read only the last one's result.
pub(super) struct Region<'s> {
    pub(super) all: &'s Steps<'s>,
    pub(super) steps: Range<usize>,
    /// In order. They are those of the steps, but for views of what was made before.
    pub(super) operators: Vec<&'s Operator>,
    pub(super) result: TensorId,
}

impl<'s> Region<'s> {
    pub(super) fn new(all: &'s Steps<'s>, steps: Range<usize>) -> Option<Self> {
        let (mut operators, mut made) = (Vec::new(), HashSet::new());
        for &operator in all.all.get(steps.clone())?.iter().flat_map(|step| &step.operators) {
            if is_local(all, operator) {
                made.insert(operator.output);
                operators.push(operator);
            } else if !all.is_view(operator) || made.contains(&operator.inputs[0]) {
                return None;
            }
        }
        let result = operators.last()?.output;
        let stays_inside = |&id: &TensorId| {
            !all.graph.outputs().contains(&id)
                && all.fusion.readers(id).iter().all(|it| made.contains(&it.output))
        };
        let is_closed = made.iter().filter(|&&id| id != result).all(stays_inside);
        let can_be_joined = matches!(all.graph[result].dtype, DType::Int8 | DType::Int16);
        (is_closed && can_be_joined).then_some(Self { all, steps, operators, result })
    }

    /// For each of `count` tiles along the height, which is `side` 0, or the width. `None` if one would read only padding.
    pub(super) fn spans(&self, side: usize, count: usize) -> Option<Vec<Spans>> {
        let length = self.all.image(self.result)[side];
        let tile = |at: usize| {
            let mut spans = Spans::from([(self.result, at * length / count..(at + 1) * length / count)]);
            for operator in self.operators.iter().rev() {
                let written = spans.get(&operator.output)?.clone();
                for &operand in tensor_operands(operator) {
                    let (read, _) = self.read(operator, operand, side, &written);
                    if read.is_empty() {
                        return None;
                    }
                    let all = spans.entry(operand).or_insert(read.clone());
                    *all = all.start.min(read.start)..all.end.max(read.end);
                }
            }
            Some(spans)
        };
        (1..=length).contains(&count).then(|| (0..count).map(tile).collect())?
    }

    /// The places of `operand` that `operator` reads for those `written`, and its padding before and after them.
    pub(super) fn read(
        &self,
        operator: &Operator,
        operand: TensorId,
        side: usize,
        written: &Range<usize>,
    ) -> (Range<usize>, [usize; 2]) {
        let length = self.all.image(operand)[side];
        if let Some(window) = self.all.window(operator) {
            let (stride, [before, _]) = (window.stride[side], window.pad[side]);
            let [start, end] = [written.start * stride, (written.end - 1) * stride + window.extent(side)];
            let read = start.saturating_sub(before)..end.saturating_sub(before).min(length);
            return (read, [before.saturating_sub(start), end.saturating_sub(before + length)]);
        }
        let offset = if operator.op == Op::Slice { slice_start(self.all, operator)[side] } else { 0 };
        (if length == 1 { 0..1 } else { written.start + offset..written.end + offset }, [0; 2])
    }
}

/// The first row, column and channel.
pub(super) fn slice_start(steps: &Steps<'_>, slice: &Operator) -> [usize; 3] {
    let starts = steps.graph.shape_constant(slice.inputs[1]).unwrap_or_default();
    [2, 1, 0].map(|from_end| starts.iter().nth_back(from_end).map_or(0, |&start| start as usize))
}

/// Whether it works on one image, and each pixel of its result depends only on pixels near it.
fn is_local(steps: &Steps<'_>, operator: &Operator) -> bool {
    let (graph, operands) = (steps.graph, tensor_operands(operator));
    let is_one_image = |&id: &TensorId| graph[id].shape.iter().rev().skip(3).all(|&length| length == 1);
    let has_constant_rest = operator.inputs[operands.len()..]
        .iter()
        .all(|&id| graph.producer(id).is_some_and(|it| it.op.is_constant()));
    let is_local = match operator.op {
        Op::Rescale { .. } | Op::Clamp { .. } | Op::Table | Op::Identity | Op::Slice => true,
        Op::Reshape => steps.image(operands[0]) == steps.image(operator.output),
        Op::Concat { axis } => axis + 1 == graph[operator.output].shape.len(),
        ref op => is_pointwise(op) || steps.window(operator).is_some(),
    };
    is_local && has_constant_rest && operands.iter().chain([&operator.output]).all(is_one_image)
}
