//! What the driver reads: a list of actions, which name the NPU and hold the command stream.

use crate::accelerator::{Accelerator, Family};
use crate::fault::Problem;

const CONFIGURATION: u8 = 1;
const COMMAND_STREAM: u8 = 2;
const NOTHING: u8 = 5;

pub(super) fn read(payload: &[u8]) -> Result<(Accelerator, Vec<u32>), Problem> {
    let Some(actions) = payload.strip_prefix(b"COP1") else {
        return Err(match payload.starts_with(b"COP") {
            true => Problem::unknown("other formats of the driver's payload than COP1"),
            false => Problem::malformed("it is not an Ethos-U command stream"),
        });
    };
    let cut_short = || Problem::malformed("the command stream is cut short");
    let mut words = actions.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let mut named = None;
    loop {
        let [action, high, low, middle] = words.next().ok_or_else(cut_short)?.to_le_bytes();
        match action {
            NOTHING => {}
            CONFIGURATION => {
                named = Some(accelerator(words.next().ok_or_else(cut_short)?)?);
                let _architecture_version = words.next();
            }
            COMMAND_STREAM => {
                let count = u32::from_le_bytes([low, middle, high, 0]) as usize;
                let named = named.ok_or_else(|| Problem::malformed("the command stream names no NPU"))?;
                return match count <= words.len() {
                    true => Ok((named, words.take(count).collect())),
                    false => Err(cut_short()),
                };
            }
            _ => return Err(Problem::unknown(format!("the driver's action {action}"))),
        }
    }
}

/// From the value that the NPU's CONFIG register must have.
fn accelerator(config: u32) -> Result<Accelerator, Problem> {
    let family = [Family::U55, Family::U65, Family::U85].get(config as usize >> 28).copied();
    let found = Accelerator::all().find(|npu| Some(npu.family) == family && npu.macs == 1 << (config & 0xf));
    found.ok_or_else(|| Problem::unknown(format!("the NPU with the configuration {config:#010x}")))
}
