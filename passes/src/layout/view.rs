//! A value whose permutes and reshapes are still to be carried out.

use std::cmp::Reverse;

use graph::{Val, ValueId, inverse, permuted};
use itertools::Itertools;
use tosa::Level;

/// One place of the mixed-radix number that counts a view's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Digit {
    pub length: usize,
    /// The distance in the source from one value of this digit to the next.
    pub stride: usize,
}

/// The elements of `source` in the order that `digits` counts them, filling `shape`.
///
/// A reshape changes only the shape, and a permute reorders the digits, so any run of them is one view.
#[derive(Clone, Debug)]
pub(super) struct View {
    pub source: ValueId,
    /// The slowest first. None has length 1, and no two neighbours could be one.
    pub digits: Vec<Digit>,
    pub shape: Vec<usize>,
}

impl View {
    pub(super) fn of(x: Val<'_>) -> Self {
        Self::new(x.id(), [Digit { length: x.size(), stride: 1 }], x.shape())
    }

    pub(super) fn new(source: ValueId, digits: impl IntoIterator<Item = Digit>, shape: Vec<usize>) -> Self {
        let join = |slow: Digit, fast: Digit| {
            let joined = Digit { length: slow.length * fast.length, stride: fast.stride };
            if slow.stride == fast.stride * fast.length { Ok(joined) } else { Err((slow, fast)) }
        };
        Self {
            source,
            digits: digits.into_iter().filter(|digit| digit.length > 1).coalesce(join).collect(),
            shape,
        }
    }

    /// Whether the source has the elements in this order already.
    pub(super) fn is_plain(&self) -> bool {
        self.digits.len() <= 1
    }

    /// The digits of each axis, unless an axis begins in the middle of one's count.
    pub(super) fn axes(&self) -> Option<Vec<Vec<Digit>>> {
        let mut rest: Vec<_> = self.digits.iter().rev().copied().collect();
        let take = |&(mut length): &usize| {
            let mut digits = Vec::new();
            while length > 1 {
                let digit = rest.pop()?;
                if length % digit.length == 0 {
                    digits.push(digit);
                    length /= digit.length;
                } else {
                    let fast = (digit.length % length == 0).then_some(digit.length / length)?;
                    rest.push(Digit { length: fast, ..digit });
                    digits.push(Digit {
                        length: std::mem::replace(&mut length, 1),
                        stride: digit.stride * fast,
                    });
                }
            }
            Some(digits)
        };
        self.shape.iter().map(take).collect()
    }

    /// `None` where one permute could not carry out the result.
    pub(super) fn permuted(&self, order: &[usize]) -> Option<Self> {
        if self.shape.contains(&0) || order.iter().filter(|&&axis| self.shape[axis] != 1).is_sorted() {
            return Some(Self { shape: permuted(&self.shape, order), ..self.clone() });
        }
        let view =
            Self::new(self.source, permuted(&self.axes()?, order).concat(), permuted(&self.shape, order));
        (view.digits.len() <= Level::EIGHT_K.max_rank || self.is_plain()).then_some(view)
    }

    /// The order of the axes that is nearest to the source's.
    pub(super) fn stored_order(&self, source_shape: &[usize]) -> Vec<usize> {
        let rank = self.shape.len();
        let Some(axes) = self.axes() else { return (0..rank).collect() };
        let (units, mut order): (Vec<_>, Vec<_>) = (0..rank).partition(|&axis| axes[axis].is_empty());
        order.sort_by_key(|&axis| Reverse(axes[axis].iter().map(|digit| digit.stride).max()));
        // Axes of length 1 could go anywhere. The source's own places spare a reshape.
        let places: Vec<_> = source_shape.iter().positions(|&length| length == 1).collect();
        let places = if (source_shape.len(), places.len()) == (rank, units.len()) { &places } else { &units };
        places.iter().zip(&units).for_each(|(&place, &axis)| order.insert(place, axis));
        order
    }

    /// Carries the view out, with at most one permute.
    pub(super) fn emit<'b>(&self, source: Val<'b>) -> Val<'b> {
        if self.is_plain() {
            return source.reshape(&self.shape);
        }
        let order = self.stored_order(&source.shape());
        if let Some(stored) = self.permuted(&order).filter(Self::is_plain)
            && (stored.shape == source.shape() || order.len() <= self.digits.len().max(4))
        {
            return source.reshape(&stored.shape).permute(&inverse(&order));
        }
        let order: Vec<_> =
            (0..self.digits.len()).sorted_by_key(|&at| Reverse(self.digits[at].stride)).collect();
        let lengths: Vec<_> = order.iter().map(|&at| self.digits[at].length).collect();
        source.reshape(&lengths).permute(&inverse(&order)).reshape(&self.shape)
    }
}
