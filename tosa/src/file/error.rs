//! What can go wrong with a file, and the checked conversions of its numbers.

use flatbuffers::InvalidFlatbuffer;
use itertools::Itertools;

use super::schema::IDENTIFIER;

/// Why bytes hold no graph.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// The file identifier is missing.
    #[error("not a TOSA flatbuffer: it lacks the identifier `{IDENTIFIER}`")]
    NotTosa,
    /// The flatbuffer does not verify, for this reason.
    #[error("the TOSA flatbuffer is damaged or cut short ({0})")]
    Damaged(String),
    /// The file is of this version: major, minor, patch.
    #[error("the file is TOSA version {}, and only 1.0.x is supported", .0.iter().format("."))]
    Version([i32; 3]),
    /// The flatbuffer is sound, but what it describes is no graph, or needs CUSTOM.
    #[error("{0}")]
    Malformed(String),
}

/// A [`ReadError`] on its way up, so that `?` converts without widening the public type's traits.
pub(super) struct Fault(pub(super) ReadError);

impl From<InvalidFlatbuffer> for Fault {
    fn from(error: InvalidFlatbuffer) -> Self {
        let text = error.to_string();
        Self(ReadError::Damaged(
            text.lines().next().unwrap_or_default().trim_end_matches(['.', ' ']).to_owned(),
        ))
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self(ReadError::Malformed(message))
    }
}

impl Fault {
    pub(super) fn of(self, subject: &str, name: &str) -> Self {
        match self.0 {
            ReadError::Malformed(message) => format!("{subject} `{name}`: {message}").into(),
            _ => self,
        }
    }
}

/// Why a graph does not fit the file format.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WriteError {
    /// The file would take about this many bytes.
    #[error("the graph takes {} MiB, and a TOSA file holds less than 2048 MiB", .0 >> 20)]
    TooLarge(usize),
    /// A size or an attribute is too large. No valid graph has one.
    #[error("a size or an attribute does not fit the 32 bits that a TOSA file gives it")]
    OutOfRange,
}
