//! A scalar function made of several steps.

use crate::{BinaryOp, Comparison, Function, Grid};

/// An expression of one variable. Steps name earlier steps by position, and the last one is the result.
#[derive(Clone, Debug, PartialEq)]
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
