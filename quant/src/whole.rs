//! Floats that hold whole numbers, and the scales that keep those exact.

use graph::{BinaryOp, Function, Graph, Op, Reduction, ValueId, ValueMap};

use crate::groups::carried;
use crate::interval::Interval;
use crate::{Quantization, Width};

/// What is known of a group of whole numbers.
#[derive(Clone, Copy)]
pub(crate) struct Whole {
    /// Those that it must hold.
    pub range: Interval,
    /// If not, only the samples were whole, and other inputs may have fractions.
    pub is_certain: bool,
    pub feeds_table: bool,
    /// Whether it may be int16 for the sake of being exact.
    pub may_widen: bool,
}

impl Whole {
    pub(crate) fn merged(self, other: Self) -> Self {
        Self {
            range: self.range.hull(other.range),
            is_certain: self.is_certain && other.is_certain,
            feeds_table: self.feeds_table || other.feeds_table,
            may_widen: self.may_widen && other.may_widen,
        }
    }

    /// A quantization that has a code for each of the numbers, in `width` if that will do.
    pub(crate) fn quantization(self, width: Width) -> Option<Quantization> {
        let mut widths = [Some(width), self.may_widen.then_some(Width::Int16)].into_iter().flatten();
        let finest = |width: Width| (0..width.bits()).rev().find_map(|bits| self.with_fraction(width, bits));
        match (self.is_certain, self.feeds_table) {
            (true, false) => widths.find_map(|width| self.with_fraction(width, 0)),
            // An int8 table has an entry for each code. An int16 one has a knot for every 128th only.
            (true, true) => self.with_fraction(Width::Int8, 0).or_else(|| widths.find_map(finest)),
            (false, _) => widths.find_map(finest),
        }
    }

    /// With so many bits after the point, and the spare codes on the sides that are used.
    fn with_fraction(self, width: Width, bits: u32) -> Option<Quantization> {
        let steps = f64::from(1 << bits);
        let (low, high) = (self.range.low.floor(), self.range.high.ceil());
        let zero_point = match width {
            Width::Int8 if low >= 0.0 => width.min_code(),
            Width::Int8 => (-low.midpoint(high) * steps - 0.5).round().clamp(-128.0, 127.0) as i32,
            Width::Int16 => 0,
        };
        let quantization = Quantization::new(width, steps.recip(), zero_point);
        Interval::of(quantization).contains(Interval::new(low, high)).then_some(quantization)
    }
}

/// Which values hold nothing but whole numbers, given which inputs do.
pub(crate) fn whole_values(graph: &Graph, is_whole_input: impl Fn(ValueId) -> bool) -> ValueMap<bool> {
    let mut whole = ValueMap::default();
    for (id, node) in graph.nodes() {
        let all = |operands: &[ValueId]| !operands.is_empty() && operands.iter().all(|&id| whole[id]);
        let is_whole = match &node.op {
            _ if !node.ty.dtype.is_float() => true,
            Op::Input(_) => is_whole_input(id),
            Op::Constant(tensor) => tensor.values().all(|x| x == x.trunc()),
            Op::Map(
                Function::Floor | Function::Ceil | Function::Round | Function::Trunc | Function::Sign,
            ) => true,
            Op::Binary(BinaryOp::FloorDiv | BinaryOp::TruncDiv) => true,
            Op::Map(Function::Abs | Function::Neg)
            | Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Min | BinaryOp::Max)
            | Op::Reduce { reduction: Reduction::Sum, .. }
            | Op::Scan { .. } => all(&node.operands),
            Op::Map(Function::Clamp { min, max }) => {
                all(&node.operands) && [min, max].iter().all(|x| **x == x.trunc())
            }
            Op::Pad { value, .. } => all(&node.operands) && *value == value.trunc(),
            Op::Map(_) | Op::FakeQuant(_) => false,
            _ => all(&carried(node)),
        };
        whole.push(is_whole);
    }
    whole
}
