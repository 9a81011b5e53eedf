//! The options of a custom operator: a FlexBuffers map of numbers.

use crate::node::Attribute;

/// More than any operator has.
const MAX_ENTRIES: usize = 64;
const MAX_KEY: usize = 64;

/// `None` unless the bytes are such a map.
pub(super) fn options(bytes: &[u8]) -> Option<Vec<(String, Attribute)>> {
    const MAP: u8 = 9;
    let unsigned = |at: usize, width: usize| {
        let own = bytes.get(at..)?.get(..width).filter(|_| (1..=8).contains(&width))?;
        Some(own.iter().rev().fold(0, |high, &low| high << 8 | u64::from(low)))
    };
    // Each offset counts back from where it is stored.
    let target = |at: usize, width| at.checked_sub(unsigned(at, width)? as usize);
    let &[ref body @ .., kind, root_width] = bytes else { return None };
    let values =
        target(body.len().checked_sub(root_width.into())?, root_width.into()).filter(|_| kind >> 2 == MAP)?;
    let width = 1 << (kind & 3);
    // Before the values stand the offset of the keys, the width of each key's offset, and the count.
    let header = values.checked_sub(3 * width)?;
    let (keys, key_width) = (target(header, width)?, unsigned(header + width, width)?.min(16) as usize);
    let count = Some(unsigned(header + 2 * width, width)? as usize).filter(|&count| count <= MAX_ENTRIES)?;

    let entry = |at: usize| {
        let key = bytes.get(target(keys + at * key_width, key_width)?..)?.iter().take(MAX_KEY);
        let (bits, spare) = (unsigned(values + at * width, width)?, 64 - 8 * width);
        // The type of each value follows them all: an integer, an unsigned one, a float or a bool.
        let value = match (bytes.get(values + count * width + at)? >> 2, width) {
            (1, _) => Attribute::int((bits << spare) as i64 >> spare),
            (2 | 26, _) => Attribute::int(bits as i64),
            (3, 4) => Attribute::float(f32::from_bits(bits as u32)),
            (3, 8) => Attribute::float(f64::from_bits(bits) as f32),
            _ => Attribute::Other,
        };
        Some((key.take_while(|&&byte| byte != 0).map(|&byte| char::from(byte)).collect(), value))
    };
    (0..count).map(entry).collect()
}
