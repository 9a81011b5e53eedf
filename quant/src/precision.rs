//! Which values are int8, int16 or float.

use graph::{BinaryOp, Graph, Op, ValueId, ValueMap};

use crate::groups::Groups;
use crate::peaks::Peaks;
use crate::planner::Planner;
use crate::{Abilities, Precision, Width};

/// Beyond this crest, int8 leaves a value's ordinary elements only a few steps.
const MOST_CREST: f64 = 11.0;
/// An activation is mostly near zero, so its crest is higher to begin with.
const MOST_ACTIVATION_CREST: f64 = 22.0;

impl Planner<'_> {
    /// The precision of each leader.
    pub(crate) fn precisions(&self) -> ValueMap<Precision> {
        let mut precisions = self.graph.table(self.options.activations.into());
        for id in self.groups.leaders() {
            let decided = self.choices[id].precision.or(self.pin(id).map(|pin| pin.width.into()));
            // Bounds are loose, and a grid that the target lacks needs a finer one to stand in for it.
            let unmeasured = !self.choices[id].has_range()
                && self.calibration.is_none_or(|calibration| calibration.peaks[id].is_none());
            let wide = unmeasured || self.options.activations == Width::Int16;
            precisions[id] = decided.unwrap_or(match () {
                () if unmeasured && self.abilities.float => Precision::Float,
                () if wide && self.allows_int16(id) => Precision::Int16,
                () if self.calls_for_int16(id) => Precision::Int16,
                () => Precision::Int8,
            });
        }
        precisions
    }

    /// Whether int8 would lose most of a value, and int16 adds no operator for it.
    fn calls_for_int16(&self, id: ValueId) -> bool {
        let Self { graph, groups, abilities, .. } = *self;
        let readers = &groups.readers[id];
        if is_free_in_int16(graph, groups, id) {
            // A norm amplifies quiet rows, such as a class token, with their rounding errors. And a sum of two
            // widths would take an NPU a conversion.
            let is_norm = |&reader: &ValueId| matches!(graph[reader].op, Op::Normalize { .. });
            let is_wide_sum = |&reader: &ValueId| {
                graph[reader].op == Op::Binary(BinaryOp::Add)
                    && is_free_in_int16(graph, groups, reader)
                    && groups.readers[reader].iter().any(is_norm)
            };
            return readers.iter().any(|id| is_norm(id) || is_wide_sum(id)) || self.crest(id) > MOST_CREST;
        }
        match (&graph[id].op, &readers[..]) {
            (Op::Binary(BinaryOp::Add | BinaryOp::Mul) | Op::Normalize { .. }, _) => {
                abilities.int16 && self.feeds_linear_layers(id) && self.crest(id) > MOST_CREST
            }
            (Op::Map(_), _) => self.is_wide_activation(id),
            (Op::Convolution { .. }, &[reader]) => self.is_wide_activation(reader),
            _ => false,
        }
    }

    /// Whether this is a function between two linear layers whose outliers call for an int16 table.
    fn is_wide_activation(&self, id: ValueId) -> bool {
        let Self { graph, groups, abilities, .. } = *self;
        let (Op::Map(_), &[x]) = (&graph[id].op, &graph[id].operands[..]) else { return false };
        let is_alone = groups.members[x].len() == 1 && groups.readers[x].len() == 1 && !graph.is_output(x);
        abilities.int16_tables
            && is_alone
            && is_linear(&graph[x].op)
            && self.feeds_linear_layers(id)
            && self.crest(id) > MOST_ACTIVATION_CREST
    }

    /// Whether only linear layers and arithmetic read a group. The former take int16 at twice the multiplications.
    fn feeds_linear_layers(&self, leader: ValueId) -> bool {
        let Self { graph, groups, .. } = *self;
        let reads_int16 = |&reader: &ValueId| {
            is_linear(&graph[reader].op)
                || is_arithmetic(&graph[reader].op)
                || groups.leader[reader] == leader
        };
        let mut members = groups.members[leader].iter();
        members.all(|&member| !graph.is_output(member) && groups.readers[member].iter().all(reads_int16))
    }

    fn crest(&self, id: ValueId) -> f64 {
        self.calibration.and_then(|calibration| calibration.peaks[id].as_ref()).map_or(0.0, Peaks::crest)
    }

    pub(crate) fn allows_int16(&self, leader: ValueId) -> bool {
        allows_int16(self.graph, self.groups, self.abilities, leader)
    }
}

/// Whether the target can work natively on this leader's group in int16.
pub(crate) fn allows_int16(graph: &Graph, groups: &Groups, abilities: Abilities, leader: ValueId) -> bool {
    let mut readers = groups.members[leader].iter().flat_map(|&member| &groups.readers[member]);
    if abilities.int16 {
        abilities.int16_matmul || readers.all(|&reader| graph[reader].op != Op::MatMul)
    } else {
        is_free_in_int16(graph, groups, leader)
    }
}

/// Whether int16 costs a value nothing but its bytes, on any target: a rescale makes it, and arithmetic reads it.
fn is_free_in_int16(graph: &Graph, groups: &Groups, leader: ValueId) -> bool {
    let made = &graph[leader].op;
    let rescaled = is_arithmetic(made) || matches!(made, Op::Convolution { .. } | Op::MatMul | Op::Cast(_));
    let alone = groups.members[leader].len() == 1 && !graph.is_output(leader);
    alone && rescaled && groups.readers[leader].iter().all(|&reader| is_arithmetic(&graph[reader].op))
}

/// Whether an operator computes in wide integers, and so reads and writes int16 on any target.
fn is_arithmetic(op: &Op) -> bool {
    use graph::Reduction::{Mean, Sum};
    matches!(
        op,
        Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Div)
            | Op::Compare(_)
            | Op::Reduce { reduction: Sum | Mean, .. }
            | Op::Softmax { .. }
            | Op::Normalize { .. }
    )
}

fn is_linear(op: &Op) -> bool {
    matches!(op, Op::Convolution { windows, .. } if windows.is_empty())
}
