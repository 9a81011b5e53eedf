//! Operators on handles that move elements. Each adds no node where it would move nothing.

use super::Val;
use crate::{Op, Span};

impl Val<'_> {
    pub fn reshape(self, shape: &[usize]) -> Self {
        if self.shape() == shape { self } else { self.apply(Op::Reshape(shape.to_vec())) }
    }

    /// With axes of length 1 added in front, up to `rank`.
    pub fn with_rank(self, rank: usize) -> Self {
        self.reshape(&[vec![1; rank.saturating_sub(self.rank())], self.shape()].concat())
    }

    pub fn permute(self, order: &[usize]) -> Self {
        if order.iter().copied().eq(0..self.rank()) { self } else { self.apply(Op::Permute(order.to_vec())) }
    }

    /// With axis `from` moved to position `to`, and the other axes in their order.
    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let mut order: Vec<_> = (0..self.rank()).filter(|&axis| axis != from).collect();
        order.insert(to.min(order.len()), from);
        self.permute(&order)
    }

    pub fn slice(self, axis: usize, span: Span) -> Self {
        let whole: Vec<_> = self.shape().into_iter().map(|length| Span::new(0, length)).collect();
        let spans = with_entry(whole.clone(), axis, span);
        if spans == whole { self } else { self.apply(Op::Slice(spans)) }
    }

    pub fn pad(self, axis: usize, amounts: [usize; 2], value: f64) -> Self {
        if amounts == [0, 0] {
            return self;
        }
        self.apply(Op::Pad { amounts: with_entry(vec![[0, 0]; self.rank()], axis, amounts), value })
    }

    /// Repeated along its axes of length 1, and along new ones in front, to fill `shape`.
    pub fn broadcast_to(self, shape: &[usize]) -> Self {
        let x = self.with_rank(shape.len());
        let copies: Vec<_> =
            x.shape().iter().zip(shape).map(|(&from, &to)| if from == 1 { to } else { 1 }).collect();
        let tiled = if copies.iter().all(|&copies| copies == 1) { x } else { x.apply(Op::Tile(copies)) };
        tiled.reshape(shape)
    }

    /// This value and then `rest`, joined along `axis`.
    pub fn concat(self, rest: &[Self], axis: usize) -> Self {
        if rest.is_empty() { self } else { self.builder.add(Op::Concat { axis }, &[&[self], rest].concat()) }
    }

    pub fn gather(self, axis: usize, indices: Self) -> Self {
        self.builder.add(Op::Gather { axis }, &[self, indices])
    }
}

/// An axis out of range lengthens the list, so that the operator's own rules report it.
fn with_entry<T>(mut entries: Vec<T>, axis: usize, entry: T) -> Vec<T> {
    match entries.get_mut(axis) {
        Some(place) => *place = entry,
        None => entries.push(entry),
    }
    entries
}
