//! What each group asks of its quantization, and the merging of groups that can do with one.

use graph::{Graph, ValueId, ValueMap};

use crate::forest::Forest;
use crate::interval::Interval;
use crate::whole::Whole;
use crate::{Precision, Quantization, Repr};

/// A value that others read too gives up at most this factor of resolution to save a conversion.
const MOST_COARSENING: f64 = 2.0;

/// What a group, or several that were merged, asks of its quantization.
#[derive(Clone, Copy)]
pub(crate) struct Need {
    pub range: Interval,
    pub precision: Precision,
    pub whole: Option<Whole>,
    pub pin: Option<Quantization>,
}

impl Need {
    fn repr(self) -> Repr {
        let Some(width) = self.precision.width() else { return Repr::Float };
        let exact = || self.whole?.quantization(width);
        Repr::Quantized(self.pin.or_else(exact).unwrap_or_else(|| self.range.quantization(width)))
    }

    /// Whether an operand loses little by sharing a quantization with the result that it is copied into.
    pub(crate) fn can_share_with(self, result: Self) -> bool {
        match (self.pin, result.pin) {
            (Some(pin), None) => {
                Interval::of(pin).contains(result.range) && result.precision != Precision::Float
            }
            (None, None) => {
                let joint = self.range.hull(result.range).span();
                let alike = joint <= MOST_COARSENING * self.range.span().min(result.range.span());
                alike && self.precision == result.precision && self.whole.is_some() == result.whole.is_some()
            }
            (_, Some(_)) => false,
        }
    }

    fn merged(self, other: Self) -> Self {
        let pin = self.pin.or(other.pin);
        Self {
            range: self.range.hull(other.range),
            precision: pin.map_or(self.precision.max(other.precision), |pin| pin.width.into()),
            whole: self.whole.zip(other.whole).map(|(own, other)| own.merged(other)),
            pin,
        }
    }
}

/// Groups that have been merged, with the need of each at its root.
pub(crate) struct Classes {
    forest: Forest,
    needs: ValueMap<Need>,
}

impl Classes {
    pub(crate) fn new(graph: &Graph, needs: ValueMap<Need>) -> Self {
        Self { forest: Forest::new(graph), needs }
    }

    pub(crate) fn repr(&mut self, leader: ValueId) -> Repr {
        self.needs[self.forest.root(leader)].repr()
    }

    pub(crate) fn merge(&mut self, a: ValueId, b: ValueId, allowed: impl Fn(Need, Need) -> bool) {
        let (a, b) = (self.forest.root(a), self.forest.root(b));
        if allowed(self.needs[a], self.needs[b]) {
            self.needs[a] = self.needs[a].merged(self.needs[b]);
            self.forest.join(a, b);
        }
    }
}
