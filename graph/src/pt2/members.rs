//! The members of a zip, under whichever folder they were packed in.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Seek, SeekFrom};

use serde::de::DeserializeOwned;
use zip::ZipArchive;

use super::ReadError;
use super::storage::Stored;
use crate::Tensor;

/// What may be unpacked from an archive: this many times its size, and `ALLOWANCE` bytes more.
const MAX_EXPANSION: u64 = 16;
const ALLOWANCE: u64 = 1 << 29;

pub(super) struct Members<R> {
    zip: ZipArchive<R>,
    places: BTreeMap<String, usize>,
    root: String,
    /// The bytes that may still be unpacked.
    budget: u64,
    /// Tied weights are read, and held, once.
    tensors: HashMap<Stored, Tensor>,
}

impl<R: Read + Seek> Members<R> {
    pub(super) fn open(mut file: R) -> Result<Self, ReadError> {
        let budget = file.seek(SeekFrom::End(0))?.saturating_mul(MAX_EXPANSION).saturating_add(ALLOWANCE);
        let zip = ZipArchive::new(file)
            .map_err(|error| ReadError::Damaged(format!("it is cut short, or no whole zip ({error})")))?;
        // In a file that is cut short, the directory that is found may be that of a zip within it.
        if zip.offset() > 0 {
            return Err(ReadError::damaged("it is cut short"));
        }
        // Some archivers on Windows write backslashes.
        let names =
            zip.file_names().enumerate().filter_map(|(at, name)| Some((name.ok()?.replace('\\', "/"), at)));
        Ok(Self { places: names.collect(), zip, root: String::new(), budget, tensors: HashMap::new() })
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

    fn spend(&mut self, name: &str, bytes: u64) -> Result<(), ReadError> {
        self.budget = self.budget.checked_sub(bytes).ok_or_else(|| ReadError::Limit {
            what: format!("`{name}`"),
            limit: format!("an archive unpacks to at most {MAX_EXPANSION} times its size, and 512 MiB more"),
        })?;
        Ok(())
    }

    /// Hands `read` the member and its length.
    fn unpack<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut dyn Read, usize) -> std::io::Result<T>,
    ) -> Result<T, ReadError> {
        let damaged = |error: &dyn std::fmt::Display| ReadError::Damaged(format!("`{name}`: {error}"));
        let place = self.place(name).ok_or_else(|| damaged(&"it is missing"))?;
        let length = self.zip.by_index_raw(place).map_err(|error| damaged(&error))?.size();
        self.spend(name, length)?;
        let mut member = self.zip.by_index(place).map_err(|error| damaged(&error))?;
        let value =
            read(&mut (&mut member).take(length), length as usize).map_err(|error| damaged(&error))?;
        // The checksum is compared when a read meets the end.
        std::io::copy(&mut member.take(length + 1), &mut std::io::sink()).map_err(|error| damaged(&error))?;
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
        serde_json::from_slice(&self.bytes(name)?)
            .map_err(|error| ReadError::Damaged(format!("`{name}`: {error}")))
    }

    pub(super) fn tensor(&mut self, stored: &Stored) -> Result<Tensor, ReadError> {
        if let Some(tensor) = self.tensors.get(stored) {
            return Ok(tensor.clone());
        }
        // With strides of zero a tensor is larger than its storage.
        self.spend(&stored.member, stored.size().saturating_mul(size_of::<f32>()) as u64)?;
        let tensor = self.unpack(&stored.member, |member, length| stored.read(member, length))?;
        self.tensors.insert(stored.clone(), tensor.clone());
        Ok(tensor)
    }
}
