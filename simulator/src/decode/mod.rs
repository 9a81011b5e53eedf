//! From the words of a stream to whole commands. All that the families encode differently ends here.

mod elementwise;
mod maps;
mod operation;
mod output;
mod payload;
mod registers;
mod transfer;
mod windowed;

use std::collections::HashSet;

pub(crate) use self::registers::Register;
use self::registers::{Bits, Registers, WIDE};
use crate::accelerator::Family;
use crate::command::{Command, Located, Stream};
use crate::fault::{Fault, Place, Problem};

/// The instructions that do something. All others set a register.
#[derive(Clone, Copy, PartialEq, Eq, strum::FromRepr, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", prefix = "NPU_OP_")]
#[repr(u16)]
enum Opcode {
    Stop = 0,
    Irq = 1,
    Conv = 2,
    Depthwise = 3,
    Pool = 5,
    Elementwise = 6,
    Resize = 7,
    DmaStart = 16,
    DmaWait = 17,
    KernelWait = 18,
    PmuMask = 19,
    Branch = WIDE + 0x100,
}

struct Instruction {
    offset: usize,
    code: u16,
    bits: Bits,
}

pub(crate) fn stream(payload: &[u8]) -> Result<Stream, Fault> {
    let (accelerator, words) = payload::read(payload)?;
    let instructions = instructions(&words)?;
    let branches = instructions.iter().filter(|instruction| instruction.code == Opcode::Branch as u16);
    let targets: HashSet<_> = branches.map(|branch| branch.bits.word() as usize).collect();

    let (mut registers, mut commands) = (Registers::unset(accelerator), Vec::new());
    for Instruction { offset, code, bits } in instructions {
        // What was set before a branch's target depends on the way there, so Vela sets it all again.
        if targets.contains(&offset) {
            registers = Registers::unset(accelerator);
        }
        if let Some(register) = Register::from_repr(code) {
            registers.set(register, bits);
        } else if let Some(opcode) = Opcode::from_repr(code) {
            let place = Place { offset, name: opcode.into() };
            let command = command(opcode, bits, &registers).map_err(|problem| problem.at(place))?;
            commands.extend(command.map(|command| Located { place, command }));
        } else {
            return Err(
                Problem::unknown(format!("the opcode {code:#06x}")).at(Place { offset, name: "word" })
            );
        }
    }
    Ok(Stream { accelerator, commands })
}

fn instructions(words: &[u32]) -> Result<Vec<Instruction>, Problem> {
    let (mut words, mut instructions) = (words.iter().enumerate(), Vec::new());
    while let Some((index, &first)) = words.next() {
        let code = first as u16;
        let second = match code & WIDE {
            0 => 0,
            _ => *words.next().ok_or_else(|| Problem::malformed("the last command is cut short"))?.1,
        };
        let bits = Bits(u64::from(second) << 16 | u64::from(first >> 16));
        instructions.push(Instruction { offset: index * size_of::<u32>(), code, bits });
    }
    Ok(instructions)
}

/// Interrupts and performance counters change no result, and give no command.
fn command(opcode: Opcode, bits: Bits, registers: &Registers) -> Result<Option<Command>, Problem> {
    let is_u85 = registers.family() == Family::U85;
    let work = match opcode {
        Opcode::Irq | Opcode::PmuMask => return Ok(None),
        Opcode::Stop => return Ok(Some(Command::Stop)),
        Opcode::DmaStart => return Ok(Some(Command::Transfer(transfer::decode(registers)?.into()))),
        Opcode::DmaWait => return Ok(Some(Command::WaitForTransfers(bits.field(0, 2) as usize))),
        Opcode::KernelWait => return Ok(Some(Command::WaitForOperations(bits.field(0, 2) as usize))),
        Opcode::Branch | Opcode::Resize if !is_u85 => return Err(Problem::malformed("only a U85 has it")),
        Opcode::Branch => {
            return Ok(Some(Command::Branch { offset: bits.word() as usize, only_if_true: bits.flag(0) }));
        }
        Opcode::Conv if is_u85 && bits.flag(0) => windowed::matmul(registers),
        Opcode::Conv | Opcode::Depthwise => windowed::convolution(registers, opcode == Opcode::Depthwise),
        Opcode::Pool => windowed::pool(registers, bits.field(0, 3)),
        Opcode::Resize => windowed::resize(registers, bits.field(0, 2)),
        Opcode::Elementwise => elementwise::decode(registers, bits.field(0, 6)),
    };
    Ok(Some(Command::Operation(operation::around(work?, registers)?.into())))
}
