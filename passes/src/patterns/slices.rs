//! Cutting an operator's operands, in place of its result.

use graph::{Op, Span, Val, Window, inverse, permuted};

use super::value::Pattern;

/// The slice `spans` of `x`, with at least one axis cut before the operator that makes `x`.
pub(crate) fn slice_operands<'b>(x: Val<'b>, spans: &[Span]) -> Option<Val<'b>> {
    match x.op() {
        // A strided slice is several operators, which each operand would repeat.
        _ if spans.iter().any(|span| span.step > 1) => None,
        Op::Permute(order) => {
            Some(x.redo(x.op(), &[x.operand(0).apply(Op::Slice(permuted(spans, &inverse(&order))))]))
        }
        _ => {
            let shape = x.shape();
            let mut cut = spans.iter().enumerate().filter(|&(axis, span)| span.length < shape[axis]);
            let (axis, part) = cut.find_map(|(axis, &span)| Some((axis, part_along(x, axis, span)?)))?;
            let mut rest = spans.to_vec();
            rest[axis].start = 0;
            Some(part.apply(Op::Slice(rest)))
        }
    }
}

fn part_along(x: Val<'_>, axis: usize, span: Span) -> Option<Val<'_>> {
    let (mut op, mut operands, mut shape) = (x.op(), x.operands(), x.shape());
    let last = x.rank() - 1;
    // The operands that have this axis as the result does, or broadcast along it.
    let alike = match &mut op {
        op if op.is_pointwise() => 0..operands.len(),
        Op::FakeQuant(grid) if grid.axis != Some(axis) => 0..1,
        Op::Reduce { axes, .. } | Op::Normalize { axes, .. } if !axes.contains(&axis) => 0..1,
        Op::Softmax { axis: along, .. } | Op::Scan { axis: along, .. } | Op::ArgMax { axis: along } => {
            (*along != axis).then_some(0..operands.len())?
        }
        Op::MatMul if axis == last => 1..2,
        Op::MatMul if axis + 1 == last => 0..1,
        Op::MatMul => 0..2,
        Op::Convolution { groups: 1, .. } if axis == last => {
            operands[1..].iter_mut().for_each(|constant| *constant = constant.slice(0, span));
            0..0
        }
        Op::Convolution { windows, .. } | Op::Pool { windows, .. } if axis < last => {
            let read = match (axis + windows.len()).checked_sub(last) {
                Some(at) => narrow_window(&mut windows[at], span, operands[0].shape()[axis])?,
                None => span,
            };
            operands[0] = operands[0].slice(axis, read);
            0..0
        }
        Op::Reshape(to) => {
            let (from_axis, read) = before_reshape(&operands[0].shape(), &shape, axis, span)?;
            operands[0] = operands[0].slice(from_axis, read);
            shape[axis] = span.length;
            *to = shape;
            0..0
        }
        _ => return None,
    };
    for operand in operands[alike].iter_mut().filter(|operand| operand.shape()[axis] > 1) {
        *operand = operand.slice(axis, span);
    }
    Some(x.redo(op, &operands))
}

/// Makes `window` give only the results in `span`, and returns what those read of an axis of `length`.
fn narrow_window(window: &mut Window, span: Span, length: usize) -> Option<Span> {
    let first = span.start * window.stride;
    let end = first + (span.length - 1) * window.stride + window.extent();
    let (start, stop) = (first.max(window.before), end.min(window.before + length));
    let read = Span::new(start - window.before, stop.checked_sub(start).filter(|&length| length > 0)?);
    (window.before, window.after) = (start - first, end - stop);
    Some(read)
}

/// The axis of `from` and the span along it that hold the same elements as `span` of the reshaped `to`.
fn before_reshape(from: &[usize], to: &[usize], axis: usize, span: Span) -> Option<(usize, Span)> {
    let size = |lengths: &[usize]| lengths.iter().product::<usize>();
    let from_axis = (0..from.len()).rfind(|&at| size(&from[at..]) == size(&to[axis..]))?;
    let (old, new) = (size(&from[from_axis + 1..]), size(&to[axis + 1..]));
    let [start, length] = [span.start, span.length].map(|count| count * new);
    (start % old == 0 && length % old == 0).then(|| (from_axis, Span::new(start / old, length / old)))
}
