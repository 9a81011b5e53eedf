//! A scalar function made of several steps.

use crate::{BinaryOp, Comparison, Function, Grid, Op};

/// An expression of one variable. Steps name earlier steps by position, and the last one is the result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chain {
    pub steps: Vec<Step>,
}

/// A comparison gives 0 or 1, which is also what `Select` and the bitwise operators take.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Variable,
    Constant(f64),
    Apply(Function, usize),
    Binary(BinaryOp, usize, usize),
    Compare(Comparison, usize, usize),
    Select(usize, usize, usize),
    /// A rounding that the model's author chose, on a grid with one scale.
    FakeQuant(Grid, usize),
}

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

impl Chain {
    pub fn value(&self, x: f64) -> f64 {
        let mut values: Vec<f64> = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            values.push(match *step {
                Step::Variable => x,
                Step::Constant(value) => value,
                Step::Apply(ref function, a) => function.value(values[a]),
                Step::Binary(op, a, b) => op.value(values[a], values[b]),
                Step::Compare(comparison, a, b) => f64::from(comparison.holds(values[a], values[b])),
                Step::Select(condition, a, b) => values[if values[condition] == 0.0 { b } else { a }],
                Step::FakeQuant(ref grid, a) => f64::from(grid.round(values[a] as f32, 0)),
            });
        }
        values.pop().unwrap_or(x)
    }
}
