//! Reading any part of an array, from any thread.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use ndarray_npy::npy::header::Header;
use zip::{CompressionMethod, ZipArchive};

use super::element::Element;
use super::{Array, Error, Problem};
use crate::Tensor;

/// An open array. Its elements stay on the disk, unless they are in Fortran order, which scatters each sample
/// over the whole file.
pub struct Reader {
    path: PathBuf,
    element: Element,
    /// The file, and the place of the first element in it.
    file: Mutex<File>,
    start: u64,
    /// The whole of an array in Fortran order.
    reordered: Option<Tensor>,
}

impl Array {
    pub fn open(&self) -> Result<Reader, Error> {
        Reader::new(self).map_err(|problem| problem.in_file(&self.path))
    }

    /// A file that is placed at the array's header, and the bytes that the array has from there.
    fn locate(&self) -> Result<(File, u64), Problem> {
        let mut file = File::open(&self.path)?;
        let Some(index) = self.member else {
            let length = file.metadata()?.len();
            return Ok((file, length));
        };
        let mut archive =
            ZipArchive::new(BufReader::with_capacity(1 << 16, &file)).map_err(Problem::damaged)?;
        let mut member = archive.by_index(index).map_err(Problem::damaged)?;
        // Reading a member to its end checks its CRC.
        match member.data_start().filter(|_| member.compression() == CompressionMethod::Stored) {
            Some(start) => {
                let length = io::copy(&mut member, &mut io::sink()).map_err(Problem::damaged)?;
                drop(member);
                file.seek(SeekFrom::Start(start))?;
                Ok((file, length))
            }
            None => {
                let (mut unpacked, mut block) =
                    (tempfile::tempfile().map_err(Problem::NoScratch)?, vec![0; 1 << 16]);
                // `io::copy` would not tell a full disk from a damaged file.
                while let count @ 1.. = member.read(&mut block).map_err(Problem::damaged)? {
                    unpacked.write_all(&block[..count]).map_err(Problem::NoScratch)?;
                }
                let length = unpacked.stream_position()?;
                unpacked.rewind()?;
                Ok((unpacked, length))
            }
        }
    }
}

impl Reader {
    fn new(array: &Array) -> Result<Self, Problem> {
        let element = array.element()?;
        let (mut file, length) = array.locate()?;
        let end = file.stream_position()? + length;
        Header::from_reader(&mut file).map_err(Problem::damaged)?;
        let start = file.stream_position()?;
        // An axis of length 0 must not hide a product of the others that overflows.
        let mut lengths = array.shape().iter().map(|&length| length.max(1));
        let bound =
            lengths.try_fold(element.size, usize::checked_mul).filter(|&bytes| bytes <= isize::MAX as usize);
        let needed = bound.map(|bytes| if array.shape().contains(&0) { 0 } else { bytes as u64 });
        if needed.is_none_or(|bytes| start + bytes > end) {
            return Err(Problem::damaged(format!("`{}` has too few bytes for its shape", array.name)));
        }
        let mut reader =
            Self { path: array.path.clone(), element, file: Mutex::new(file), start, reordered: None };
        if array.header.layout.is_fortran() {
            reader.reordered = Some(element.decode(reader.bytes(0, array.shape())?, array.shape(), true));
        }
        Ok(reader)
    }

    /// The elements from the row-major place `first` on, as many as fill `shape`. They must be within the array.
    pub fn read(&self, first: usize, shape: &[usize]) -> Result<Tensor, Error> {
        let Some(whole) = &self.reordered else {
            let bytes = self.bytes(first, shape).map_err(|error| Problem::from(error).in_file(&self.path))?;
            return Ok(self.element.decode(bytes, shape, false));
        };
        Ok(whole.part(first, shape))
    }

    fn bytes(&self, first: usize, shape: &[usize]) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; shape.iter().product::<usize>() * self.element.size];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.start + (first * self.element.size) as u64))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
