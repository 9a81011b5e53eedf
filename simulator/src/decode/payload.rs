//! What the driver reads: the name of the NPU and the command stream, in either of two formats.

use crate::accelerator::{Accelerator, Family};
use crate::fault::Problem;

pub(super) fn read(payload: &[u8]) -> Result<(Accelerator, Vec<u32>), Problem> {
    let words: Vec<_> = payload.as_chunks().0.iter().skip(1).map(|&word| u32::from_le_bytes(word)).collect();
    let (config, commands) = match payload.first_chunk() {
        Some(b"COP1") => first_format(&words)?,
        Some(b"COP2") => second_format(&words)?,
        Some([b'C', b'O', b'P', _]) => return Err(Problem::unknown("this format of the driver's payload")),
        _ => return Err(Problem::malformed("it is not an Ethos-U command stream")),
    };
    Ok((accelerator(config)?, commands.to_vec()))
}

/// A list of actions, one of which names the NPU and another of which holds the commands.
fn first_format(mut words: &[u32]) -> Result<(u32, &[u32]), Problem> {
    const CONFIGURATION: u8 = 1;
    const COMMAND_STREAM: u8 = 2;
    const NOTHING: u8 = 5;
    let mut take = |count: usize| words.split_off(..count).ok_or_else(cut_short);
    let mut config = None;
    loop {
        let [action, high, low, middle] = take(1)?[0].to_le_bytes();
        match action {
            NOTHING => {}
            // The second word is the version of the architecture.
            CONFIGURATION => config = Some(take(2)?[0]),
            COMMAND_STREAM => {
                let config = config.ok_or_else(|| Problem::malformed("the command stream names no NPU"))?;
                return Ok((config, take(u32::from_le_bytes([low, middle, high, 0]) as usize)?));
            }
            _ => return Err(Problem::unknown(format!("the driver's action {action}"))),
        }
    }
}

/// A header and one entry, in which notes that name the NPU come before the commands. Lengths are in bytes.
fn second_format(words: &[u32]) -> Result<(u32, &[u32]), Problem> {
    const VERSION: u32 = 1;
    const COMMAND_STREAM: u32 = 1;
    const PORTS_IN_THE_ARENA: u32 = 1;
    let (&[version, _, _, kind, length], rest) = words.split_first_chunk().ok_or_else(cut_short)?;
    if (version, kind) != (VERSION, COMMAND_STREAM) {
        return Err(Problem::unknown("this version of the driver's payload"));
    }
    let entry = rest.get(..length as usize / size_of::<u32>()).ok_or_else(cut_short)?;
    let &[notes_length, _, _, _, config, _, addressing] = entry.first_chunk().ok_or_else(cut_short)?;
    if addressing != PORTS_IN_THE_ARENA {
        return Err(Problem::unknown("inputs and outputs in regions of their own"));
    }
    Ok((config, entry[1..].get(notes_length as usize / size_of::<u32>()..).ok_or_else(cut_short)?))
}

fn cut_short() -> Problem {
    Problem::malformed("the command stream is cut short")
}

/// From the value that the NPU's CONFIG register must have.
fn accelerator(config: u32) -> Result<Accelerator, Problem> {
    let family = [Family::U55, Family::U65, Family::U85].get(config as usize >> 28).copied();
    let found = Accelerator::all().find(|npu| Some(npu.family) == family && npu.macs == 1 << (config & 0xf));
    found.ok_or_else(|| Problem::unknown(format!("the NPU with the configuration {config:#010x}")))
}
