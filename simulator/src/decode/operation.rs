//! What every operation has around its work: accumulators, an output stage, and buffers on the chip.

use super::maps::{IFM2, block_shape, result_shape};
use super::output;
use super::registers::Register::{self, *};
use super::registers::{Registers, unknown};
use crate::accelerator::{Accelerator, Family};
use crate::arithmetic::Type;
use crate::command::{Accumulators, Operation, Shape, Start, Work};
use crate::fault::Problem;
use crate::memory::{Region, Span};

pub(super) fn around(work: Work, registers: &Registers) -> Result<Operation, Problem> {
    let shape = result_shape(registers)?;
    let (accumulators, has_output) = match (&work, registers.family()) {
        (Work::Elementwise(..) | Work::Resize(..), _) => {
            (Accumulators { ty: Type::signed(64), start: Start::Empty }, true)
        }
        (_, Family::U55 | Family::U65) => (u55_accumulators(registers)?, true),
        (_, Family::U85) => u85_accumulators(registers, shape)?,
    };
    let output = has_output.then(|| output::decode(registers, &work, accumulators.ty)).transpose()?;
    let buffers = match registers.family() {
        Family::U55 | Family::U65 => u55_buffers(registers, &work, shape, accumulators.ty)?,
        Family::U85 => Vec::new(),
    };
    Ok(Operation { shape, work, accumulators, output, buffers })
}

fn u55_accumulators(registers: &Registers) -> Result<Accumulators, Problem> {
    let ty = match registers.get(AccFormat)?.field(0, 2) {
        0 => Type::INT32,
        1 => Type::signed(40),
        other => return Err(unknown(AccFormat, "format", other)),
    };
    Ok(Accumulators { ty, start: Start::Empty })
}

/// Also whether they go to the output.
fn u85_accumulators(registers: &Registers, shape: Shape) -> Result<(Accumulators, bool), Problem> {
    let format = registers.get(AccFormat)?;
    let ty = match format.field(0, 2) {
        0 => Type::INT32,
        1 => Type::signed(48),
        other => return Err(unknown(AccFormat, "format", other)),
    };
    let start = match format.field(4, 2) {
        0 => Start::Empty,
        1 => Start::Kept,
        2 => Start::Loaded(IFM2.input(registers, shape)?),
        other => return Err(unknown(AccFormat, "input", other)),
    };
    let block = block_shape(registers)?;
    if matches!(start, Start::Kept) && (0..3).any(|axis| shape[axis] > block[axis]) {
        let problem = format!("accumulators are kept for {shape:?} results, but hold one block of {block:?}");
        return Err(Problem::Access(problem));
    }
    Ok((Accumulators { ty, start }, !format.flag(6)))
}

/// The inputs pass through the first banks, and sums are held from AB_START on, two blocks at a time. The smallest
/// NPUs set no banks aside for tables, so either buffer may overwrite one.
fn u55_buffers(registers: &Registers, work: &Work, shape: Shape, sum: Type) -> Result<Vec<Span>, Problem> {
    let bank = |register| Ok::<_, Problem>(registers.number(register)? * Accelerator::BANK_BYTES);
    let inputs = Span { region: Region::OnChip, start: 0, len: bank(IfmIbEnd)? };
    if let Work::Elementwise(..) = work {
        return Ok(vec![inputs]);
    }
    let [height, width, depth] = block_shape(registers)?;
    let block = height.min(shape[0]) * width * depth * sum.bytes();
    let sums = Span { region: Region::OnChip, start: bank(Register::AB_START)? as i64, len: 2 * block };
    match inputs.end() <= sums.start {
        true => Ok(vec![inputs, sums]),
        false => Err(Problem::Access(format!("its inputs, in {inputs}, overlap its sums, in {sums}"))),
    }
}
