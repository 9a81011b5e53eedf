//! A `torch.save` file inside the archive: a zip of one pickle and the storages that it names.

use std::io::Cursor;

use graph::Tensor;

use super::members::Members;
use super::pickle::{Pickle, PickleError};
use super::{ReadError, Weight};

pub(super) struct Saved {
    members: Members<Cursor<Vec<u8>>>,
    pickle: Pickle,
}

impl Saved {
    pub(super) fn open(bytes: Vec<u8>) -> Result<Self, ReadError> {
        let mut members = Members::open(Cursor::new(bytes))?;
        members.enter("data.pkl");
        members.expect_little_endian()?;
        Ok(Self { pickle: Pickle::parse(&members.bytes("data.pkl")?)?, members })
    }

    /// The entries of the dictionary that the file, named `file`, holds.
    pub(super) fn weights(mut self, file: &str) -> Result<Vec<(String, Weight)>, ReadError> {
        let weight = |(name, stored): (&str, _)| {
            let tensor = self.members.tensor(&stored)?;
            Ok((name.to_owned(), Weight { tensor, storage: format!("{file}/{}", stored.member) }))
        };
        self.pickle.entries()?.into_iter().map(weight).collect()
    }

    pub(super) fn tensors(mut self) -> Result<Vec<Tensor>, ReadError> {
        self.pickle.leaves()?.iter().map(|stored| self.members.tensor(stored)).collect()
    }
}

impl From<PickleError> for ReadError {
    fn from(error: PickleError) -> Self {
        match error {
            PickleError::Malformed => Self::damaged(error),
            PickleError::Unknown(name) if name.ends_with("._rebuild_meta_tensor_no_storage") => {
                Self::NoValues
            }
            PickleError::Unknown(_) => Self::Unsupported(error.to_string()),
        }
    }
}
