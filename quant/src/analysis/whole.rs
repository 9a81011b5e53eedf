//! Floats that hold whole numbers, and the scales that keep those exact.

use graph::{
    BinaryOp, Function, Graph, Interpolation, Interval, Op, PoolKind, Reduction, Step, ValueId, ValueMap,
};

use crate::{Quantization, Width};

/// What is known of a group of whole numbers.
#[derive(Clone, Copy)]
pub(crate) struct Whole {
    /// Those that it must hold.
    pub range: Interval,
    /// If not, only the samples were whole, and other inputs may have fractions.
    pub is_certain: bool,
    /// The most that any of its readers needs.
    pub demand: Demand,
    /// Whether it may be int16 for the sake of being exact.
    pub may_widen: bool,
}

/// What a reader needs of whole numbers, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Demand {
    /// It is exact at a scale of 1, which leaves the most room for numbers that no sample had.
    Nothing,
    /// An int8 table has an entry for each code, but an int16 one has a knot for every 128th only.
    Table,
    /// It rounds at its operand's scale, as a norm's mean or a resize does.
    Fractions,
}

impl Demand {
    pub(crate) fn of(reader: &Op) -> Self {
        match reader {
            Op::Cast(_)
            | Op::Compare(_)
            | Op::Binary(_)
            | Op::Select
            | Op::ArgMax { .. }
            | Op::Scan { .. }
            | Op::Reduce { reduction: Reduction::Sum, .. } => Self::Nothing,
            Op::Map(_) => Self::Table,
            _ => Self::Fractions,
        }
    }
}

impl Whole {
    pub(crate) fn merged(self, other: Self) -> Self {
        Self {
            range: self.range.hull(other.range),
            is_certain: self.is_certain && other.is_certain,
            demand: self.demand.max(other.demand),
            may_widen: self.may_widen && other.may_widen,
        }
    }

    /// A quantization that has a code for each of the numbers, in `width` if that will do.
    pub(crate) fn quantization(self, width: Width) -> Option<Quantization> {
        let mut widths = [Some(width), self.may_widen.then_some(Width::Int16)].into_iter().flatten();
        let finest = |width: Width| {
            let most = (0..width.bits()).rev().find(|&bits| self.with_fraction(width, bits).is_some())?;
            // One bit is kept as room.
            self.with_fraction(width, most.saturating_sub(1))
        };
        match (self.is_certain, self.demand) {
            (true, Demand::Nothing) => widths.find_map(|width| self.with_fraction(width, 0)),
            (true, Demand::Table) => self.with_fraction(Width::Int8, 0).or_else(|| widths.find_map(finest)),
            (true, Demand::Fractions) | (false, _) => widths.find_map(finest),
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
        quantization.range().contains(Interval::new(low, high)).then_some(quantization)
    }
}

/// Which values hold nothing but whole numbers, given which inputs do.
pub(crate) fn whole_values(graph: &Graph, is_whole_input: impl Fn(ValueId) -> bool) -> ValueMap<bool> {
    let mut whole = ValueMap::default();
    for (id, node) in graph.nodes() {
        let operands: Vec<_> = node.operands.iter().map(|&operand| whole[operand]).collect();
        whole.push(match &node.op {
            _ if !node.ty.dtype.is_float() => true,
            Op::Input(_) => is_whole_input(id),
            op => gives_whole(op, &operands),
        });
    }
    whole
}

fn is_whole(x: f64) -> bool {
    x == x.trunc()
}

/// Whether an operator's result is whole, given which of its operands are.
fn gives_whole(op: &Op, operands: &[bool]) -> bool {
    use BinaryOp::*;
    use Function::*;
    let all = operands.iter().all(|&whole| whole);
    match op {
        Op::Constant(tensor) => tensor.values().all(is_whole),
        Op::Map(Floor | Ceil | Round | Trunc | Sign) | Op::Binary(FloorDiv | TruncDiv) | Op::Compare(_) => {
            true
        }
        Op::Map(Clamp { min, max }) => all && is_whole(*min) && is_whole(*max),
        Op::Map(Power { exponent }) => all && is_whole(*exponent) && *exponent >= 0.0,
        Op::Map(Chain(chain)) => {
            let mut steps: Vec<bool> = Vec::new();
            for step in &chain.steps {
                steps.push(match (step, step.operator()) {
                    (_, Some((op, read))) => {
                        gives_whole(&op, &Vec::from_iter(read.iter().map(|&at| steps[at])))
                    }
                    (Step::Constant(value), None) => is_whole(*value),
                    (_, None) => all,
                });
            }
            steps.pop().unwrap_or(all)
        }
        Op::Pad { value, .. } => all && is_whole(*value),
        Op::Map(Abs | Neg)
        | Op::Binary(
            Add | Sub | Mul | Min | Max | Remainder | Fmod | And | Or | Xor | ShiftLeft | ShiftRight,
        )
        | Op::Select
        | Op::Cast(_)
        | Op::MatMul
        | Op::Pool { kind: PoolKind::Max, .. }
        | Op::Resize { interpolation: Interpolation::Nearest, .. }
        | Op::Reduce {
            reduction: Reduction::Sum | Reduction::Product | Reduction::Max | Reduction::Min,
            ..
        }
        | Op::Scan { .. }
        | Op::ArgMax { .. }
        | Op::Reshape(_)
        | Op::Permute(_)
        | Op::Slice(_)
        | Op::Concat { .. }
        | Op::Tile(_)
        | Op::Reverse { .. }
        | Op::Gather { .. }
        | Op::Scatter { .. } => all,
        // A convolution rounds its weights.
        Op::Input(_)
        | Op::Opaque(..)
        | Op::Routine(_)
        | Op::Loop(_)
        | Op::Map(_)
        | Op::Binary(Div | Pow | Atan2)
        | Op::FakeQuant(_)
        | Op::Convolution { .. }
        | Op::Pool { .. }
        | Op::Resize { .. }
        | Op::Reduce { .. }
        | Op::Softmax { .. }
        | Op::Fourier(_)
        | Op::Normalize { .. } => false,
    }
}
