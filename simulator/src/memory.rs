//! The regions that a stream addresses, and which of their bytes hold anything.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::fault::{Fault, Problem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(crate) enum Region {
    #[strum(to_string = "the constants")]
    Constants,
    #[strum(to_string = "the arena")]
    Arena,
    #[strum(to_string = "the fast memory")]
    Cache,
    #[strum(to_string = "the on-chip memory")]
    OnChip,
}

/// Bytes that follow each other. A stream may well ask for some that do not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) region: Region,
    pub(crate) start: i64,
    pub(crate) len: usize,
}

impl Span {
    pub(crate) fn end(self) -> i64 {
        self.start.saturating_add_unsigned(self.len as u64)
    }

    /// From the first byte of either to the last.
    #[inline]
    pub(crate) fn hull(self, other: Self) -> Self {
        let start = self.start.min(other.start);
        Self { start, len: start.abs_diff(self.end().max(other.end())) as usize, ..self }
    }

    #[inline]
    fn within(self, size: usize) -> Result<Range<usize>, Problem> {
        match usize::try_from(self.start) {
            Ok(start) if start <= size && self.len <= size - start => Ok(start..start + self.len),
            _ => Err(Problem::Access(format!("{self} lie outside its {size} bytes"))),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bytes {} to {} of {}", self.start, self.end(), self.region)
    }
}

/// Bytes, and for each whether it has a value. One that has none is junk, and cannot be read.
#[derive(Clone)]
struct Bytes {
    values: Vec<u8>,
    written: Vec<bool>,
}

impl Bytes {
    fn junk(len: usize) -> Self {
        Self { values: vec![0; len], written: vec![false; len] }
    }
}

/// What the NPU works in.
#[derive(Clone)]
pub struct Memory {
    constants: Arc<[u8]>,
    arena: Bytes,
    cache: Bytes,
    on_chip: Bytes,
}

impl Memory {
    pub(crate) fn new(constants: Arc<[u8]>, arena: usize, cache: usize, on_chip: usize) -> Self {
        Self {
            constants,
            arena: Bytes::junk(arena),
            cache: Bytes::junk(cache),
            on_chip: Bytes::junk(on_chip),
        }
    }

    /// Puts an input into the arena.
    pub fn write(&mut self, offset: usize, bytes: &[u8]) -> Result<(), Fault> {
        self.bytes_to_write(in_arena(offset, bytes.len()))?.copy_from_slice(bytes);
        Ok(())
    }

    /// Takes an output from the arena. Bytes that nothing wrote are an error.
    pub fn read(&self, offset: usize, len: usize) -> Result<&[u8], Fault> {
        Ok(self.bytes(in_arena(offset, len))?)
    }

    /// Of all regions together.
    pub(crate) fn size(&self) -> usize {
        let writable = [&self.arena, &self.cache, &self.on_chip].map(|bytes| bytes.values.len());
        self.constants.len() + writable.iter().sum::<usize>()
    }

    pub(crate) fn overlap(&self, a: Span, b: Span) -> bool {
        self.physical(a.region) == self.physical(b.region) && a.start.max(b.start) < a.end().min(b.end())
    }

    #[inline]
    pub(crate) fn bytes(&self, span: Span) -> Result<&[u8], Problem> {
        let (values, written) = self.raw(span)?;
        // Unlike `all`, a fold is vectorised.
        if written.iter().fold(true, |all, &written| all & written) {
            return Ok(values);
        }
        let first = span.start + written.iter().take_while(|&&written| written).count() as i64;
        Err(Problem::Access(format!("byte {first} of {} is read, but nothing wrote it", span.region)))
    }

    #[inline]
    pub(crate) fn bytes_to_write(&mut self, span: Span) -> Result<&mut [u8], Problem> {
        let (values, written) = self.raw_mut(span)?;
        written.fill(true);
        Ok(values)
    }

    /// Junk may be copied, since transfers round their lengths up and take a tensor's padding along. It stays junk.
    pub(crate) fn copy(&mut self, from: Span, to: Span) -> Result<(), Problem> {
        let (values, written) = self.raw(from)?;
        let moved = Bytes { values: values.to_vec(), written: written.to_vec() };
        let (values, written) = self.raw_mut(to)?;
        values.copy_from_slice(&moved.values);
        match from.region {
            Region::Constants => written.fill(true),
            Region::Arena | Region::Cache | Region::OnChip => written.copy_from_slice(&moved.written),
        }
        Ok(())
    }

    /// Makes bytes junk again.
    pub(crate) fn spoil(&mut self, span: Span) -> Result<(), Problem> {
        self.raw_mut(span).map(|(_, written)| written.fill(false))
    }

    fn physical(&self, region: Region) -> Region {
        if region == Region::Cache && self.cache.values.is_empty() { Region::Arena } else { region }
    }

    /// The values, and whether each was written. Constants need no such record.
    #[inline]
    fn raw(&self, span: Span) -> Result<(&[u8], &[bool]), Problem> {
        let bytes = match self.physical(span.region) {
            Region::Constants => return Ok((&self.constants[span.within(self.constants.len())?], &[])),
            Region::Arena => &self.arena,
            Region::Cache => &self.cache,
            Region::OnChip => &self.on_chip,
        };
        let range = span.within(bytes.values.len())?;
        Ok((&bytes.values[range.clone()], &bytes.written[range]))
    }

    #[inline]
    fn raw_mut(&mut self, span: Span) -> Result<(&mut [u8], &mut [bool]), Problem> {
        let bytes = match self.physical(span.region) {
            Region::Constants => return Err(Problem::Access(format!("{span} cannot be written"))),
            Region::Arena => &mut self.arena,
            Region::Cache => &mut self.cache,
            Region::OnChip => &mut self.on_chip,
        };
        let range = span.within(bytes.values.len())?;
        Ok((&mut bytes.values[range.clone()], &mut bytes.written[range]))
    }
}

fn in_arena(offset: usize, len: usize) -> Span {
    Span { region: Region::Arena, start: offset.try_into().unwrap_or(i64::MAX), len }
}
