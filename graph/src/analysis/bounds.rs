//! What is known of each value without any data: bounds that it cannot pass.

use super::interval::Interval;
use crate::{BinaryOp, DType, Function, Graph, Node, Op, Reduction, Routine, ValueId, ValueMap};

/// Interval arithmetic, from the constants and from the values whose range is `given`. `stored` gets each other
/// value's bound, and gives what is left of it once the value is stored.
pub fn bounds(
    graph: &Graph,
    given: impl Fn(ValueId) -> Option<Interval>,
    stored: impl Fn(ValueId, Interval) -> Interval,
) -> ValueMap<Interval> {
    let mut bounds = ValueMap::default();
    for (id, node) in graph.nodes() {
        let known =
            given(id).or_else(|| graph.held_constant(id).map(|tensor| Interval::around(tensor.values())));
        let bound = known.unwrap_or_else(|| stored(id, bound(graph, node, &bounds)));
        // A narrow integer that might overflow wraps around to anywhere. The range of a wide one is no use.
        let of_type = node.ty.dtype.range().filter(|range| *range.end() <= i16::MAX.into());
        let of_type = of_type.map(|range| Interval::new(*range.start() as f64, *range.end() as f64));
        bounds.push(of_type.filter(|of_type| !of_type.contains(bound)).unwrap_or(bound));
    }
    bounds
}

/// Of what a node computes from operands within `bounds`, before an integer wraps to its type.
pub fn bound(graph: &Graph, node: &Node, bounds: &ValueMap<Interval>) -> Interval {
    if let Some(grid) = node.op.grid() {
        return Interval::of_grid(grid);
    }
    let operand = |place: usize| bounds[node.operands[place]];
    let along =
        |axes: &[usize]| axes.iter().map(|&axis| graph[node.operands[0]].ty.shape[axis] as f64).product();
    let times = |count: f64| Interval::new(count, count);
    match &node.op {
        Op::Input(_) | Op::Constant(_) | Op::Opaque(..) | Op::FakeQuant(_) | Op::Compare(_) => Interval::ALL,
        Op::Map(function) => image(function, operand(0)),
        Op::Binary(BinaryOp::Mul) if node.operands[0] == node.operands[1] => {
            Interval::new(0.0, operand(0).magnitude().powi(2))
        }
        Op::Binary(op) if !node.ty.dtype.is_float() => integer_binary(*op, operand(0), operand(1)),
        Op::Binary(op) => binary(*op, operand(0), operand(1)),
        Op::Convolution { .. } => {
            convolution(graph, node, operand(0).hull(Interval::ZERO)).unwrap_or_else(|| {
                let terms = graph[node.operands[1]].ty.shape[1..].iter().product::<usize>();
                (operand(0) * operand(1)).hull(Interval::ZERO) * times(terms as f64) + operand(2)
            })
        }
        Op::MatMul => operand(0) * operand(1) * times(along(&[node.ty.rank() - 1])),
        Op::Reduce { reduction, axes } => reduced(*reduction, operand(0), along(axes)),
        Op::Scan { reduction, axis } => reduced(*reduction, operand(0), along(&[*axis])).hull(operand(0)),
        Op::ArgMax { axis } => Interval::new(0.0, along(&[*axis]) - 1.0),
        Op::Routine(Routine::Sort { .. }) => Interval::new(0.0, along(&[1])),
        Op::Routine(Routine::TruePlaces | Routine::Suppress { .. }) => Interval::new(-1.0, along(&[0])),
        Op::Routine(Routine::RoiAlign { .. }) => operand(0).hull(Interval::ZERO),
        Op::Routine(Routine::Solve) | Op::Loop(_) => Interval::ALL,
        Op::Softmax { log: false, .. } => Interval::new(0.0, 1.0),
        Op::Softmax { axis, .. } => Interval::new(-operand(0).span() - f64::ln(along(&[*axis])), 0.0),
        Op::Normalize { axes, .. } => Interval::new(-1.0, 1.0) * times(f64::sqrt(along(axes))),
        Op::Fourier(_) => {
            operand(0) * Interval::new(-1.0, 1.0) * times(along(&[node.ty.rank() - 2, node.ty.rank() - 1]))
        }
        Op::Pad { value, .. } => operand(0).hull(Interval::new(*value, *value)),
        Op::Scatter { axis, accumulate: true } => {
            let most = graph[node.operands[1]].ty.shape[*axis] as f64;
            operand(0) + operand(2).hull(Interval::ZERO) * times(most)
        }
        Op::Select | Op::Concat { .. } | Op::Scatter { .. } => {
            node.carried().into_iter().map(|id| bounds[id]).fold(Interval::EMPTY, Interval::hull)
        }
        Op::Cast(DType::Bool) => Interval::new(0.0, 1.0),
        Op::Cast(_) => operand(0).hull(Interval::ZERO),
        Op::Pool { .. }
        | Op::Resize { .. }
        | Op::Reshape(_)
        | Op::Permute(_)
        | Op::Slice(_)
        | Op::Tile(_)
        | Op::Reverse { .. }
        | Op::Gather { .. } => operand(0),
    }
}

/// Poles are left out: the table saturates there.
fn image(function: &Function, operand: Interval) -> Interval {
    let values = operand.points().into_iter().map(|x| function.value(x));
    Interval::around(values.filter(|y| y.is_finite())).hull(Interval::ZERO)
}

fn binary(op: BinaryOp, a: Interval, b: Interval) -> Interval {
    let either_sign = |magnitude: f64| Interval::new(-magnitude, magnitude);
    let inverse =
        if b.contains(Interval::ZERO) { Interval::ALL } else { Interval::new(1.0 / b.high, 1.0 / b.low) };
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a * inverse,
        BinaryOp::FloorDiv | BinaryOp::TruncDiv => a * inverse + either_sign(1.0),
        BinaryOp::Remainder => b.hull(Interval::ZERO),
        BinaryOp::Fmod => a.hull(Interval::ZERO).clamped(either_sign(b.magnitude())),
        BinaryOp::Atan2 => either_sign(std::f64::consts::PI),
        BinaryOp::Min => Interval::new(a.low.min(b.low), a.high.min(b.high)),
        BinaryOp::Max => Interval::new(a.low.max(b.low), a.high.max(b.high)),
        BinaryOp::Pow
        | BinaryOp::And
        | BinaryOp::Or
        | BinaryOp::Xor
        | BinaryOp::ShiftLeft
        | BinaryOp::ShiftRight => Interval::ALL,
    }
}

fn integer_binary(op: BinaryOp, a: Interval, b: Interval) -> Interval {
    let either_sign = |magnitude: f64| Interval::new(-magnitude, magnitude);
    match op {
        // No divisor is nearer to zero than 1.
        BinaryOp::FloorDiv | BinaryOp::TruncDiv => binary(op, a, b).clamped(either_sign(a.magnitude())),
        BinaryOp::Pow => either_sign(a.magnitude().powf(b.magnitude()).max(1.0)),
        BinaryOp::ShiftLeft => a * Interval::new(0.0, b.magnitude().min(64.0).exp2()),
        BinaryOp::ShiftRight => a.hull(Interval::ZERO),
        BinaryOp::And if a.low >= 0.0 || b.low >= 0.0 => {
            let masks = [a, b].into_iter().filter(|mask| mask.low >= 0.0);
            Interval::new(0.0, masks.map(|mask| mask.high).fold(f64::INFINITY, f64::min))
        }
        // No bit above the operands' highest is set, unless it repeats a sign.
        BinaryOp::And | BinaryOp::Or | BinaryOp::Xor => {
            let both = a.hull(b);
            let top = (both.high + 1.0).max(-both.low).max(1.0).log2().ceil().exp2();
            Interval::new(if both.low >= 0.0 { 0.0 } else { -top }, top - 1.0)
        }
        _ => binary(op, a, b),
    }
}

fn reduced(reduction: Reduction, x: Interval, count: f64) -> Interval {
    match reduction {
        Reduction::Sum => x * Interval::new(count, count),
        Reduction::Product => Interval::new(-1.0, 1.0) * Interval::new(0.0, x.magnitude().powf(count)),
        Reduction::Mean | Reduction::Max | Reduction::Min => x,
    }
}

/// The bound of a convolution with a constant weight and bias, channel by channel.
fn convolution(graph: &Graph, node: &Node, x: Interval) -> Option<Interval> {
    let (weight, bias) = (graph.held_constant(node.operands[1])?, graph.held_constant(node.operands[2])?);
    let depth = weight.shape()[1..].iter().product::<usize>().max(1);
    let channels = weight.as_floats()?.chunks(depth).zip(bias.values()).map(|(kernel, bias)| {
        let sum = |part: fn(f32, f32) -> f32| {
            Interval::around([kernel.iter().map(|&w| f64::from(part(w, 0.0))).sum()])
        };
        x * sum(f32::max) + x * sum(f32::min) + Interval::new(bias, bias)
    });
    channels.reduce(Interval::hull)
}

#[cfg(test)]
mod tests {
    use itertools::iproduct;

    use super::*;

    #[test]
    fn integer_results_lie_within_their_bounds() {
        use BinaryOp::*;
        let ops = [
            Add, Sub, Mul, FloorDiv, TruncDiv, Remainder, Fmod, Pow, Min, Max, And, Or, Xor, ShiftLeft,
            ShiftRight,
        ];
        let ranges = [-9..=-3, -4..=5, 0..=0, 0..=8, 2..=7];
        for (op, a, b) in iproduct!(ops, &ranges, &ranges) {
            let [left, right] = [a, b].map(|range| Interval::new(*range.start() as f64, *range.end() as f64));
            let results = iproduct!(a.clone(), b.clone()).filter_map(|(a, b)| op.integer_value(a, b));
            let reached = Interval::around(results.map(|result| result as f64));
            assert!(
                reached.is_empty() || integer_binary(op, left, right).contains(reached),
                "{op} of {left} and {right}"
            );
        }
    }
}
