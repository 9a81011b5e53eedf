//! Streams written by hand, for what no stream of Vela's should do. TFLite Micro judges the arithmetic.

use expect_test::{Expect, expect};

use crate::{Fault, Simulator};

const U55_32: u32 = 5;
const U85_256: u32 = 2 << 28 | 8;
const ARENA: usize = 4096;

const STOP: u32 = 0;
const ADD: u32 = 1 << 16 | 6;
const DMA_WAIT: u32 = 17;
const KERNEL_WAIT: u32 = 18;
const ON_CHIP: u32 = 1 << 8;

fn set(register: u32, value: u32) -> Vec<u32> {
    vec![value << 16 | register]
}

fn set_wide(register: u32, value: u32) -> Vec<u32> {
    vec![0x4000 | register, value]
}

/// Registers for a sum of four int8 at `from` with the scalar 3, into `to`. Both families read them alike.
fn add_three(from: u32, to: u32) -> Vec<u32> {
    let maps: [Vec<_>; 2] = [(0x00, from), (0x10, to)].map(|(first, base)| {
        (0..7).flat_map(|register| set_wide(first + register, if register == 0 { base } else { 4 })).collect()
    });
    let zeros = [0x108, 0x109, 0x10a, 0x10b, 0x10c, 0x111, 0x112, 0x118, 0x11a, 0x11b, 0x11c, 0x125, 0x189];
    let ones = [0x105, 0x10f, 0x114, 0x11f, 0x185];
    let others = [(0x113, 3), (0x126, 0xff80), (0x127, 127), (0x10d, 16), (0x180, 0x88), (0x181, 3)];
    let narrow = zeros
        .map(|register| (register, 0))
        .into_iter()
        .chain(ones.map(|register| (register, 1)))
        .chain(others);
    let wide =
        [(0x24, 1), (0x25, 1), (0x26, 1), (0x27, 3)].map(|(register, value)| set_wide(register, value));
    [maps.concat(), narrow.flat_map(|(register, value)| set(register, value)).collect(), wide.concat()]
        .concat()
}

/// From the constants.
fn transfer(region: u32, to: u32, len: u32) -> Vec<u32> {
    [set(0x130, 0), set(0x131, region), set_wide(0x30, 0), set_wide(0x31, to), set_wide(0x32, len), vec![16]]
        .concat()
}

fn payload(npu: u32, parts: &[&[u32]]) -> Vec<u8> {
    let commands = parts.concat();
    let header = [u32::from_le_bytes(*b"COP1"), 1, npu, 0, (commands.len() as u32) << 16 | 2];
    header.iter().chain(&commands).flat_map(|word| word.to_le_bytes()).collect()
}

/// The arena starts with four inputs, and the result is the four bytes at 16. The constants count down from 255.
fn run(payload: &[u8]) -> Result<Vec<i8>, Fault> {
    let simulator = Simulator::load(payload, &Vec::from_iter((0..=255).rev()))?;
    let mut memory = simulator.memory(ARENA, 0);
    memory.write(0, &[1, 2, 126, 0x80])?;
    simulator.run(&mut memory)?;
    Ok(memory.read(16, 4)?.iter().map(|&byte| byte as i8).collect())
}

#[track_caller]
fn check(npu: u32, parts: &[&[u32]], expected: Expect) {
    expected.assert_eq(
        &run(&payload(npu, parts)).map_or_else(|fault| fault.to_string(), |result| format!("{result:?}")),
    );
}

#[test]
fn a_sum_saturates_on_both_families() {
    for npu in [U55_32, U85_256] {
        assert_eq!(run(&payload(npu, &[&add_three(0, 16), &[ADD, STOP]])), Ok(vec![4, 5, 127, -125]));
    }
}

#[test]
fn junk_is_never_read() {
    check(
        U55_32,
        &[&add_three(2, 16), &[ADD, STOP]],
        expect!["command NPU_OP_ELEMENTWISE at 0x00f0: byte 4 of the arena is read, but nothing wrote it"],
    );
    check(
        U55_32,
        &[&add_three(0, 32), &[ADD, STOP]],
        expect!["byte 16 of the arena is read, but nothing wrote it"],
    );
}

#[test]
fn accesses_stay_inside_their_region() {
    check(
        U55_32,
        &[&add_three(0, ARENA as u32 - 2), &[ADD, STOP]],
        expect![
            "command NPU_OP_ELEMENTWISE at 0x00f0: bytes 4094 to 4098 of the arena lie outside its 4096 bytes"
        ],
    );
    check(
        U85_256,
        &[&transfer(ON_CHIP, 2000, 256), &[STOP]],
        expect![
            "command NPU_OP_DMA_START at 0x0020: bytes 2000 to 2256 of the on-chip memory lie outside its 2048 bytes"
        ],
    );
    check(
        U85_256,
        &[&transfer(0, 0, 16), &[STOP]],
        expect!["command NPU_OP_DMA_START at 0x0020: bytes 0 to 16 of the constants cannot be written"],
    );
}

#[test]
fn a_transfer_is_waited_for_before_it_is_used() {
    let (fetch, add) = (transfer(1, 64, 16), add_three(64, 16));
    assert_eq!(run(&payload(U55_32, &[&fetch, &add, &[DMA_WAIT, ADD, STOP]])), Ok(vec![2, 1, 0, -1]));
    check(
        U55_32,
        &[&fetch, &add, &[ADD, STOP]],
        expect![
            "command NPU_OP_ELEMENTWISE at 0x0114: it uses bytes 64 to 68 of the arena without a wait for NPU_OP_DMA_START at 0x0020"
        ],
    );
}

#[test]
fn an_operation_is_waited_for_before_its_input_is_replaced() {
    let (add, replace) = (add_three(0, 16), transfer(1, 0, 16));
    assert!(run(&payload(U85_256, &[&add, &[ADD, KERNEL_WAIT], &replace, &[STOP]])).is_ok());
    check(
        U85_256,
        &[&add, &[ADD], &replace, &[STOP]],
        expect![
            "command NPU_OP_DMA_START at 0x0114: it uses bytes 0 to 16 of the arena without a wait for NPU_OP_ELEMENTWISE at 0x00f0"
        ],
    );
}

#[test]
fn a_table_does_not_survive_an_operation_that_works_in_its_banks() {
    let (load, add) = (transfer(ON_CHIP, 14 * 1024, 256), add_three(0, 16));
    let look_up = [set(0x125, 16), set(0x10d, 14), vec![ADD, STOP]].concat();
    assert_eq!(run(&payload(U55_32, &[&load, &[DMA_WAIT], &add, &look_up])), Ok(vec![123, 122, 0, -4]));
    check(
        U55_32,
        &[&load, &[DMA_WAIT], &add, &[ADD], &look_up],
        expect![
            "command NPU_OP_ELEMENTWISE at 0x0124: byte 14336 of the on-chip memory is read, but nothing wrote it"
        ],
    );
}

#[test]
fn what_is_not_published_is_told_from_what_is_wrong() {
    let fault = |parts: &[&[u32]]| run(&payload(U55_32, parts)).unwrap_err();
    let tanh = fault(&[&add_three(0, 16), &set(0x125, 3), &[ADD, STOP]]);
    assert!(tanh.is_unknown_mode() && !fault(&[&[ADD, STOP]]).is_unknown_mode());
    expect!["command NPU_OP_ELEMENTWISE at 0x00f4: the simulator does not know the NPU's own tanh and sigmoid, whose values are not published"].assert_eq(&tanh.to_string());
}

#[test]
fn a_stream_must_end() {
    check(U85_256, &[&add_three(0, 16), &[ADD]], expect!["the command stream ends without NPU_OP_STOP"]);
    check(
        U85_256,
        &[&[0x4100, 0, STOP]],
        expect![
            "command NPU_OP_BRANCH at 0x0000: the simulator does not know how a loop of over 65536 rounds ends"
        ],
    );
}

#[test]
fn damaged_streams_end_without_a_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    // Every register has a value, so that damage to an opcode reaches the other operations.
    let narrow = (0x100..0x190).filter(|&code| is_register(code)).flat_map(|code| set(code, 0));
    let wide = (0..0x98).filter(|&code| is_register(0x4000 | code)).flat_map(|code| set_wide(code, 16));
    let preamble = narrow.chain(wide).chain(transfer(1, 0, 256)).chain([DMA_WAIT]).collect::<Vec<_>>();
    let (mut ran, mut refused) = (0, 0);
    for _ in 0..20_000 {
        let mut words = [preamble.clone(), add_three(0, 16)].concat();
        for _ in 0..random.usize(1..12) {
            let value = random.u32(..) >> random.u32(..32);
            words.extend(
                match random.u8(..2) {
                    0 => Some(random.u32(0x100..0x190))
                        .filter(|&code| is_register(code))
                        .map(|code| set(code, value >> 16)),
                    _ => Some(random.u32(..0x98))
                        .filter(|&code| is_register(0x4000 | code))
                        .map(|code| set_wide(code, value)),
                }
                .unwrap_or_default(),
            );
        }
        words.extend([random.u32(..12) << 16 | random.choice([2, 3, 5, 6, 7, 16]).unwrap(), STOP]);
        let mut bytes = payload(random.choice([U55_32, 1 << 28 | 9, U85_256]).unwrap(), &[&words]);
        if random.bool() {
            let at = random.usize(..bytes.len());
            bytes[at] ^= 1 << random.u8(..8);
        }
        *(if run(&bytes).is_ok() { &mut ran } else { &mut refused }) += 1;
    }
    assert!(ran > 2000 && refused > 2000, "{ran} ran and {refused} were refused");
}

fn is_register(code: u32) -> bool {
    crate::decode::Register::from_repr(code as u16).is_some()
}
