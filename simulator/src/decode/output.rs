//! The output stage: scaling, zero point, clamp, table, and the order in which results are stored.

use super::maps::OFM;
use super::registers::Register::{self, *};
use super::registers::{Bits, Registers, unknown};
use crate::accelerator::Family;
use crate::arithmetic::{Rounding, Scale, Type};
use crate::command::{Curve, Function, Output, Overflow, Pooling, Scaling, Table, Work};
use crate::fault::Problem;
use crate::memory::{Region, Span};
use crate::weights::{self, ScaleFormat};

pub(super) fn decode(registers: &Registers, work: &Work, accumulator: Type) -> Result<Output, Problem> {
    let ty = OFM.ty(registers)?;
    let precision = registers.get(OfmPrecision)?;
    let (table, overflow, axes, reversed_axis) = match registers.family() {
        Family::U55 | Family::U65 => {
            let (table, overflow) = u55_activation(registers, work, ty)?;
            (table, overflow, Output::IN_ORDER, None)
        }
        Family::U85 => {
            let (table, overflow) = u85_activation(registers, ty)?;
            (table, overflow, u85_axes(precision)?, (precision.field(9, 2) as usize).checked_sub(1))
        }
    };
    // Vela's constraints say where a U55 takes no zero point, and its TFLite softmax leaves one in those places.
    let has_zero_point = registers.family() == Family::U85 || ty.bits < 32 || table.is_some();
    let zero_point = if has_zero_point { registers.value(OfmZeroPoint, ty)? } else { 0 };
    let scaling = scaling(registers, work, ty, accumulator)?;
    Ok(Output {
        scaling,
        zero_point,
        overflow,
        table,
        ty,
        axes,
        reversed_axis,
        storage: OFM.storage(registers)?,
    })
}

fn scaling(registers: &Registers, work: &Work, ty: Type, accumulator: Type) -> Result<Scaling, Problem> {
    let is_u85 = registers.family() == Family::U85;
    let unscaled = || Ok(Scaling::Global(Scale { rounding: rounding(registers)?, ..Scale::UNIT }));
    // A product of 32 bits is only shifted, although TFLite's softmax leaves a multiplier in the register.
    let shifted = || Ok(Scaling::Global(Scale { multiplier: 1, ..global_scale(registers)? }));
    match work {
        Work::Elementwise(function, operands) => match (function, operands[0].input.ty.bits) {
            (Function::ShiftRight | Function::ShiftLeft | Function::LogicalShiftRight | Function::Div, _) => {
                unscaled()
            }
            (Function::Mul, 32) => shifted(),
            _ if is_u85 => global_scale(registers).map(Scaling::Global),
            (Function::Min | Function::Max | Function::LeakyRelu | Function::CountLeadingZeros, _) => {
                unscaled()
            }
            (_, bits) if bits.max(ty.bits) == 32 => shifted(),
            _ => global_scale(registers).map(Scaling::Global),
        },
        Work::Pool(Pooling::Max | Pooling::Average, ..) if !is_u85 => unscaled(),
        _ if registers.get(OfmPrecision)?.flag(8) => global_scale(registers).map(Scaling::Global),
        _ => {
            let mut streams = vec![registers.stream(ScaleRegion, [ScaleBase, ScaleLength])?];
            if !is_u85 && weights::decoders(registers.accelerator) == 2 {
                streams
                    .push(registers.stream(ScaleRegion, [Register::SCALE1_BASE, Register::SCALE1_LENGTH])?);
            }
            let template = Scale { rounding: rounding(registers)?, ..Scale::UNIT };
            let format = match (is_u85, accumulator.bits) {
                (false, _) => ScaleFormat::Bias40,
                (true, 32) => ScaleFormat::Bias32,
                (true, _) => ScaleFormat::Bias48,
            };
            Ok(Scaling::PerChannel { template, format, streams })
        }
    }
}

pub(super) fn global_scale(registers: &Registers) -> Result<Scale, Problem> {
    let (bits, rounding) = (registers.get(OfmScale)?, rounding(registers)?);
    match registers.family() {
        Family::U55 | Family::U65 => {
            Ok(Scale { multiplier: bits.word(), shift: bits.field(0, 6), rounding, headroom: 0 })
        }
        Family::U85 => u85_scale(OfmScale, bits, rounding),
    }
}

pub(super) fn u85_scale(register: Register, bits: Bits, rounding: Rounding) -> Result<Scale, Problem> {
    match bits.field(6, 5) {
        31 => Err(unknown(register, "double rounding", 31)),
        headroom => Ok(Scale { multiplier: bits.field(16, 31), shift: bits.field(0, 6), rounding, headroom }),
    }
}

fn rounding(registers: &Registers) -> Result<Rounding, Problem> {
    if registers.family() != Family::U85 {
        return u55_rounding(registers, OfmPrecision);
    }
    match registers.get(OfmScale)?.field(13, 3) {
        0 => Ok(Rounding::Double),
        1 => Ok(Rounding::Natural),
        2 => Ok(Rounding::DoubleUpwards),
        3 => Ok(Rounding::Symmetric),
        4 => Ok(Rounding::TowardsZero),
        5 => Ok(Rounding::Down),
        other => Err(unknown(OfmScale, "rounding", other)),
    }
}

pub(super) fn u55_rounding(registers: &Registers, precision: Register) -> Result<Rounding, Problem> {
    match registers.get(precision)?.field(14, 2) {
        0 => Ok(Rounding::Double),
        1 => Ok(Rounding::TowardsZero),
        2 => Ok(Rounding::Natural),
        other => Err(unknown(precision, "rounding", other)),
    }
}

/// The range that is clamped to is that of the table's index, where there is a table.
fn u55_activation(
    registers: &Registers,
    work: &Work,
    ty: Type,
) -> Result<(Option<Table>, Overflow), Problem> {
    let activation = registers.get(Activation)?;
    let range = match activation.field(12, 3) {
        0 => ty,
        2 => Type::UINT8,
        3 => Type::INT8,
        5 => Type::INT16,
        other => return Err(unknown(Activation, "clip range", other)),
    };
    let table = match activation.field(0, 5) {
        0 => None,
        3 | 4 => {
            return Err(Problem::unknown("the NPU's own tanh and sigmoid, whose values are not published"));
        }
        slot @ 16..24 => {
            let is_known =
                matches!((range.bits, ty.bits), (8, 8 | 32)) || (range, ty) == (Type::INT16, Type::INT16);
            let start = registers.accelerator.first_table() + (slot as usize - 16) * 256;
            let table = is_known.then(|| table(range, ty, |_| start));
            Some(table.ok_or_else(|| Problem::unknown(format!("a table from {range} to {ty}")))?)
        }
        other => return Err(unknown(Activation, "function", other)),
    };
    let overflow = match work {
        _ if range.bits <= 16 => clamp(registers, range)?,
        // Vela takes TOSA's LOGICAL_LEFT_SHIFT, which drops the high bits, to this alone.
        Work::Elementwise(Function::ShiftLeft, _) => Overflow::Wraps,
        _ => Overflow::Unknown,
    };
    Ok((table, overflow))
}

fn u85_activation(registers: &Registers, ty: Type) -> Result<(Option<Table>, Overflow), Problem> {
    let activation = registers.get(Activation)?;
    let types = match activation.field(0, 5) {
        0 => None,
        1 => Some((Type::UINT8, Type::UINT8)),
        4 => Some((Type::INT8, Type::INT8)),
        5 => Some((Type::INT8, Type::INT16)),
        7 => Some((Type::INT8, Type::INT32)),
        8 => Some((Type::INT16, Type::INT16)),
        9 => Some((Type::INT16, Type::INT32)),
        10 => return u85_curve(registers, Curve::Tanh, ty),
        11 => return u85_curve(registers, Curve::Sigmoid, ty),
        other => return Err(unknown(Activation, "function", other)),
    };
    if let Some((_, entry)) = types.filter(|&(_, entry)| entry != ty) {
        return Err(Problem::malformed(format!("a table of {entry} gives a result of {ty}")));
    }
    let table = types.map(|(index, _)| table(index, ty, |len| activation.field(5, 3) as usize * len));
    let range = table.map_or(ty, |table| table.index);
    Ok((table, if activation.flag(12) { Overflow::Wraps } else { clamp(registers, range)? }))
}

/// The widths of the index are those of TFLite's kernels, from which Vela takes the table.
fn u85_curve(registers: &Registers, curve: Curve, ty: Type) -> Result<(Option<Table>, Overflow), Problem> {
    let whole = |range: Type| Overflow::Clamps { least: range.least(), most: range.most() };
    if ty != Type::INT16 || clamp(registers, ty)? != whole(ty) {
        return Err(Problem::unknown(format!("a {curve} that does not give the whole of int16")));
    }
    let index = Type::signed(match curve {
        Curve::Tanh => 17,
        Curve::Sigmoid => 18,
    });
    Ok((Some(Table { curve: Some(curve), ..table(index, ty, |_| 0) }), whole(index)))
}

/// An 8-bit index has an entry for each value, and a wider one has a base and a slope for each of 512 segments.
fn table(index: Type, entry: Type, start: impl Fn(usize) -> usize) -> Table {
    let len = if index.bits == 8 { 256 * entry.bytes() } else { 512 * 2 * size_of::<i16>() };
    Table { index, entries: Span { region: Region::OnChip, start: start(len) as i64, len }, curve: None }
}

fn clamp(registers: &Registers, range: Type) -> Result<Overflow, Problem> {
    let [least, most] = [ActivationMin, ActivationMax].map(|bound| registers.value(bound, range));
    let (least, most) = (least?.max(range.least()), most?.min(range.most()));
    match least <= most {
        true => Ok(Overflow::Clamps { least, most }),
        false => Err(Problem::unknown(format!("a clamp from {least} to {most}"))),
    }
}

fn u85_axes(precision: Bits) -> Result<[usize; 3], Problem> {
    let [height, width, depth] = Output::IN_ORDER;
    match precision.field(11, 3) {
        0 => Ok([height, width, depth]),
        1 => Ok([width, height, depth]),
        2 => Ok([height, depth, width]),
        3 => Ok([width, depth, height]),
        6 => Ok([depth, height, width]),
        7 => Ok([depth, width, height]),
        other => Err(unknown(OfmPrecision, "transposition", other)),
    }
}
