//! Which release's core graph to build.

/// Plans and probes of the first release name values by counting what its importer and passes left. So whatever gives
/// an existing model another core graph asks for the revision, and does as the first release did for `First`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Revision {
    First,
    #[default]
    Current,
}

impl Revision {
    pub fn is_current(self) -> bool {
        self == Self::Current
    }

    /// As stored files record it.
    pub fn number(self) -> u32 {
        match self {
            Self::First => 1,
            Self::Current => 2,
        }
    }

    pub fn numbered(number: u32) -> Self {
        if number <= Self::First.number() { Self::First } else { Self::Current }
    }
}
