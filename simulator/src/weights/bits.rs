//! Reads fields from a stream of bits, lowest bit first.

pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// The next `count` bits, up to 24. Past the end they are zeros: see [`Self::overran`].
    #[inline]
    pub(super) fn take(&mut self, count: u32) -> u32 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(&word) => u32::from_le_bytes(word),
            None => rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte)),
        };
        let field = word >> (self.position % 8) & ((1 << count) - 1);
        self.position += count as usize;
        field
    }

    pub(super) fn skip_to(&mut self, position: usize) {
        self.position = position;
    }

    pub(super) fn skip_to_byte(&mut self) {
        self.position = self.position.next_multiple_of(8);
    }

    pub(super) fn remaining(&self) -> usize {
        (self.bytes.len() * 8).saturating_sub(self.position)
    }

    pub(super) fn overran(&self) -> bool {
        self.position > self.bytes.len() * 8
    }
}

/// Both weight formats store a magnitude, with the sign in the lowest bit.
pub(super) fn signed(code: u32) -> i16 {
    let magnitude = (code >> 1) as i16;
    if code & 1 == 0 { magnitude } else { -magnitude }
}
