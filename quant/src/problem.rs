//! All that the later stages decide from.

use graph::{Graph, Trace, ValueId, ValueMap};

use crate::analysis::{Groups, WideValues};
use crate::observe::{Evidence, Extremes};
use crate::options::Override;
use crate::{Options, Precision, Quantization, Support, Target};

#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    pub graph: &'a Graph,
    pub groups: &'a Groups,
    pub evidence: &'a Evidence,
    pub overrides: &'a ValueMap<Override>,
    pub options: &'a Options,
    pub target: &'a dyn Target,
    pub trace: &'a Trace,
}

impl<'a> Problem<'a> {
    /// Of a leader, on the calibration data.
    pub(crate) fn extremes(self, id: ValueId) -> Option<&'a Extremes> {
        self.evidence.calibration()?.extremes[id].as_ref()
    }

    /// The quantization with exactly the points of the value's grid, if it has a grid and the target has that.
    pub(crate) fn annotation(self, id: ValueId) -> Option<Quantization> {
        Quantization::of_grid(self.graph[id].op.grid()?, self.target.has(Precision::Int16))
    }

    /// A leader's quantization, if it is not ours to choose.
    pub(crate) fn pinned(self, id: ValueId) -> Option<Quantization> {
        match self.overrides[id] {
            Override { precision: None, range: None, .. } => self.annotation(id),
            given => given.quantization,
        }
    }

    pub(crate) fn wide_values(self) -> WideValues {
        WideValues::new(self.graph, self.groups, self.target)
    }

    pub(crate) fn int16_support(self, leader: ValueId) -> Support {
        self.groups.int16_support(self.graph, leader, self.target)
    }

    /// Whether nothing but the quantizer decides a leader's precision.
    pub(crate) fn has_free_precision(self, leader: ValueId) -> bool {
        self.overrides[leader].precision.is_none() && self.graph[leader].op.grid().is_none()
    }

    pub(crate) fn allows_int16(self, leader: ValueId) -> bool {
        self.int16_support(leader) != Support::Lacking
    }
}
