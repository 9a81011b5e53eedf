//! The NPUs, and the sizes of what is inside them.

use std::fmt;

/// A family of Ethos-U NPUs. Its members differ in speed, but take the same operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Family {
    U55,
    U65,
    U85,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Accelerator {
    pub family: Family,
    /// Multiply-accumulates per cycle.
    pub macs: u32,
}

impl Accelerator {
    /// The unit in which a U55 or U65 divides its on-chip memory.
    pub(crate) const BANK_BYTES: usize = 1024;
    /// The room for lookup tables, which is the end of the on-chip memory.
    const TABLE_BYTES: usize = 2048;

    /// Every size that Vela knows.
    pub fn all() -> impl Iterator<Item = Self> {
        let sizes: [(_, &[_]); 3] = [
            (Family::U55, &[32, 64, 128, 256]),
            (Family::U65, &[256, 512]),
            (Family::U85, &[128, 256, 512, 1024, 2048]),
        ];
        sizes.into_iter().flat_map(|(family, sizes)| sizes.iter().map(move |&macs| Self { family, macs }))
    }

    /// The on-chip memory that a stream can address. On a U85 that is the tables alone.
    pub(crate) fn on_chip_bytes(self) -> usize {
        match (self.family, self.macs) {
            (Family::U55, ..=64) => 16 * Self::BANK_BYTES,
            (Family::U55, 128) => 24 * Self::BANK_BYTES,
            (Family::U55 | Family::U65, _) => 48 * Self::BANK_BYTES,
            (Family::U85, _) => Self::TABLE_BYTES,
        }
    }

    pub(crate) fn first_table(self) -> usize {
        self.on_chip_bytes() - Self::TABLE_BYTES
    }

    /// How many transfers can be under way at once.
    pub(crate) fn transfer_queue(self) -> usize {
        match self.family {
            Family::U55 => 1,
            Family::U65 => 2,
            Family::U85 => 4,
        }
    }
}

impl fmt::Display for Accelerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ethos-{}-{}", self.family, self.macs)
    }
}
