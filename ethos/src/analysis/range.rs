//! What values an integer tensor can take, from the last few operators that made it.

use itertools::{Itertools, iproduct};
use tosa::{DType, Graph, Op, Operator, TensorId};

/// How many operators back a range is followed.
const DEPTH: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Range {
    pub(crate) low: f64,
    pub(crate) high: f64,
}

impl Range {
    pub(crate) fn of(graph: &Graph, id: TensorId) -> Self {
        Self::within(graph, id, DEPTH)
    }

    pub(crate) fn of_type(dtype: DType) -> Self {
        let ends = dtype.range().map(|range| [*range.start() as f64, *range.end() as f64]);
        Self::around(ends.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]))
    }

    /// Whether the operator's result may be one that its type saturates or wraps.
    pub(crate) fn is_exceeded_by(graph: &Graph, operator: &Operator) -> bool {
        Self::exact(graph, operator, DEPTH).is_none_or(|range| !range.fits(graph[operator.output].dtype))
    }

    pub(crate) fn magnitude(self) -> f64 {
        self.high.max(-self.low)
    }

    pub(crate) fn fits(self, dtype: DType) -> bool {
        let Self { low, high } = Self::of_type(dtype);
        low <= self.low && self.high <= high
    }

    fn around(values: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = values.into_iter().minmax().into_option().unwrap_or_default();
        Self { low, high }
    }

    /// Of a function that is monotonic in each operand.
    fn combined(self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        Self::around(iproduct!([self.low, self.high], [other.low, other.high]).map(|(a, b)| function(a, b)))
    }

    /// Times a factor, and rounded either way.
    fn scaled(self, factor: Self) -> Self {
        let Self { low, high } = self.combined(factor, |x, factor| x * factor);
        Self { low: low.floor(), high: high.ceil() }
    }

    fn within(graph: &Graph, id: TensorId, depth: usize) -> Self {
        let (dtype, operator) = (graph[id].dtype, graph.producer(id).filter(|_| depth > 0));
        let exact = operator.and_then(|operator| Self::exact(graph, operator, depth));
        exact.filter(|range| range.fits(dtype)).unwrap_or(Self::of_type(dtype))
    }

    /// Of the result, before it is cut to its type.
    fn exact(graph: &Graph, operator: &Operator, depth: usize) -> Option<Self> {
        let operand = |at: usize| Self::within(graph, operator.inputs[at], depth - 1);
        let constant = |at: usize| Some(Self::around(graph.constant(operator.inputs[at])?.to_floats()));
        let halvings = |shift: Self| Self::around([shift.low, shift.high].map(|it| (-it.max(0.0)).exp2()));
        Some(match &operator.op {
            Op::Const(constant) => Self::around(constant.to_floats()),
            Op::Cast | Op::Identity | Op::Reshape | Op::Transpose { .. } | Op::Slice | Op::Tile => operand(0),
            Op::Table if graph[operator.output].dtype == DType::Int8 => constant(1)?,
            Op::Clz => Self::around([0.0, i32::BITS.into()]),
            Op::Abs => Self::around([0.0, operand(0).magnitude()]),
            Op::Add => operand(0).combined(operand(1), |a, b| a + b),
            Op::Sub => operand(0).combined(operand(1), |a, b| a - b),
            Op::Mul => operand(0).combined(operand(1), |a, b| a * b).scaled(halvings(constant(2)?)),
            Op::Maximum { .. } => operand(0).combined(operand(1), f64::max),
            Op::Minimum { .. } => operand(0).combined(operand(1), f64::min),
            Op::ArithmeticRightShift { .. } => operand(0).scaled(halvings(operand(1))),
            Op::Rescale { input_unsigned: false, output_unsigned: false, .. } => {
                let centred = operand(0).combined(constant(3)?, |x, zero_point| x - zero_point);
                let scaled = centred.scaled(Self::around(factors(graph, operator)?));
                scaled.combined(constant(4)?, |x, zero_point| x + zero_point)
            }
            _ => return None,
        })
    }
}

/// What a RESCALE multiplies each channel by. `None` for any other operator.
pub(crate) fn factors(graph: &Graph, rescale: &Operator) -> Option<Vec<f64>> {
    let (Op::Rescale { .. }, &[_, multipliers, shifts, ..]) = (&rescale.op, &rescale.inputs[..]) else {
        return None;
    };
    Some(quotients(graph.constant(multipliers)?, graph.constant(shifts)?))
}

/// The factors that a RESCALE's multipliers and shifts stand for.
pub(crate) fn quotients(multipliers: &tosa::Tensor, shifts: &tosa::Tensor) -> Vec<f64> {
    let pairs = multipliers.to_floats().into_iter().zip(shifts.to_floats());
    pairs.map(|(multiplier, shift)| multiplier / shift.exp2()).collect()
}
