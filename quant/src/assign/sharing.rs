//! What each group asks of its quantization, and the merging of groups that can do with one.

use graph::{Graph, Interval, ValueId, ValueMap};

use crate::analysis::{DisjointSets, Groups, Landmarks, Role, Whole};
use crate::{Precision, Quantization, Repr};

/// A value that others read too gives up at most this factor of resolution to save a conversion.
const MOST_COARSENING: f64 = 2.0;

/// What a group, or several that were merged, asks of its quantization.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub range: Interval,
    pub precision: Precision,
    pub whole: Option<Whole>,
    pub landmarks: Landmarks,
    pub pin: Option<Quantization>,
}

impl Need {
    fn repr(self) -> Repr {
        let Some(width) = self.precision.width() else {
            return if self.precision == Precision::Int32 { Repr::Wide } else { Repr::Float };
        };
        let exact = || self.whole?.quantization(width);
        let marked = || self.landmarks.quantization(width, self.range);
        Repr::Quantized(
            self.pin
                .or_else(exact)
                .or_else(marked)
                .unwrap_or_else(|| Quantization::of_range(width, self.range)),
        )
    }

    /// Whether an operand loses little by sharing a quantization with the result that it is copied into.
    fn can_share_with(self, result: Self) -> bool {
        match (self.pin, result.pin) {
            (Some(pin), None) => pin.range().contains(result.range) && result.precision.width().is_some(),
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
            landmarks: self.landmarks.merged(other.landmarks),
            pin,
        }
    }
}

/// Groups that have been merged, with the need of each at its root.
pub(super) struct SharedNeeds {
    sets: DisjointSets<ValueId>,
    needs: ValueMap<Need>,
}

impl SharedNeeds {
    /// A state is written as it is read. An operand shares with the result that it is copied into, if both can bear it.
    pub(super) fn new(graph: &Graph, groups: &Groups, needs: ValueMap<Need>) -> Self {
        let mut shared = Self { sets: DisjointSets::new(graph), needs };
        for state in graph.states.iter().filter(|state| groups.roles[state.before] != Role::Exact) {
            let after = if groups.roles[state.after] == Role::Constant { state.before } else { state.after };
            shared.merge(groups.leader[state.before], groups.leader[after], |_, _| true);
        }
        for (id, node) in graph.nodes().filter(|(_, node)| node.ty.dtype.is_float()) {
            for operand in
                node.carried().into_iter().filter(|&operand| groups.roles[operand].is_computed_float())
            {
                shared.merge(groups.leader[operand], groups.leader[id], Need::can_share_with);
            }
        }
        shared
    }

    pub(super) fn repr(&mut self, leader: ValueId) -> Repr {
        self.needs[self.sets.root(leader)].repr()
    }

    fn merge(&mut self, a: ValueId, b: ValueId, allowed: impl Fn(Need, Need) -> bool) {
        let (a, b) = (self.sets.root(a), self.sets.root(b));
        if allowed(self.needs[a], self.needs[b]) {
            self.needs[a] = self.needs[a].merged(self.needs[b]);
            self.sets.join(a, b);
        }
    }
}
