//! Slices and joins.

use emit::Val;
use graph::Span;
use itertools::Itertools;

use super::operation::Operation;

impl<'e> Operation<'_, 'e> {
    pub(super) fn slice(&self, spans: &[Span]) -> Val<'e> {
        let x = self.operand(0);
        // A strided axis stays whole until its own turn: cut short, it would have to be padded again.
        let contiguous = |(span, length): (&Span, usize)| {
            if span.step == 1 { (span.start, span.length) } else { (0, length) }
        };
        let (start, size): (Vec<_>, Vec<_>) = spans.iter().zip(x.shape()).map(contiguous).unzip();
        let strided = spans.iter().enumerate().filter(|(_, span)| span.step > 1);
        strided
            .fold(x.crop(&start, &size), |x, (axis, span)| x.stride(axis, span.start, span.length, span.step))
    }

    pub(super) fn concat(&self, axis: usize) -> Val<'e> {
        let parts = self.operands.iter().filter(|part| !part.is_empty());
        Val::concat(&parts.map(|part| part.stored_as(self.storage)).collect_vec(), axis)
    }
}
