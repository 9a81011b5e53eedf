//! Choosing as many places as the data decides. Only a CPU can, so see [`Builder::is_for_cpu`](crate::Builder::is_for_cpu).

use super::shapes::length;
use crate::{BinaryOp, Comparison, DType, Op, Reduction, Routine, Span, Val};

/// A list of int64 places, of which the first `count`, an int64 scalar, are real. The rest are 0.
#[derive(Clone, Copy)]
pub struct Padded<'b> {
    pub values: Val<'b>,
    pub count: Val<'b>,
}

impl<'b> Padded<'b> {
    fn of(routine: Routine, operands: &[Val<'b>]) -> Self {
        let places = operands[0].builder().add(Op::Routine(routine), operands);
        let count = places.compare(Comparison::Ge, 0.0).cast(DType::I64).reduce(Reduction::Sum, &[0]);
        Self { values: places.max(0.0), count: count.reshape(&[]) }
    }

    /// At most the first `most` places. A suppression then stops when it has as many.
    pub fn first(self, most: usize) -> Self {
        let most = most.min(length(self.values, 0));
        if let (Op::Binary(BinaryOp::Max), &[places, bound]) = (self.values.op(), &self.values.operands()[..])
            && let Op::Routine(Routine::Suppress { overlap, .. }) = places.op()
            && bound.size() == 1
        {
            return Self::of(Routine::Suppress { overlap, count: most }, &places.operands());
        }
        Self { values: self.values.slice(0, Span::new(0, most)), count: self.count.min(most as f64) }
    }
}

/// The row-major places of the true elements.
pub fn true_places(flags: Val<'_>) -> Padded<'_> {
    Padded::of(Routine::TruePlaces, &[flags.cast(DType::Bool).reshape(&[flags.size()])])
}

/// Non-maximum suppression: the places of at most `most` boxes, the best first, of which no two have an intersection
/// over union above `overlap`. `boxes` is `[n, 4]`, as `x1, y1, x2, y2`; `scores` and the bool `candidates` are `[n]`.
pub fn suppress<'b>(
    boxes: Val<'b>,
    scores: Val<'b>,
    candidates: Option<Val<'b>>,
    overlap: f64,
    most: usize,
) -> Padded<'b> {
    let count = scores.size();
    let sort = Op::Routine(Routine::Sort { count, descending: true });
    let order = scores.reshape(&[1, count]).apply(sort).reshape(&[count]);
    let order = candidates.map_or(order, |candidates| candidates.gather(0, order).select(order, -1.0));
    Padded::of(Routine::Suppress { overlap, count: most }, &[boxes, order])
}
