//! A chain, step by step.

use emit::Val;
use graph::{BinaryOp, Chain, Step};
use tosa::DType;

pub(super) fn evaluate<'e>(chain: &Chain, x: Val<'e>) -> Val<'e> {
    // A comparison's result stays a bool until something needs it as a number.
    let number = |y: Val<'e>| if y.dtype() == DType::Bool { y.select(x.like(1.0), 0.0) } else { y };
    let truth = |y: Val<'e>| if y.dtype() == DType::Bool { y } else { !y.equal(0.0) };
    let mut values: Vec<Val<'e>> = Vec::with_capacity(chain.steps.len());
    for step in &chain.steps {
        let at = |position: usize| number(values[position]);
        values.push(match *step {
            Step::Variable => x,
            Step::Constant(value) => x.like(value),
            Step::Apply(ref function, a) => super::function(function, at(a)),
            Step::Binary(BinaryOp::And, a, b) => truth(values[a]) & truth(values[b]),
            Step::Binary(BinaryOp::Or, a, b) => truth(values[a]) | truth(values[b]),
            Step::Binary(op, a, b) => super::binary(op, at(a), at(b)),
            Step::Compare(comparison, a, b) => at(a).compare(comparison, at(b)),
            Step::Select(condition, a, b) => truth(values[condition]).select(at(a), at(b)),
            Step::FakeQuant(ref grid, a) => super::fake_quant(grid, at(a)),
        });
    }
    values.pop().map_or(x, number).broadcast_to(&x.shape())
}
