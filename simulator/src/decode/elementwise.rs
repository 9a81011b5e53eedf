//! Elementwise operations: their operands, how those are broadcast, and how they are scaled.

use std::array;

use super::maps::{IFM, IFM2, Port, result_shape};
use super::output::{global_scale, u55_rounding, u85_scale};
use super::registers::Register::{self, *};
use super::registers::{Bits, Registers, unknown};
use crate::accelerator::Family;
use crate::arithmetic::{Rounding, Scale};
use crate::command::{Function, Input, Operand, Shape, Work};
use crate::fault::Problem;

pub(super) fn decode(registers: &Registers, code: u32) -> Result<Work, Problem> {
    let exists = |&function: &Function| registers.family() == Family::U85 || function <= Function::ShiftLeft;
    let function = Function::from_repr(code as u8).filter(exists);
    let function = function.ok_or_else(|| Problem::unknown(format!("the elementwise function {code}")))?;
    let operands = match registers.family() {
        Family::U55 | Family::U65 => on_u55(registers, function)?,
        Family::U85 => on_u85(registers, function)?,
    };
    if operands.iter().any(|operand| operand.input.ty.bits > 32) {
        return Err(Problem::unknown("elementwise functions of 64 bits"));
    }
    if operands.iter().any(|operand| operand.input.ty.bits == 32 && !operand.scale.is_unit()) {
        return Err(Problem::unknown("how a 32-bit operand is scaled"));
    }
    Ok(Work::Elementwise(function, operands))
}

fn is_unary(function: Function) -> bool {
    matches!(function, Function::LeakyRelu | Function::Abs | Function::CountLeadingZeros | Function::Not)
}

/// The low three bits of `broadcast` are for height, width and depth.
fn operand_shape(registers: &Registers, broadcast: Bits) -> Result<Shape, Problem> {
    let shape = result_shape(registers)?;
    Ok(array::from_fn(|axis| if broadcast.flag(axis as u32) { 1 } else { shape[axis] }))
}

/// Only IFM2 can be broadcast or a scalar, so a flag can make it the first operand.
fn on_u55(registers: &Registers, function: Function) -> Result<Vec<Operand>, Problem> {
    let unscaled = |input| Operand { input, scale: Scale::UNIT };
    let ifm = IFM.input(registers, result_shape(registers)?)?;
    if function == Function::LeakyRelu {
        return Ok(vec![unscaled(ifm), Operand { input: ifm, scale: global_scale(registers)? }]);
    }
    if is_unary(function) {
        return Ok(vec![unscaled(ifm)]);
    }
    let broadcast = registers.get(Ifm2Broadcast)?;
    let ifm2 = match broadcast.flag(7) {
        true => IFM2.scalar(registers, registers.value(Ifm2Scalar, IFM2.ty(registers)?)? as u32)?,
        false => IFM2.input(registers, operand_shape(registers, broadcast)?)?,
    };
    let [a, b] = if broadcast.flag(6) { [ifm2, ifm] } else { [ifm, ifm2] };
    let [a_scale, b_scale] = match function {
        Function::Add | Function::Sub => u55_sum_scales(registers, ifm)?,
        _ => [Scale::UNIT; 2],
    };
    Ok(vec![Operand { input: a, scale: a_scale }, Operand { input: b, scale: b_scale }])
}

/// Either both operands have a 16-bit multiplier, or one has a whole scale and the other a fixed shift. That mirrors
/// TFLite, which shifts both to the left and then halves the one with the larger scale.
fn u55_sum_scales(registers: &Registers, ifm: Input) -> Result<[Scale; 2], Problem> {
    let (precision, first) = (registers.get(IfmPrecision)?, registers.get(Register::OPA_SCALE)?);
    let headroom = if ifm.ty.bits == 8 { 20 } else { 15 };
    let shifted = Scale::times(1 << (headroom - 1));
    let rounding = u55_rounding(registers, IfmPrecision)?;
    let scaled = Scale { multiplier: first.word(), shift: first.field(0, 6), rounding, headroom };
    match precision.field(8, 2) {
        0 => Ok([first, registers.get(Register::OPB_SCALE)?].map(|bits| Scale::times(bits.field(16, 16)))),
        1 => Ok([scaled, shifted]),
        2 => Ok([shifted, scaled]),
        other => Err(unknown(IfmPrecision, "scale mode", other)),
    }
}

fn on_u85(registers: &Registers, function: Function) -> Result<Vec<Operand>, Problem> {
    let input = |port: &Port, broadcast| match registers.get(broadcast)? {
        broadcast if broadcast.flag(3) => port.scalar(registers, registers.get(OpScalar)?.word()),
        broadcast => port.input(registers, operand_shape(registers, broadcast)?),
    };
    let operand = |input, register| {
        let bits = registers.get(register)?;
        let rounding = if bits.flag(13) { Rounding::Natural } else { Rounding::Double };
        let scale = match function {
            Function::Mul | Function::Div => Scale::UNIT,
            _ => u85_scale(register, bits, rounding)?,
        };
        Ok::<_, Problem>(Operand { input, scale })
    };
    let first = operand(input(&IFM, IfmBroadcast)?, IfmScale)?;
    Ok(match function {
        Function::LeakyRelu => vec![first, operand(first.input, Ifm2Scale)?],
        _ if is_unary(function) => vec![first],
        _ => vec![first, operand(input(&IFM2, Ifm2Broadcast)?, Ifm2Scale)?],
    })
}
