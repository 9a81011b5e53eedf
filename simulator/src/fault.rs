//! Why a stream cannot be run.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    /// No NPU could make sense of it.
    #[error("{0}")]
    Malformed(String),
    /// An NPU may run it, but the simulator cannot say with what result.
    #[error("the simulator does not know {0}")]
    Unknown(String),
    /// An NPU would run it, and compute from the wrong bytes.
    #[error("{0}")]
    Access(String),
}

impl Problem {
    pub(crate) fn malformed(what: impl fmt::Display) -> Self {
        Self::Malformed(what.to_string())
    }

    pub(crate) fn unknown(what: impl fmt::Display) -> Self {
        Self::Unknown(what.to_string())
    }

    pub(crate) fn at(self, place: Place) -> Fault {
        Fault { place: Some(place), problem: self }
    }
}

/// A command, as Vela's `--verbose-register-command-stream` would list it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    /// In bytes, from the first command.
    pub(crate) offset: usize,
    pub(crate) name: &'static str,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:#06x}", self.name, self.offset)
    }
}

/// What went wrong, and in which command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    place: Option<Place>,
    problem: Problem,
}

impl Fault {
    /// Whether the stream may well be right, and it is the simulator that lacks something.
    pub fn is_unknown_mode(&self) -> bool {
        matches!(self.problem, Problem::Unknown(_))
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self { place: None, problem }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place {
            Some(place) => write!(f, "command {place}: {}", self.problem),
            None => self.problem.fmt(f),
        }
    }
}

impl std::error::Error for Fault {}
