//! Elementwise functions.

use std::array;

use super::block::Block;
use crate::arithmetic::{Rounding, Scale, Type};
use crate::command::{Function, Operand, Shape};
use crate::fault::Problem;

/// `inputs` are those of the `operands`, less their zero points. A right shift rounds as the output stage does.
pub(super) fn run(
    function: Function,
    operands: &[Operand],
    inputs: Vec<Block>,
    shape: Shape,
    rounding: Rounding,
) -> Result<Block, Problem> {
    let mut prepared =
        inputs.into_iter().zip(operands).map(|(input, operand)| prepare(input, operand.scale, shape));
    let (a, b) = (prepared.next().unwrap_or_default(), prepared.next().unwrap_or_default());
    let unsigned = Type { signed: false, ..operands[0].input.ty };
    // True is all ones, so that it can serve as a mask.
    let truth = |holds: bool| -i64::from(holds);
    let values = match function {
        Function::Mul => zip(a, &b, i64::saturating_mul),
        Function::Add => zip(a, &b, i64::saturating_add),
        Function::Sub => zip(a, &b, i64::saturating_sub),
        Function::Min => zip(a, &b, i64::min),
        Function::Max => zip(a, &b, i64::max),
        Function::LeakyRelu => zip(a, &b, |a, b| a.max(0) + b.min(0)),
        Function::Abs => a.into_iter().map(i64::saturating_abs).collect(),
        Function::CountLeadingZeros => a.into_iter().map(|a| (a as u32).leading_zeros().into()).collect(),
        Function::ShiftRight => {
            zip(a, shifts(&b)?, |a, b| Scale { shift: b as u32, rounding, ..Scale::UNIT }.apply(a))
        }
        Function::ShiftLeft => zip(a, shifts(&b)?, |a, b| a << b),
        Function::LogicalShiftRight => zip(a, shifts(&b)?, |a, b| unsigned.wrap(a) >> b),
        Function::Div if b.contains(&0) => return Err(Problem::unknown("what a division by zero gives")),
        Function::Div => zip(a, &b, i64::wrapping_div),
        Function::Equal => zip(a, &b, |a, b| truth(a == b)),
        Function::NotEqual => zip(a, &b, |a, b| truth(a != b)),
        Function::GreaterOrEqual => zip(a, &b, |a, b| truth(a >= b)),
        Function::Greater => zip(a, &b, |a, b| truth(a > b)),
        Function::And => zip(a, &b, |a, b| a & b),
        Function::Or => zip(a, &b, |a, b| a | b),
        Function::Xor => zip(a, &b, |a, b| a ^ b),
        Function::Not => a.into_iter().map(|a| !a).collect(),
        Function::AndNot => zip(a, &b, |a, b| a & !b),
    };
    Ok(Block { shape, values })
}

/// Scales an operand, and broadcasts it.
fn prepare(mut input: Block, scale: Scale, shape: Shape) -> Vec<i64> {
    scale.apply_to_all(&mut input.values);
    match input.values[..] {
        _ if input.shape == shape => input.values,
        [scalar] => Block::filled(shape, scalar).values,
        _ => input.rearranged(shape, |at| array::from_fn(|axis| at[axis].min(input.shape[axis] - 1))).values,
    }
}

fn zip(mut a: Vec<i64>, b: &[i64], function: impl Fn(i64, i64) -> i64) -> Vec<i64> {
    a.iter_mut().zip(b).for_each(|(a, &b)| *a = function(*a, b));
    a
}

fn shifts(amounts: &[i64]) -> Result<&[i64], Problem> {
    match amounts.iter().find(|amount| !(0..64).contains(*amount)) {
        Some(amount) => Err(Problem::unknown(format!("what a shift by {amount} gives"))),
        None => Ok(amounts),
    }
}
