//! The steps of a chain as operators, and back.

use super::Op;
use crate::Step;

impl Step {
    /// The step that does what `op` does to one element, if there is one.
    pub fn of(op: &Op, operands: &[usize]) -> Option<Self> {
        Some(match (op, operands) {
            (Op::Map(function), &[a]) => Self::Apply(function.clone(), a),
            (Op::Binary(op), &[a, b]) => Self::Binary(*op, a, b),
            (Op::Compare(comparison), &[a, b]) => Self::Compare(*comparison, a, b),
            (Op::Select, &[condition, a, b]) => Self::Select(condition, a, b),
            (Op::FakeQuant(grid), &[a]) if grid.axis.is_none() => Self::FakeQuant(grid.clone(), a),
            _ => return None,
        })
    }

    /// The inverse of `of`. `None` for the variable and for a constant.
    pub fn operator(&self) -> Option<(Op, Vec<usize>)> {
        Some(match self.clone() {
            Self::Variable | Self::Constant(_) => return None,
            Self::Apply(function, a) => (Op::Map(function), vec![a]),
            Self::Binary(op, a, b) => (Op::Binary(op), vec![a, b]),
            Self::Compare(comparison, a, b) => (Op::Compare(comparison), vec![a, b]),
            Self::Select(condition, a, b) => (Op::Select, vec![condition, a, b]),
            Self::FakeQuant(grid, a) => (Op::FakeQuant(grid), vec![a]),
        })
    }
}
