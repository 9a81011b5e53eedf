//! The members of a zip, under whichever folder they were packed in.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::io::{self, Read, Seek, SeekFrom};

use graph::Tensor;
use serde::de::DeserializeOwned;
use zip::ZipArchive;
use zip::read::{ArchiveOffset, Config};

use super::ReadError;
use super::storage::{MISFIT, Stored};
use crate::limits::Budget;

pub(super) struct Members<R> {
    zip: ZipArchive<R>,
    places: BTreeMap<String, usize>,
    root: String,
    budget: Budget,
    /// Tied weights are read, and held, once.
    tensors: HashMap<Stored, Tensor>,
    /// The members of which a tensor is only a part, since the next tensor may be another.
    storages: HashMap<String, Vec<u8>>,
}

impl<R: Read + Seek> Members<R> {
    pub(super) fn open(mut file: R) -> Result<Self, ReadError> {
        let budget = Budget::new(file.seek(SeekFrom::End(0))?);
        // A search for the archive's start can be misled by the zip64 records that PyTorch writes, and, in a file
        // that is cut short, by a zip within it.
        let zip = ZipArchive::with_config(Config { archive_offset: ArchiveOffset::Known(0) }, file)
            .map_err(|error| ReadError::Damaged(format!("it is cut short, or no whole zip ({error})")))?;
        // Some archivers on Windows write backslashes.
        let names =
            zip.file_names().enumerate().filter_map(|(at, name)| Some((name.ok()?.replace('\\', "/"), at)));
        let (tensors, storages) = Default::default();
        Ok(Self { places: names.collect(), zip, root: String::new(), budget, tensors, storages })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.places.keys().map(String::as_str)
    }

    /// Makes the folder that holds `landmark` the root of all names. False if there is none.
    pub(super) fn enter(&mut self, landmark: &str) -> bool {
        let roots = self.names().filter_map(|name| name.strip_suffix(landmark));
        let root = roots.filter(|root| root.is_empty() || root.ends_with('/')).min_by_key(|root| root.len());
        root.map(str::to_owned).map(|root| self.root = root).is_some()
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.places.get(&format!("{}{name}", self.root)).copied()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.place(name).is_some()
    }

    pub(super) fn expect_little_endian(&mut self) -> Result<(), ReadError> {
        if self.has("byteorder") && self.bytes("byteorder")? == b"big" {
            return Err(ReadError::Unsupported(
                "big-endian weights: save it on a little-endian machine".into(),
            ));
        }
        Ok(())
    }

    /// The member's place in the zip, and its unpacked length.
    fn find(&mut self, name: &str) -> Result<(usize, u64), ReadError> {
        let place = self.place(name).ok_or_else(|| damaged(name, "it is missing"))?;
        Ok((place, self.zip.by_index_raw(place).map_err(|error| damaged(name, error))?.size()))
    }

    /// Hands `read` the member and its length.
    fn unpack<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut dyn Read, usize) -> io::Result<T>,
    ) -> Result<T, ReadError> {
        let (place, length) = self.find(name)?;
        self.budget.spend(name, length)?;
        let mut member = self.zip.by_index(place).map_err(|error| damaged(name, error))?;
        let value =
            read(&mut (&mut member).take(length), length as usize).map_err(|error| damaged(name, error))?;
        // The checksum is compared when a read meets the end.
        io::copy(&mut member.take(length + 1), &mut io::sink()).map_err(|error| damaged(name, error))?;
        Ok(value)
    }

    pub(super) fn bytes(&mut self, name: &str) -> Result<Vec<u8>, ReadError> {
        self.unpack(name, |member, length| {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(length)?;
            member.read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    pub(super) fn json<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, ReadError> {
        serde_json::from_slice(&self.bytes(name)?).map_err(|error| damaged(name, error))
    }

    pub(super) fn tensor(&mut self, stored: &Stored) -> Result<Tensor, ReadError> {
        let stored = &stored.in_reals();
        if let Some(tensor) = self.tensors.get(stored) {
            return Ok(tensor.clone());
        }
        let name = &stored.member;
        if stored.size() > 0 && self.find(name)?.1 == 0 {
            return Err(ReadError::NoValues);
        }
        // With strides of zero a tensor is larger than its storage.
        self.budget.spend(name, stored.size().saturating_mul(size_of::<f32>()) as u64)?;
        let (bytes, length) = (stored.bytes(), self.find(name)?.1 as usize);
        let bytes = bytes.filter(|bytes| bytes.end <= length).ok_or_else(|| damaged(name, MISFIT))?;
        let tensor = if bytes.len() == length {
            self.unpack(name, |member, length| stored.read(member, length))?
        } else {
            let mut part = self.storage(name)?.get(bytes.clone()).unwrap_or_default();
            stored.read(&mut part, bytes.len()).map_err(|error| damaged(name, error))?
        };
        self.tensors.insert(stored.clone(), tensor.clone());
        Ok(tensor)
    }

    fn storage(&mut self, name: &str) -> Result<&[u8], ReadError> {
        if !self.storages.contains_key(name) {
            let bytes = self.bytes(name)?;
            self.storages.insert(name.to_owned(), bytes);
        }
        Ok(&self.storages[name])
    }
}

fn damaged(member: &str, reason: impl Display) -> ReadError {
    ReadError::Damaged(format!("`{member}`: {reason}"))
}
