//! Which values are int8, int16 or float.

use graph::{BinaryOp, Graph, Op, ValueId, ValueMap};

use crate::groups::Groups;
use crate::interval::Interval;
use crate::peaks::Peaks;
use crate::planner::Planner;
use crate::{Abilities, Precision, Width};

/// Beyond this crest, int8 leaves a value's ordinary elements only a few steps.
const MOST_CREST: f64 = 11.0;
/// An activation is mostly near zero, so its crest is higher to begin with.
const MOST_ACTIVATION_CREST: f64 = 22.0;
/// With scores that span more, one step of int8 changes a share by a sixth.
const WIDEST_SCORES: f64 = 40.0;

impl Planner<'_> {
    /// The precision of each leader.
    pub(crate) fn precisions(&self) -> ValueMap<Precision> {
        let mut precisions = self.graph.table(self.options.activations.into());
        for id in self.groups.leaders() {
            let decided = self.choices[id].precision.or(self.pin(id).map(|pin| pin.width.into()));
            // Bounds are loose, and a grid that the target lacks needs a finer one to stand in for it.
            let unmeasured = !self.choices[id].has_range() && self.peaks(id).is_none();
            let wide = unmeasured || self.options.activations == Width::Int16;
            precisions[id] = decided.unwrap_or_else(|| {
                if unmeasured && self.abilities.float {
                    Precision::Float
                } else if wide && self.allows_int16(id) || self.calls_for_int16(id) {
                    Precision::Int16
                } else {
                    Precision::Int8
                }
            });
        }
        precisions
    }

    /// Whether int8 would lose most of a leader's value, and int16 costs little for it.
    fn calls_for_int16(&self, id: ValueId) -> bool {
        let Self { graph, groups, abilities, .. } = *self;
        let mut readers = groups.outside_readers(id);
        if is_free_in_int16(graph, groups, id) {
            return self.crest(id) > MOST_CREST || readers.any(|reader| self.needs_detail(reader, id));
        }
        let first = groups.members[id][0];
        match graph[first].op {
            Op::Binary(BinaryOp::Add | BinaryOp::Mul) | Op::Normalize { .. } => {
                abilities.int16 && self.feeds_linear_layers(id) && self.crest(id) > MOST_CREST
            }
            Op::Map(_) => self.is_wide_activation(first),
            Op::Convolution { .. } => readers.any(|reader| self.is_wide_activation(reader)),
            Op::Softmax { .. } => {
                self.allows_int16(id) && self.spreads_thinly(first, self.seen(id).high / 255.0)
            }
            _ => false,
        }
    }

    /// Whether `reader` magnifies the rounding errors of the leader `id`.
    fn needs_detail(&self, reader: ValueId, id: ValueId) -> bool {
        let Self { graph, groups, .. } = *self;
        let is_norm = |reader: ValueId| matches!(graph[reader].op, Op::Normalize { .. });
        match graph[reader].op {
            // It amplifies quiet rows, such as a class token.
            Op::Normalize { .. } => true,
            // A norm's sum is int16, and a term of another width would take an NPU a conversion.
            Op::Binary(BinaryOp::Add) => {
                let sum = groups.leader[reader];
                is_free_in_int16(graph, groups, sum) && groups.outside_readers(sum).any(is_norm)
            }
            Op::Softmax { .. } => {
                // Masked scores lie far below any row's largest, and are cut off.
                let floor = self.calibration.and_then(|calibration| calibration.row_floors[reader]);
                let low = floor.map_or(f64::NEG_INFINITY, |floor| floor - WIDEST_SCORES / 4.0);
                self.seen(id).clamped(Interval::new(low, f64::INFINITY)).span() > WIDEST_SCORES
            }
            _ => false,
        }
    }

    /// Whether this is an attention's softmax, whose rows are so long that the mean share is less than `step`.
    /// The many shares that round to zero then add up to much of the row.
    pub(crate) fn spreads_thinly(&self, id: ValueId, step: f64) -> bool {
        let Self { graph, groups, .. } = *self;
        let Op::Softmax { axis, log: false, .. } = graph[id].op else { return false };
        let mut readers = groups.outside_readers(groups.leader[id]);
        graph[id].ty.shape[axis] as f64 * step > 1.0 && readers.any(|reader| graph[reader].op == Op::MatMul)
    }

    /// Whether this is a function between two linear layers whose outliers call for an int16 table.
    fn is_wide_activation(&self, id: ValueId) -> bool {
        let Self { graph, groups, abilities, .. } = *self;
        let (Op::Map(_), &[x]) = (&graph[id].op, &graph[id].operands[..]) else { return false };
        let x = groups.leader[x];
        abilities.int16_tables
            && is_linear(maker(graph, groups, x))
            && groups.outside_readers(x).eq([id])
            && self.feeds_linear_layers(groups.leader[id])
            && self.crest(groups.leader[id]) > MOST_ACTIVATION_CREST
    }

    /// Whether only linear layers and arithmetic read a group. The former take int16 at twice the multiplications.
    fn feeds_linear_layers(&self, leader: ValueId) -> bool {
        let Self { graph, groups, .. } = *self;
        let reads_int16 = |reader: ValueId| is_linear(&graph[reader].op) || is_arithmetic(&graph[reader].op);
        !leaves_graph(graph, groups, leader) && groups.outside_readers(leader).all(reads_int16)
    }

    pub(crate) fn peaks(&self, id: ValueId) -> Option<&Peaks> {
        self.calibration?.peaks[id].as_ref()
    }

    fn seen(&self, id: ValueId) -> Interval {
        self.peaks(id).map_or(Interval::ZERO, Peaks::extent)
    }

    fn crest(&self, id: ValueId) -> f64 {
        self.peaks(id).map_or(0.0, Peaks::crest)
    }

    pub(crate) fn allows_int16(&self, leader: ValueId) -> bool {
        allows_int16(self.graph, self.groups, self.abilities, leader)
    }
}

/// Whether the target can work natively on this leader's group in int16.
pub(crate) fn allows_int16(graph: &Graph, groups: &Groups, abilities: Abilities, leader: ValueId) -> bool {
    if abilities.int16 {
        abilities.int16_matmul || groups.outside_readers(leader).all(|reader| graph[reader].op != Op::MatMul)
    } else {
        is_free_in_int16(graph, groups, leader) || are_attention_shares(graph, groups, leader)
    }
}

/// Whether int16 costs a value nothing but its bytes, on any target: a rescale makes it, and arithmetic reads it.
fn is_free_in_int16(graph: &Graph, groups: &Groups, leader: ValueId) -> bool {
    let made = maker(graph, groups, leader);
    let rescaled = is_arithmetic(made) || matches!(made, Op::Convolution { .. } | Op::MatMul | Op::Cast(_));
    rescaled
        && is_only_reshaped(graph, groups, leader)
        && groups.outside_readers(leader).all(|reader| is_arithmetic(&graph[reader].op))
}

/// Whether this is a softmax that matrix products read on their left, which they can take in two bytes.
fn are_attention_shares(graph: &Graph, groups: &Groups, leader: ValueId) -> bool {
    let reads_on_left = |reader: ValueId| {
        graph[reader].op == Op::MatMul && groups.leader[graph[reader].operands[1]] != leader
    };
    matches!(maker(graph, groups, leader), Op::Softmax { .. })
        && is_only_reshaped(graph, groups, leader)
        && groups.outside_readers(leader).all(reads_on_left)
}

/// Whether a group needs no operator that moves its elements, and no port.
fn is_only_reshaped(graph: &Graph, groups: &Groups, leader: ValueId) -> bool {
    let reshaped = groups.members[leader][1..].iter().all(|&id| matches!(graph[id].op, Op::Reshape(_)));
    reshaped && !leaves_graph(graph, groups, leader)
}

/// The operator that computes a group's elements.
fn maker<'g>(graph: &'g Graph, groups: &Groups, leader: ValueId) -> &'g Op {
    &graph[groups.members[leader][0]].op
}

fn leaves_graph(graph: &Graph, groups: &Groups, leader: ValueId) -> bool {
    groups.members[leader].iter().any(|&member| graph.is_output(member))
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
