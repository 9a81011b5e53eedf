//! A layer whose channels are only ever cut apart, as a fused query, key and value are, becomes a layer for each
//! part. Each then has a scale of its own, and lies in memory as its reader wants it.

use std::cell::Cell;

use graph::{Op, Span, Val};

use crate::patterns::{Pattern, slice_operands};
use crate::rules::{Candidate, Rule, rules};

pub(super) const RULES: &[Rule] = rules![split_layer];

/// Each part reads the layer's whole input again.
const MAX_PARTS: usize = 6;

fn split_layer<'b>(node: &Candidate<'_, 'b>) -> Option<Val<'b>> {
    let Op::Slice(spans) = node.op else { return None };
    let whole = node.operands[0];
    let layer = if let Op::Reshape(_) = whole.op() { whole.operand(0) } else { whole };
    let Op::Convolution { groups: 1, .. } = layer.op() else { return None };
    let channels = layer.shape().pop()?;
    let shape = whole.shape();
    let within_a_row = |axis: usize| shape[axis..].iter().product::<usize>() <= channels;
    let (parts, elements) = (Cell::new(0), Cell::new(0));
    let is_part = |op: &Op| {
        let Op::Slice(spans) = op else { return false };
        parts.set(parts.get() + 1);
        elements.set(elements.get() + spans.iter().map(|span| span.length).product::<usize>());
        let cuts_channels = |(axis, span): (usize, &Span)| span.length < shape[axis] && within_a_row(axis);
        let is_by_channel =
            spans.iter().enumerate().any(cuts_channels) && spans.iter().all(|span| span.step == 1);
        is_by_channel && parts.get() <= MAX_PARTS && elements.get() <= whole.size()
    };
    node.only_read_by(whole, is_part).then(|| slice_operands(whole, spans))?
}
